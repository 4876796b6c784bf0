/** @import { Send } from "./connection.js" */
/** @import { Hello, SliderInfo } from "./protocol.js" */
import { create, find } from "./elements.js";
import { addressOf } from "./place.js";
import { Range } from "./range.js";

const IN_VIEW = 8;
const IDLE = 0.03; // of the strongest slider's effect
const HOVER_MS = 250;

/** The Sliders panel: the pose and the look sliders, with the named or the strongest in view and the rest folded away. */
export class Sliders {
  /** @type {Map<string, {element: HTMLElement, range: Range, setTitle: (title: string) => void}>} */
  #rows = new Map();
  /** @type {Map<string, HTMLElement> | undefined} The rows of the sliders that the user made, by name. */
  #added;
  #send;
  #maxTitle;
  #preview = find("#slider_preview", HTMLElement);
  #hover = 0;
  #previews = 0;

  /**
   * @param {Hello} hello
   * @param {Send} send
   * @param {() => void} onFirstUse  is called when a control is first moved
   */
  constructor(hello, send, onFirstUse) {
    this.#send = send;
    this.#maxTitle = hello.max_title;
    for (const kind of ["geometry", "appearance"]) {
      const sliders = hello.model.sliders.filter((slider) => slider.kind === kind);
      const hasControls = sliders.some((slider) => slider.is_control);
      /** @type {Record<string, HTMLElement[]>} */
      const groups = { shown: [], more: [], idle: [] };
      sliders.forEach((slider, index) => {
        const isIdle = index > 0 && slider.effect < IDLE;
        const isShown = hasControls ? slider.is_named : index < IN_VIEW && !isIdle;
        const row = this.#row(slider);
        if (slider.is_control) row.querySelector("[type=range]")?.addEventListener("input", onFirstUse, { once: true });
        groups[isShown ? "shown" : isIdle ? "idle" : "more"].push(row);
      });
      const { shown, ...folded } = groups;
      const folds = Object.entries(folded)
        .filter(([, rows]) => rows.length)
        .map(([word, rows]) => create("details", {}, create("summary", {}, `${rows.length} ${word}`), ...rows));
      find(`#${kind}`, HTMLElement).append(...shown, ...folds);
    }
  }

  /**
   * Lists the sliders that the user made, each before the others of its kind.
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
      row.element.hidden = !(name in titles); // an added slider has taken a control's place
      if (row.element.hidden) continue;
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
    this.#rows.set(name, { element: row, range, setTitle });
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
