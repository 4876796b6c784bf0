import { find } from "./elements.js";

const notice = find("#notice", HTMLElement);
notice.addEventListener("click", dismiss);

/**
 * Shows a message until the user clicks it or does something else. It closes Library, which would cover it.
 * @param {string} text
 * @param {"error" | "warning"} level
 * @param {HTMLButtonElement} [action]  a button that follows the text
 */
export function notify(text, level = "error", action) {
  find("#library", HTMLDialogElement).close();
  if (notice.hidden || notice.textContent !== text) Object.assign(notice, { textContent: text, className: level, hidden: false });
  if (action) notice.append(action);
}

/** Hides the message. */
export function dismiss() {
  notice.hidden = true;
}
