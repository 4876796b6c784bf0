/** @import { Data } from "./dropped.js" */
/** @import { Run, Runs, Uploaded } from "./protocol.js" */
import { chooseMany } from "./choosers.js";
import { chosenData } from "./dropped.js";
import { find, onClick } from "./elements.js";
import { saveModel } from "./models.js";
import { goTo } from "./place.js";
import { problemOf, request } from "./requests.js";
import { deleteRun, showRun, stateOf } from "./runs.js";

const POLL_MS = 1000;
const UPLOADS_AT_ONCE = 4;

/** The Train dialog. It uploads pictures, and starts, follows and stops a run, which goes on without the page. */
export class Training {
  #dialog = find("#training", HTMLDialogElement);
  #problem = find("#training_problem", HTMLElement);
  /** @type {Run | null} */
  #run = null;
  /** @type {AbortController | null} It is set while the page waits for an upload, a check or another request. */
  #task = null;
  #poll = 0;
  #isCopying = false;
  #limit;

  /** @param {number} limit  the largest file, in bytes */
  constructor(limit) {
    this.#limit = limit;
    const minutes = find("#minutes", HTMLInputElement);
    onClick("#open_training", () => this.#openLatest());
    for (const what of /** @type {const} */ (["folder", "files"])) {
      onClick(`#choose_${what}`, () => chooseMany(what, (files) => this.upload(async () => chosenData(files))));
    }
    find("#framing", HTMLSelectElement).addEventListener("change", () => this.#do("Reading the pictures", (signal) => this.#check(signal)));
    find("#run_form", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      this.#post("start", { minutes: minutes.value, mirror: String(find("#mirror", HTMLInputElement).checked) });
    });
    onClick("#resume_run", () => this.#post("start"));
    onClick("#stop_run", () => this.#post("stop"));
    onClick("#new_run", () => this.open(null));
    onClick("#cancel_task", () => this.#task?.abort());
    onClick("#delete_run", () =>
      this.#do("Deleting the run", async () => {
        if (this.#run && (await deleteRun(this.#run))) this.#run = null;
      }),
    );
    onClick("#open_result", () => this.#do("Opening the model", async (signal) => goTo({ model: await this.#keepModel(signal) })));
    onClick("#save_result", () =>
      this.#do("Saving the model", async (signal) => saveModel(await this.#keepModel(signal), this.#run?.title ?? "model", signal)),
    );
    window.addEventListener("beforeunload", (event) => this.#isCopying && event.preventDefault());
    this.#dialog.addEventListener("close", () => clearTimeout(this.#poll));
  }

  /** @param {Run | null} run  null offers to begin a new one. A task in progress keeps its own run in the dialog. */
  open(run) {
    find("#library", HTMLDialogElement).close();
    if (!this.#dialog.open) this.#dialog.showModal();
    if (this.#task) return;
    this.#problem.textContent = "";
    this.#show(run);
    // Its files have all arrived, but the page was left before they were read.
    if (run && stateOf(run) === "new" && !run.survey) this.#do("Reading the pictures", (signal) => this.#check(signal));
  }

  /**
   * Begins a new run: it sends the files to the editor, and has them checked.
   * @param {() => Promise<Data>} list
   */
  upload(list) {
    this.open(null);
    if (this.#task) this.#problem.textContent = "Those files were not taken. Wait for this to finish, or cancel it, and give them again.";
    this.#do("Listing the files", async (signal) => {
      const { title, files } = await list();
      const large = files.find(({ file }) => file.size > this.#limit);
      if (large) throw new Error(`${large.file.name} is too large: the limit for one file is ${this.#limit / 2 ** 30} GB.`);
      if (!files.length) throw new Error("That folder is empty.");
      const size = files.reduce((sum, { file }) => sum + file.size, 0);
      /** @type {Run} */
      const run = await request("POST", "runs", { query: { name: title, size: String(size) } });
      try {
        await this.#send(run, files, signal);
        this.#run = run;
        await this.#check(signal);
      } catch (error) {
        // Or the files that did arrive would stay on the disk.
        this.#task?.abort();
        this.#run = null;
        await request("DELETE", `runs/${run.id}`);
        throw error;
      }
    });
  }

  /**
   * @param {Run} run
   * @param {Data["files"]} files
   * @param {AbortSignal} signal
   */
  async #send(run, files, signal) {
    const waiting = files.values();
    let sent = 0;
    const sendSome = async () => {
      for (const { path, file } of waiting) {
        this.#say(`Copying the files: ${sent} of ${files.length}`);
        await request("PUT", `runs/${run.id}/data`, { query: { name: path }, body: file, signal });
        sent += 1;
      }
    };
    this.#isCopying = true;
    await Promise.all(Array.from({ length: UPLOADS_AT_ONCE }, sendSome)).finally(() => (this.#isCopying = false));
  }

  /**
   * Copies the run's model, as it is now, to Library, and returns its key.
   * @param {AbortSignal} signal
   */
  async #keepModel(signal) {
    /** @type {Uploaded} */
    const { id } = await request("POST", `runs/${this.#run?.id}/model`, { signal });
    return id;
  }

  /** @param {AbortSignal} signal */
  async #check(signal) {
    this.#say("Reading the pictures");
    const query = { fit: find("#framing", HTMLSelectElement).value };
    this.#run = await request("POST", `runs/${this.#run?.id}/check`, { query, signal });
  }

  /** Opens the run that is training, or else the one that the dialog showed last, or else the latest if its copying was cut. */
  async #openLatest() {
    this.open(this.#run);
    await this.#do("Looking for runs", async (signal) => {
      /** @type {Runs} */
      const { runs } = await request("GET", "runs", { signal });
      const all = runs.map(({ run }) => run);
      const cut = all[0]?.problem && !all[0].survey ? all[0] : null;
      this.#run = all.find(({ state }) => state === "training") ?? all.find(({ id }) => id === this.#run?.id) ?? cut;
    });
  }

  /**
   * @param {"start" | "stop"} action
   * @param {Record<string, string>} [query]
   */
  #post(action, query) {
    this.#do("Asking the editor", async (signal) => {
      this.#run = await request("POST", `runs/${this.#run?.id}/${action}`, { query, signal });
    });
  }

  /**
   * Runs one task at a time. The controls are locked meanwhile, and a failure is told in the dialog.
   * @param {string} title
   * @param {(signal: AbortSignal) => Promise<void>} task
   */
  async #do(title, task) {
    if (this.#task) return;
    this.#task = new AbortController();
    this.#problem.textContent = "";
    this.#say(title);
    try {
      await task(this.#task.signal);
    } catch (error) {
      this.#problem.textContent = problemOf(error);
    }
    this.#task = null;
    this.#say("");
    this.#show(this.#run);
  }

  /** @param {string} title  of the task in progress, or empty if there is none */
  #say(title) {
    find("#task_title", HTMLElement).textContent = title;
    find("#task", HTMLElement).hidden = !title;
    find("#training_controls", HTMLElement).inert = Boolean(title);
  }

  /** @param {Run | null} run */
  #show(run) {
    this.#run = run;
    showRun(run);
    clearTimeout(this.#poll);
    if (!this.#dialog.open || !run || !["training", "stopping"].includes(run.state)) return;
    this.#poll = setTimeout(async () => {
      /** @type {Run} */
      const latest = await request("GET", `runs/${run.id}`).catch(() => ({ ...run, activity: "The editor is out of reach" }));
      if (this.#run === run && !this.#task) this.#show(latest);
    }, POLL_MS);
  }
}
