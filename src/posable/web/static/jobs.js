/** @import { Send } from "./connection.js" */
/** @import { Job } from "./protocol.js" */
import { create, find } from "./elements.js";
import { notify } from "./notices.js";
import { addressOf, place } from "./place.js";

const LEFT_IN = "jobs left in"; // the key of the work whose jobs the tab's next page is to resume
const PATIENCE_MS = 800;

/** Shows a row, with a progress bar and its own Cancel button, for each server job and each file transfer. */
export class Jobs {
  #send;
  /** @type {Map<string, JobRow>} */
  #rows = new Map();
  #downloads = 0;
  #uploads = 0;
  #patience = 0;
  /** @type {string | null} */
  #work = null;

  /** @param {Send} send */
  constructor(send) {
    this.#send = send;
    window.addEventListener("beforeunload", (event) => {
      if (this.#uploads) event.preventDefault(); // only this page has the file
    });
  }

  /** Goes on with the jobs that this tab left in other work. Those of its own work go on unasked. */
  connected() {
    this.#work = place.get("work");
    const work = sessionStorage.getItem(LEFT_IN);
    if (work && work !== this.#work) this.#send({ type: "resume_jobs", work });
  }

  /** @param {boolean} isExpecting  whether the server has, or may be about to have, a job or a file for this tab */
  expect(isExpecting) {
    if (this.#work && (isExpecting || this.#downloads)) sessionStorage.setItem(LEFT_IN, this.#work);
    else sessionStorage.removeItem(LEFT_IN);
  }

  /** @param {Job[]} jobs  all that the server is running */
  show(jobs) {
    clearTimeout(this.#patience);
    this.#patience = 0;
    for (const [id, row] of this.#rows) {
      if (jobs.some((job) => job.id === id)) continue;
      row.remove();
      this.#rows.delete(id);
    }
    for (const { id, title, progress, frames } of jobs) {
      const row = this.#rows.get(id) ?? new JobRow(() => this.#send({ type: "cancel_job", job: id }));
      this.#rows.set(id, row);
      row.show(title, progress);
      if (frames) row.showFrame(addressOf(`jobs/${id}`, { frames }));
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

  /** Says, until the next frame, that the server may be solving a control, if it has not answered soon. */
  expectControl() {
    const row = () => {
      this.#rows.set("control", this.#rows.get("control") ?? new JobRow());
      this.#rows.get("control")?.show("Getting this control ready, which is needed only once", 0);
    };
    this.#patience ||= setTimeout(row, PATIENCE_MS);
  }

  /** Removes the server's jobs, which do not run without the connection, and says so. */
  disconnected() {
    const titles = [...this.#rows.values()].map((row) => row.title);
    if (titles.length) notify(`Interrupted, because the connection was lost: ${titles.join(", ")}.`);
    this.show([]);
  }

  /**
   * Shows a row for as long as an upload or a download takes.
   * @template T
   * @param {string} title
   * @param {(signal: AbortSignal) => Promise<T>} transfer  Cancel aborts the signal
   * @param {boolean} isDownload
   */
  async during(title, transfer, isDownload = false) {
    const controller = new AbortController();
    const row = new JobRow(() => controller.abort());
    row.show(title, 0);
    /** @param {number} change */
    const count = (change) => (isDownload ? (this.#downloads += change) : (this.#uploads += change));
    count(1);
    try {
      return await transfer(controller.signal);
    } finally {
      count(-1);
      row.remove();
    }
  }
}

/** One job's title, progress bar and Cancel button. */
class JobRow {
  #title = create("span", {});
  #bar = create("progress", {});
  #frame = create("img", { alt: "The newest frame" });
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

  /** @param {string} address  of the newest frame of an animation; it is passed over while an earlier one is on its way */
  showFrame(address) {
    if (!this.#frame.complete) return;
    this.#frame.src = address;
    if (!this.#frame.isConnected) this.#element.prepend(this.#frame);
  }

  remove() {
    this.#element.remove();
  }
}
