/** @import { Send } from "./connection.js" */
/** @import { Job } from "./protocol.js" */
import { create, find } from "./elements.js";
import { notify } from "./notices.js";

/** Shows a row, with a progress bar and its own Cancel button, for each server job and each file transfer. */
export class Jobs {
  #send;
  /** @type {Map<string, JobRow>} */
  #rows = new Map();

  /** @param {Send} send */
  constructor(send) {
    this.#send = send;
  }

  /** @param {Job[]} jobs  all that the server is running */
  show(jobs) {
    for (const [id, row] of this.#rows) {
      if (jobs.some((job) => job.id === id)) continue;
      row.remove();
      this.#rows.delete(id);
    }
    for (const { id, title, progress } of jobs) {
      const row = this.#rows.get(id) ?? new JobRow(() => this.#send({ type: "cancel_job", job: id }));
      this.#rows.set(id, row);
      row.show(title, progress);
    }
  }

  /**
   * Shows how far the server has come in measuring a new model. The first frame removes the row.
   * @param {number} progress
   */
  showPreparing(progress) {
    const row = this.#rows.get("preparing") ?? new JobRow();
    this.#rows.set("preparing", row);
    row.show("Getting this model ready, which is needed only once", progress);
  }

  /** Removes the server's jobs, which end with the connection, and says so. */
  disconnected() {
    const titles = [...this.#rows.values()].map((row) => row.title);
    if (titles.length) notify(`Not finished, because the connection was lost: ${titles.join(", ")}.`);
    this.show([]);
  }

  /**
   * Shows a row for as long as an upload or a download takes.
   * @template T
   * @param {string} title
   * @param {(signal: AbortSignal) => Promise<T>} transfer  Cancel aborts the signal
   */
  async during(title, transfer) {
    const controller = new AbortController();
    const row = new JobRow(() => controller.abort());
    row.show(title, 0);
    try {
      return await transfer(controller.signal);
    } finally {
      row.remove();
    }
  }
}

/** One job's title, progress bar and Cancel button. */
class JobRow {
  #title = create("span", {});
  #bar = create("progress", {});
  #element;

  /** @param {() => void} [cancel]  without it, the row has no button */
  constructor(cancel) {
    const label = create("label", {}, this.#title, this.#bar);
    this.#element = create("p", { className: "job" }, label);
    if (cancel) this.#element.append(create("button", { onclick: cancel }, "Cancel"));
    find("#toasts", HTMLElement).append(this.#element);
  }

  get title() {
    return this.#title.textContent;
  }

  /**
   * @param {string} title
   * @param {number} progress  from 0 to 1; at 0 the bar is indeterminate
   */
  show(title, progress) {
    this.#title.textContent = title;
    if (progress) this.#bar.value = progress;
    else this.#bar.removeAttribute("value");
  }

  remove() {
    this.#element.remove();
  }
}
