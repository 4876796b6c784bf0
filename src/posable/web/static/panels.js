/** @import { Send, State } from "./connection.js" */
import { create, find } from "./elements.js";

/** @param {() => void} onChange */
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
 * The latest step comes first.
 * @param {State["history"]} history
 * @param {Send} send
 */
export function showHistory({ steps, position }, send) {
  const list = find("#history", HTMLOListElement);
  const hadFocus = list.contains(document.activeElement);
  const buttons = steps.map((action, index) =>
    create("button", {
      textContent: action,
      className: index > position ? "undone" : "",
      ariaCurrent: index === position ? "step" : null,
      onclick: () => send({ type: "go_to", index }),
    }),
  );
  list.replaceChildren(...buttons.map((button) => create("li", {}, button)).reverse());
  if (hadFocus) buttons[position].focus();
}
