/** @import { Send } from "./connection.js" */
/** @import { Data } from "./dropped.js" */
/** @import { Jobs } from "./jobs.js" */
/** @import { Download, Hello, Uploaded, UsePhoto } from "./protocol.js" */
/** @import { Training } from "./training.js" */
import { choose } from "./choosers.js";
import { droppedData, hasFolder, isCollection } from "./dropped.js";
import { create, find, onClick } from "./elements.js";
import { notify } from "./notices.js";
import { addressOf, goTo, place } from "./place.js";
import { problemOf, request, respond } from "./requests.js";

const MODEL_SUFFIX = /\.(safetensors|pkl|pickle|pt|pth|ckpt|bin|whl|npz|npy)$/i;
const MAY_BE_ANIMATED = /\.(gif|webp|apng)$/i;
const NOUNS = { photo: "a photo", pictures: "a video or a set of pictures", session: "a session", model: "a model", sliders: "a direction or a rig" };

/** Uploads the files that the user chooses, drops or pastes, and downloads finished exports. */
export class Files {
  #send;
  #jobs;
  #limits;

  /**
   * @param {Send} send
   * @param {Jobs} jobs
   * @param {Training} training
   * @param {Hello} hello
   */
  constructor(send, jobs, training, hello) {
    this.#send = send;
    this.#jobs = jobs;
    this.#limits = hello.limits;
    onClick("#open_photo", () => this.choosePhoto("open"));
    // The page's own pictures would come back as dropped files.
    document.addEventListener("dragstart", (event) => event.preventDefault());
    document.addEventListener("dragover", (event) => event.preventDefault());
    document.addEventListener("drop", (event) => {
      event.preventDefault();
      if (!event.dataTransfer) return;
      const files = [...event.dataTransfer.files];
      if (hasFolder(event.dataTransfer) || files.length > 1 || files.some(isCollection)) {
        const data = droppedData(event.dataTransfer);
        training.upload(() => data);
      } else if (files.length) this.open(files[0]);
    });
    document.addEventListener("paste", (event) => {
      const file = event.clipboardData?.files[0];
      if (file) this.open(file);
    });
  }

  /**
   * Asks for a photo, and then opens it or takes its pose or its look.
   * @param {UsePhoto["use"]} use
   */
  choosePhoto(use) {
    choose("image/*,.heic,.heif", (file) => this.#usePhoto(file, use));
  }

  /**
   * Uploads a video, an archive or several pictures, and returns their id unless that fails.
   * @param {Data} data
   */
  async uploadPictures({ title, files }) {
    const form = new FormData();
    for (const { path, file } of files) form.append("picture", file, path || file.name);
    const [{ path, file }] = files;
    const isWhole = !path && (isCollection(file) || MAY_BE_ANIMATED.test(file.name));
    const size = files.reduce((sum, each) => sum + each.file.size, 0);
    return (await this.#upload("pictures", addressOf("pictures"), { name: title, size }, isWhole ? file : form))?.id;
  }

  /**
   * Opens a file as a session, a rig, a model or a photo, according to its name or its first bytes.
   * @param {File} file
   */
  async open(file) {
    find("#training", HTMLDialogElement).close();
    document.body.ariaBusy = "true";
    if (file.name.toLowerCase().endsWith(".posable")) this.openSession(file);
    else if (file.name.toLowerCase().endsWith(".toml")) this.openRig(file);
    else if (MODEL_SUFFIX.test(file.name) || (await looksLikeModel(file))) this.openModel(file);
    else this.#usePhoto(file, "open");
  }

  /**
   * Opens a model or a latent, which only the server can tell apart.
   * @param {File} file
   */
  async openModel(file) {
    const uploaded = await this.#upload("model", `model?work=${place.get("work")}`, file, file);
    if (uploaded && uploaded.is_latent) this.#send({ type: "use_latent", upload: uploaded.id });
    else if (uploaded) goTo({ model: uploaded.id });
  }

  /**
   * Uploads a file that is read for the tab's model, and returns its id unless that fails.
   * @param {"direction" | "rig" | "motion"} use
   * @param {File} file
   */
  async uploadFor(use, file) {
    return (await this.#upload(use === "motion" ? "session" : "sliders", addressOf(use), file, file))?.id;
  }

  /** @param {File} file */
  async openRig(file) {
    const upload = await this.uploadFor("rig", file);
    if (upload) this.#send({ type: "add_rig", upload });
  }

  /** @param {File} file */
  async openSession(file) {
    const uploaded = await this.#upload("session", "session", file, file);
    if (uploaded) goTo({ work: uploaded.id });
  }

  /**
   * Fetches a finished export, hands it to the browser to save, and says what it leaves out.
   * @param {Download} download
   */
  async download({ id, name, omitted, warning }) {
    const content = await this.#transfer(`Saving ${name}`, async (signal) => (await respond(addressOf(`downloads/${id}`), { signal })).blob(), true);
    if (!content) return;
    saveAs(content, name);
    if (warning) notify(warning, "warning");
    if (!omitted) return;
    const onclick = () => this.#send({ type: "export_session", whole: true });
    notify(omitted, "warning", create("button", { onclick }, "Save everything"));
  }

  /**
   * @param {File} file
   * @param {UsePhoto["use"]} use
   */
  async #usePhoto(file, use) {
    const uploaded = await this.#upload("photo", addressOf("photo"), file, file);
    if (uploaded) this.#send({ type: "use_photo", upload: uploaded.id, use });
  }

  /**
   * @param {keyof typeof NOUNS} kind
   * @param {string} address
   * @param {{name: string, size: number}} about
   * @param {Blob | FormData} body
   * @returns {Promise<Uploaded | void>}
   */
  async #upload(kind, address, { name, size }, body) {
    const limit = this.#limits[kind];
    document.body.ariaBusy = String(size <= limit);
    if (size > limit) return notify(`${name} is too large: the limit for ${NOUNS[kind]} is ${limit / 2 ** 20} MB.`);
    const uploaded = await this.#transfer(`Opening ${name}`, (signal) => request("POST", address, { query: { name }, body, signal }));
    if (!uploaded) document.body.ariaBusy = "false";
    return uploaded;
  }

  /**
   * Runs a transfer that the user can cancel. If it fails, this tells the user why and returns nothing.
   * @template T
   * @param {string} title
   * @param {(signal: AbortSignal) => Promise<T>} transfer
   * @param {boolean} isDownload
   */
  #transfer(title, transfer, isDownload = false) {
    return this.#jobs.during(title, transfer, isDownload).catch((error) => {
      if (problemOf(error)) notify(problemOf(error));
    });
  }
}

/**
 * Returns whether a file begins like a pickle, a zip, as PyTorch's files are, or a safetensors file. No picture does.
 * @param {File} file
 */
async function looksLikeModel(file) {
  const start = await file.slice(0, 10).arrayBuffer().catch(() => new ArrayBuffer(0));
  return /^(\x80[\x02-\x05]|PK\x03\x04|[^]{4}\0{4}\{")/.test(String.fromCharCode(...new Uint8Array(start)));
}

/**
 * Makes the browser save content as a downloaded file.
 * @param {Blob} content
 * @param {string} name
 */
export function saveAs(content, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
