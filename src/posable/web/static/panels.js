/** @import { Send } from "./connection.js" */
/** @import { History } from "./protocol.js" */
import { create, find } from "./elements.js";

/**
 * Makes the tabs of the side bar switch between its panels.
 * @param {() => void} onChange
 */
export function watchPanels(onChange) {
  const tabs = [...find("#panels", HTMLElement).querySelectorAll("button")];
  /** @param {HTMLButtonElement} chosen */
  const choose = (chosen) => {
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === chosen);
      find(`#${tab.getAttribute("aria-controls")}`, HTMLElement).hidden = tab !== chosen;
    }
    onChange();
  };
  for (const tab of tabs) tab.addEventListener("click", () => choose(tab));
  choose(tabs[0]);
}

/**
 * Lists the steps in the History panel, latest first, and enables Undo and Redo to match.
 * @param {History} history
 * @param {Send} send
 */
export function showHistory({ steps, position, can_undo: canUndo, can_redo: canRedo }, send) {
  find("#undo", HTMLButtonElement).disabled = !canUndo;
  find("#redo", HTMLButtonElement).disabled = !canRedo;
  const list = find("#history", HTMLOListElement);
  const hadFocus = list.contains(document.activeElement);
  const buttons = steps.map((action, index) =>
    create("button", {
      textContent: action,
      className: index > position ? "undone" : "",
      ariaCurrent: index === position ? "step" : null,
      onclick: () => send({ type: "go_to_step", index }),
    }),
  );
  list.replaceChildren(...buttons.map((button) => create("li", {}, button)).reverse());
  if (hadFocus) buttons[position].focus();
}
