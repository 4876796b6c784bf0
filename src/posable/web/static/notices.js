import { find } from "./elements.js";

const notice = find("#notice", HTMLElement);
notice.addEventListener("click", dismiss);

/**
 * @param {string} text
 * @param {"error" | "warning"} level
 */
export function notify(text, level = "error") {
  find("#library", HTMLDialogElement).close();
  if (notice.hidden || notice.textContent !== text) Object.assign(notice, { textContent: text, className: level, hidden: false });
  document.body.ariaBusy = "false";
}

export function dismiss() {
  notice.hidden = true;
}

/** @param {{title: string, share?: number} | undefined} job  the long work in hand */
export function showJob(job) {
  find("#job", HTMLElement).hidden = !job;
  if (!job) return;
  find("#job_title", HTMLElement).textContent = job.title;
  const bar = find("#job_progress", HTMLProgressElement);
  if (job.share) bar.value = job.share;
  else bar.removeAttribute("value");
}
