import { find } from "./elements.js";

const notice = find("#notice", HTMLElement);
notice.addEventListener("click", dismiss);

/**
 * Shows a message until the user clicks it or does something else. It closes Library, which would cover it.
 * @param {string} text
 * @param {"error" | "warning"} level
 * @param {HTMLElement} [addition]  a button or pictures that follow the text
 */
export function notify(text, level = "error", addition) {
  find("#library", HTMLDialogElement).close();
  if (addition || notice.hidden || notice.textContent !== text) Object.assign(notice, { textContent: text, className: level, hidden: false });
  if (addition) notice.append(addition);
}

/** Hides the message. */
export function dismiss() {
  notice.hidden = true;
}
