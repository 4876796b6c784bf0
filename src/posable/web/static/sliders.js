/** @import { Send } from "./connection.js" */
/** @import { Hello, SliderInfo } from "./protocol.js" */
import { create, find } from "./elements.js";
import { addressOf } from "./place.js";
import { Range } from "./range.js";

const IN_VIEW = 8;
const IDLE = 0.03; // of the strongest slider's effect
const HOVER_MS = 250;

/** The Sliders panel: the pose and the look sliders, strongest first, with the weak ones folded away. */
export class Sliders {
  /** @type {Map<string, {range: Range, setTitle: (title: string) => void}>} */
  #rows = new Map();
  /** @type {Map<string, HTMLElement> | undefined} The rows of the sliders that were made from examples, by name. */
  #added;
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
      const rows = hello.model.sliders.filter((slider) => slider.kind === kind).map((slider) => this.#row(slider));
      const active = Math.max(1, hello.model.sliders.filter((slider) => slider.kind === kind && slider.effect >= IDLE).length);
      const folds = Object.entries({ more: rows.slice(IN_VIEW, active), idle: rows.slice(active) })
        .filter(([, folded]) => folded.length)
        .map(([word, folded]) => create("details", {}, create("summary", {}, `${folded.length} ${word}`), ...folded));
      find(`#${kind}`, HTMLElement).append(...rows.slice(0, Math.min(IN_VIEW, active)), ...folds);
    }
  }

  /**
   * Lists the sliders that were made from examples, each before the others of its kind.
   * @param {SliderInfo[]} sliders
   */
  showAdded(sliders) {
    const before = this.#added;
    this.#added = new Map(sliders.map((slider) => [slider.name, before?.get(slider.name) ?? this.#removableRow(slider)]));
    for (const [name, row] of before ?? []) {
      if (this.#added.has(name)) continue;
      row.remove();
      this.#rows.delete(name);
      this.#hidePreview();
    }
    for (const [name, row] of this.#added) {
      if (before && !before.has(name)) row.scrollIntoView({ block: "nearest" });
    }
  }

  /**
   * @param {Record<string, number>} values  by the sliders' names
   * @param {Record<string, string>} titles  likewise
   */
  show(values, titles) {
    for (const [name, row] of this.#rows) {
      row.range.show(values[name]);
      row.setTitle(titles[name]);
    }
  }

  /** @param {SliderInfo} slider */
  #removableRow(slider) {
    const row = this.#row(slider);
    const onclick = () => {
      const title = row.querySelector("input")?.value;
      const question = `Remove the slider ${title}? The picture stays as it is, but other work loses the slider too, unless you have edited that work since the slider was made.`;
      if (confirm(question)) this.#send({ type: "remove_slider", name: slider.name });
    };
    row.append(create("button", { className: "quiet remove", onclick }, "×"));
    find(`#${slider.kind}`, HTMLElement).prepend(row);
    return row;
  }

  /** @param {SliderInfo} slider */
  #row({ name, effect, ends }) {
    const title = create("input", { type: "text", maxLength: this.#maxTitle, title: "Type to rename", spellcheck: false });
    const input = create("input", { type: "range", step: "0.05" });
    const figure = create("span", { className: "value", ariaHidden: "true" });
    const row = create("div", { className: "slider" }, title, input, figure);
    row.style.setProperty("--effect", `${100 * effect}%`);
    /** @param {number} value */
    const showFigure = (value) => (figure.textContent = value.toFixed(1).replace("-0.0", "0.0"));
    const range = new Range(input, ends, this.#send, (value) => ({ type: "slide", name, value }), showFigure);
    let titled = "";
    /** @param {string} text */
    const setTitle = (text) => {
      if (document.activeElement !== title && title.value !== text) title.value = text;
      if (text === titled) return;
      titled = text;
      input.ariaLabel = text;
      title.ariaLabel = `Name of ${text}`;
      row.querySelector(".remove")?.setAttribute("aria-label", `Remove ${text}`);
    };
    input.addEventListener("input", () => this.#hidePreview());
    // Each keystroke is sent, so that a name is kept even if the field is never left.
    title.addEventListener("input", () => this.#send({ type: "rename_slider", name, title: title.value }));
    title.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && input.focus());
    title.addEventListener("blur", () => (title.value = title.value.trim() || titled));
    for (const type of ["pointerenter", "focusin"]) row.addEventListener(type, () => this.#showPreview(name, row));
    for (const type of ["pointerleave", "focusout"]) row.addEventListener(type, () => this.#hidePreview());
    this.#rows.set(name, { range, setTitle });
    return row;
  }

  /**
   * Shows an animation of a slider's effect beside its row, once the pointer has rested there.
   * @param {string} name
   * @param {HTMLElement} row
   */
  #showPreview(name, row) {
    this.#hidePreview();
    this.#hover = setTimeout(() => {
      const image = create("img", { src: addressOf("sweep", { slider: name, count: ++this.#previews }), alt: "" });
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
