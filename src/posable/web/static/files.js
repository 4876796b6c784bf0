/** @import { Hello, PhotoUse, Send } from "./connection.js" */
import { addressOf, goTo } from "./connection.js";
import { find, onClick } from "./elements.js";
import { notify, showJob } from "./notices.js";

const MODEL_SUFFIX = /\.(safetensors|pkl|pt|pth|ckpt)$/i;

/** Files on their way in, by choosing, dropping or pasting, and on their way out. */
export class Files {
  #send;
  #hello;
  #transfer = new AbortController();

  /**
   * @param {Send} send
   * @param {Hello} hello
   */
  constructor(send, hello) {
    this.#send = send;
    this.#hello = hello;
    onClick("#open_photo", () => this.choosePhoto("open"));
    onClick("#cancel", () => this.#transfer.abort());
    // The page's own pictures would come back as dropped files.
    document.addEventListener("dragstart", (event) => event.preventDefault());
    document.addEventListener("dragover", (event) => event.preventDefault());
    document.addEventListener("drop", (event) => {
      event.preventDefault();
      const file = event.dataTransfer?.files[0];
      if (file) this.open(file);
    });
    document.addEventListener("paste", (event) => {
      const file = event.clipboardData?.files[0];
      if (file) this.open(file);
    });
  }

  /** @param {PhotoUse} use */
  choosePhoto(use) {
    choose("image/*,.heic,.heif", (file) => this.#usePhoto(file, use));
  }

  /** @param {File} file */
  open(file) {
    if (file.name.toLowerCase().endsWith(".posable")) this.openSession(file);
    else if (MODEL_SUFFIX.test(file.name)) this.openModel(file);
    else this.#usePhoto(file, "open");
  }

  /** @param {File} file */
  async openModel(file) {
    const answer = await this.#upload("model", "model?", file);
    if (answer) goTo(answer);
  }

  /** @param {File} file */
  async openSession(file) {
    const answer = await this.#upload("session", `session?model=${this.#hello.model}`, file);
    if (answer) goTo(answer);
  }

  /** @param {string} name */
  async download(name) {
    const content = await this.#fetch("Saving", addressOf("download"), {}, (response) => response.blob());
    if (content) saveAs(content, name);
  }

  /**
   * @param {File} file
   * @param {PhotoUse} use
   */
  async #usePhoto(file, use) {
    if (await this.#upload("photo", addressOf("photo"), file)) this.#send({ type: "photo", use });
  }

  /**
   * @param {string} kind
   * @param {string} address
   * @param {File} file
   * @returns {Promise<Record<string, string> | void>}
   */
  async #upload(kind, address, file) {
    const limit = this.#hello.limits[kind];
    if (file.size > limit) return notify(`${file.name} is too large: the limit for a ${kind} is ${limit / 2 ** 20} MB.`);
    document.body.ariaBusy = "true";
    const named = `${address}&${new URLSearchParams({ name: file.name })}`;
    return this.#fetch(`Opening ${file.name}`, named, { method: "POST", body: file }, (response) => response.json());
  }

  /**
   * @template T
   * @param {string} title
   * @param {string} address
   * @param {RequestInit} options
   * @param {(response: Response) => Promise<T>} read
   */
  async #fetch(title, address, options, read) {
    const { signal } = (this.#transfer = new AbortController());
    showJob({ title });
    try {
      const response = await fetch(address, { ...options, signal });
      return response.ok ? await read(response) : notify(await response.text());
    } catch {
      if (!signal.aborted) notify(`${title} failed: the file cannot be read, or the editor is out of reach.`);
    } finally {
      showJob(undefined);
    }
  }
}

/**
 * @param {string} accept
 * @param {(file: File) => void} use
 */
export function choose(accept, use) {
  const chooser = Object.assign(find("#chooser", HTMLInputElement), { accept, value: "" });
  chooser.onchange = () => chooser.files?.[0] && use(chooser.files[0]);
  chooser.click();
}

/**
 * @param {Blob} content
 * @param {string} name
 */
export function saveAs(content, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
