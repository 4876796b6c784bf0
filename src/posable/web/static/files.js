/** @import { Send } from "./connection.js" */
/** @import { Jobs } from "./jobs.js" */
/** @import { Download, Hello, Uploaded, UploadLimits, UsePhoto } from "./protocol.js" */
/** @import { Training } from "./training.js" */
import { chosenData, droppedData, isCollection } from "./dropped.js";
import { create, find, onClick } from "./elements.js";
import { notify } from "./notices.js";
import { addressOf, goTo, place } from "./place.js";

const MODEL_SUFFIX = /\.(safetensors|pkl|pickle|pt|pth|ckpt|bin|whl|npz|npy)$/i;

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
      const files = [...(event.dataTransfer?.files ?? [])];
      const entries = [...(event.dataTransfer?.items ?? [])].flatMap((item) => item.webkitGetAsEntry() ?? []);
      if (entries.some((entry) => entry.isDirectory)) training.upload(() => droppedData(entries));
      else if (files.length > 1 || files.some(isCollection)) training.upload(async () => chosenData(files));
      else if (files.length) this.open(files[0]);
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
   * Asks for a video, uploads it, and passes on its id.
   * @param {(id: string) => void} use
   */
  chooseVideo(use) {
    choose("video/*,.gif,.webp", async (file) => {
      const uploaded = await this.#upload("video", addressOf("video"), file);
      if (uploaded) use(uploaded.id);
    });
  }

  /**
   * Opens a file as a session, a model or a photo, according to its name or its first bytes.
   * @param {File} file
   */
  async open(file) {
    find("#training", HTMLDialogElement).close();
    document.body.ariaBusy = "true";
    if (file.name.toLowerCase().endsWith(".posable")) this.openSession(file);
    else if (MODEL_SUFFIX.test(file.name) || (await looksLikeModel(file))) this.openModel(file);
    else this.#usePhoto(file, "open");
  }

  /**
   * Opens a model or a latent, which only the server can tell apart.
   * @param {File} file
   */
  async openModel(file) {
    const uploaded = await this.#upload("model", `model?work=${place.get("work")}`, file);
    if (uploaded && uploaded.is_latent) this.#send({ type: "use_latent", upload: uploaded.id });
    else if (uploaded) goTo({ model: uploaded.id });
  }

  /** @param {File} file */
  async openSession(file) {
    const uploaded = await this.#upload("session", "session?", file);
    if (uploaded) goTo({ work: uploaded.id });
  }

  /**
   * Fetches a finished export, hands it to the browser to save, and says what it leaves out.
   * @param {Download} download
   */
  async download({ id, name, omitted, warning }) {
    const content = await this.#fetch(`Saving ${name}`, addressOf(`downloads/${id}`), {}, (response) => response.blob());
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
    const uploaded = await this.#upload("photo", addressOf("photo"), file);
    if (uploaded) this.#send({ type: "use_photo", upload: uploaded.id, use });
  }

  /**
   * @param {keyof UploadLimits} kind
   * @param {string} address
   * @param {File} file
   * @returns {Promise<Uploaded | void>}
   */
  async #upload(kind, address, file) {
    const limit = this.#limits[kind];
    document.body.ariaBusy = String(file.size <= limit);
    if (file.size > limit) return notify(`${file.name} is too large: the limit for a ${kind} is ${limit / 2 ** 20} MB.`);
    const named = `${address}&${new URLSearchParams({ name: file.name })}`;
    const uploaded = await this.#fetch(`Opening ${file.name}`, named, { method: "POST", body: file }, (response) => response.json());
    if (!uploaded) document.body.ariaBusy = "false";
    return uploaded;
  }

  /**
   * Makes a request that the user can cancel. If it fails, this tells the user why and returns nothing.
   * @template T
   * @param {string} title
   * @param {string} address
   * @param {RequestInit} options
   * @param {(response: Response) => Promise<T>} read
   */
  #fetch(title, address, options, read) {
    return this.#jobs.during(title, async (signal) => {
      try {
        const response = await fetch(address, { ...options, signal });
        return response.ok ? await read(response) : notify(await response.text());
      } catch {
        if (!signal.aborted) notify(`${title} failed: the file cannot be read, or the editor is out of reach.`);
      }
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
 * Opens the browser's file chooser.
 * @param {string} accept
 * @param {(file: File) => void} use
 */
export function choose(accept, use) {
  const chooser = Object.assign(find("#chooser", HTMLInputElement), { accept, value: "" });
  chooser.onchange = () => chooser.files?.[0] && use(chooser.files[0]);
  chooser.click();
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
