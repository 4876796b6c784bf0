/** @import { Hello, Send, Slider } from "./connection.js" */
import { addressOf } from "./connection.js";
import { create, find } from "./elements.js";

const IN_VIEW = 8;
const IDLE = 0.03; // of the strongest slider's effect
const RANGE = 4;
const HOVER_MS = 250;

/** Both groups of sliders, in the order given, with the weaker and the idle ones folded away. */
export class Sliders {
  /** @type {Map<string, {setValue: (value: number) => void, setTitle: (title: string) => void}>} */
  #rows = new Map();
  #send;
  #maxTitle;
  #preview = find("#slider_preview", HTMLElement);
  #hover = 0;
  #previews = 0;

  /**
   * @param {Hello} hello
   * @param {Send} send
   */
  constructor(hello, send) {
    this.#send = send;
    this.#maxTitle = hello.max_title;
    for (const kind of ["geometry", "appearance"]) {
      const rows = hello.sliders.filter((slider) => slider.kind === kind).map((slider) => this.#row(slider));
      const active = Math.max(1, hello.sliders.filter((slider) => slider.kind === kind && slider.effect >= IDLE).length);
      const folds = Object.entries({ more: rows.slice(IN_VIEW, active), idle: rows.slice(active) })
        .filter(([, folded]) => folded.length)
        .map(([word, folded]) => create("details", {}, create("summary", {}, `${folded.length} ${word}`), ...folded));
      find(`#${kind}`, HTMLElement).append(...rows.slice(0, Math.min(IN_VIEW, active)), ...folds);
    }
  }

  /** @param {Record<string, number>} values */
  show(values) {
    for (const [name, value] of Object.entries(values)) this.#rows.get(name)?.setValue(value);
  }

  /** @param {Record<string, string>} titles */
  entitle(titles) {
    for (const [name, title] of Object.entries(titles)) this.#rows.get(name)?.setTitle(title);
  }

  /** @param {Slider} slider */
  #row({ name, effect }) {
    const title = create("input", { type: "text", maxLength: this.#maxTitle, title: "Type to rename", spellcheck: false });
    const input = create("input", { type: "range", min: `${-RANGE}`, max: `${RANGE}`, step: "0.05" });
    const figure = create("span", { className: "value", ariaHidden: "true" });
    const row = create("div", { className: "slider" }, title, input, figure);
    row.style.setProperty("--effect", `${100 * effect}%`);
    let [shown, titled] = [NaN, ""];
    /** @param {number} value */
    const setValue = (value) => {
      if (value === shown) return;
      input.valueAsNumber = shown = value;
      figure.textContent = value.toFixed(1).replace("-0.0", "0.0");
    };
    /** @param {string} text */
    const setTitle = (text) => {
      title.value = input.ariaLabel = titled = text;
      title.ariaLabel = `Name of ${text}`;
    };
    input.addEventListener("input", () => {
      this.#hidePreview();
      setValue(input.valueAsNumber);
      this.#send({ type: "slide", name, value: shown });
    });
    input.addEventListener("change", () => this.#send({ type: "release" }));
    title.addEventListener("change", () => {
      this.#send({ type: "entitle", name, title: title.value });
      title.value = title.value.trim() || titled;
    });
    for (const type of ["pointerenter", "focusin"]) row.addEventListener(type, () => this.#showPreview(name, row));
    for (const type of ["pointerleave", "focusout"]) row.addEventListener(type, () => this.#hidePreview());
    this.#rows.set(name, { setValue, setTitle });
    return row;
  }

  /**
   * @param {string} name
   * @param {HTMLElement} row
   */
  #showPreview(name, row) {
    this.#hidePreview();
    this.#hover = setTimeout(() => {
      const image = create("img", { src: addressOf("slider", { of: name, count: ++this.#previews }), alt: "" });
      image.onload = () => (this.#preview.hidden = !image.isConnected);
      this.#preview.replaceChildren(image);
      const { left, top, height } = row.getBoundingClientRect();
      this.#preview.style.setProperty("--x", `${left}px`);
      this.#preview.style.setProperty("--y", `${top + height / 2}px`);
    }, HOVER_MS);
  }

  #hidePreview() {
    clearTimeout(this.#hover);
    this.#preview.hidden = true;
    this.#preview.firstElementChild?.removeAttribute("src");
    this.#preview.replaceChildren();
  }
}
