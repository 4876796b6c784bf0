/** @import { Send } from "./connection.js" */
/** @import { Files } from "./files.js" */
/** @import { ExportAnimation, Hello, Key, State } from "./protocol.js" */
import { choose, chooseMany } from "./choosers.js";
import { chosenData } from "./dropped.js";
import { create, find, onClick, tile } from "./elements.js";
import { addressOf } from "./place.js";
import { ANGLES } from "./timeline.js";

const NOT_SLIDERS = 3; // of the things to animate, which come first
/** @type {Record<Key["easing"], string>} */
const EASINGS = { smooth: "Smooth", linear: "Linear", "ease-in": "Ease in", "ease-out": "Ease out", step: "Jump" };

/** The Animate panel: the list of keyframes, and the form that exports an animation. */
export class Animate {
  #send;
  #of = find("#animate_of", HTMLSelectElement);
  #seconds = find("#seconds", HTMLInputElement);
  #ends = ["#sweep_from", "#sweep_to"].map((selector) => find(selector, HTMLInputElement));
  /** @type {KeyRow[]} */
  #rows = [];

  /**
   * @param {Send} send
   * @param {Files} files
   * @param {Hello} hello
   */
  constructor(send, files, hello) {
    this.#send = send;
    this.#of.append(new Option("The last step", "step"), new Option("The keyframes", "keyframes"), new Option("Follow a video or pictures", "video"));
    this.#of.addEventListener("change", () => this.#showRange());
    if (!hello.has_mp4) Object.assign(find("#mp4", HTMLOptionElement), { disabled: true, text: "MP4 (needs the video extra)" });
    onClick("#copy_motion", () =>
      choose(".posable", async (file) => {
        if (this.#rows.length && !confirm(`Replace your keyframes by those of ${file.name}?`)) return;
        const upload = await files.uploadFor("motion", file);
        if (upload) send({ type: "copy_motion", upload });
      }),
    );
    find("#animation", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      const seconds = this.#seconds.valueAsNumber;
      const suffix = /** @type {ExportAnimation["suffix"]} */ (find("#format", HTMLSelectElement).value);
      const of = this.#of.value;
      const [from, to] = this.#ends;
      /** @type {ExportAnimation["between"]} */
      const between = this.#isSweep && (from.value || to.value) ? [from.valueAsNumber || 0, to.valueAsNumber || 0] : null;
      if (of !== "video") return send({ type: "export_animation", suffix, of, seconds, between });
      chooseMany("files", async (chosen) => {
        const drive = await files.uploadPictures(chosenData(chosen));
        if (drive) send({ type: "export_animation", suffix, drive, seconds });
      });
    });
  }

  /**
   * @param {State} state
   * @param {Partial<State>} changed
   * @param {boolean} isRefused  whether the last command was, so that a field may show what is not so
   */
  show(state, { keyframes, titles, layout, seconds }, isRefused) {
    if (titles) this.#listSliders(titles);
    if (layout && this.#of.value === "keyframes") this.#of.value = "step"; // they are of the photo before
    if (keyframes || titles || isRefused) this.#listKeys(state.keyframes, { ...ANGLES, ...state.titles }, isRefused);
    if (keyframes && this.#of.value !== "video") this.#of.value = keyframes.length > 1 ? "keyframes" : "step";
    if (seconds && this.#of.value === "keyframes") this.#seconds.valueAsNumber = Math.max(0.2, Number(seconds.toFixed(2)));
    if (keyframes || titles) this.#showRange();
  }

  get #isSweep() {
    return this.#of.selectedIndex >= NOT_SLIDERS;
  }

  #showRange() {
    find("#sweep_range", HTMLElement).hidden = !this.#isSweep;
  }

  /**
   * Keeps the rows that it can, so that their pictures are not drawn again and their fields keep the focus.
   * @param {Key[]} keys
   * @param {Record<string, string>} titles
   * @param {boolean} isRefused
   */
  #listKeys(keys, titles, isRefused) {
    const spare = [...this.#rows];
    this.#rows = keys.map((key, index) => {
      const found = spare.findIndex((row) => row.id === key.id && row.only === key.only.join());
      const row = found < 0 ? new KeyRow(key, this.#send) : spare.splice(found, 1)[0];
      row.show(key, index, titles, isRefused);
      return row;
    });
    for (const row of spare) row.element.remove();
    const list = find("#keyframes", HTMLElement);
    this.#rows.forEach(({ element }, index) => list.children[index] === element || list.insertBefore(element, list.children[index] ?? null));
  }

  /** @param {State["titles"]} titles */
  #listSliders(titles) {
    const chosen = this.#of.value;
    this.#of.length = NOT_SLIDERS;
    this.#of.append(...Object.entries(titles).map(([name, title]) => new Option(`Slider: ${title}`, name, false, name === chosen)));
  }
}

/** One keyframe in the list: its picture, or the sliders that it sets, and its time, hold and easing. */
class KeyRow {
  #index = 0;
  #time = create("input", { type: "number", min: "0", step: "any", required: true });
  #hold = create("input", { type: "number", min: "0", step: "any", required: true });
  #easing = create("select", {}, ...Object.entries(EASINGS).map(([name, title]) => new Option(title, name)));

  /**
   * @param {Key} key
   * @param {Send} send
   */
  constructor(key, send) {
    this.id = key.id;
    this.only = key.only.join();
    const picture = tile(
      key.only.length ? "" : addressOf(`keyframes/${key.id}`),
      "",
      () => send({ type: "go_to_keyframe", index: this.#index }),
      () => send({ type: "remove_keyframe", index: this.#index }),
    );
    const fields = [create("label", {}, "At", this.#time), create("label", {}, "Hold", this.#hold), this.#easing];
    this.element = create("div", { className: "key" }, picture, ...fields);
    for (const [name, input] of Object.entries({ time: this.#time, hold: this.#hold })) {
      input.onchange = () => input.reportValidity() && send({ type: "change_keyframe", index: this.#index, [name]: input.valueAsNumber });
    }
    this.#easing.onchange = () => send({ type: "change_keyframe", index: this.#index, easing: /** @type {Key["easing"]} */ (this.#easing.value) });
  }

  /**
   * @param {Key} key
   * @param {number} index
   * @param {Record<string, string>} titles
   * @param {boolean} isRefused  otherwise a field that is being typed in is left alone
   */
  show({ time, hold, easing, only }, index, titles, isRefused) {
    this.#index = index;
    const name = `Keyframe ${index + 1}`;
    const [caption, remove] = this.element.querySelectorAll(".tile span, .remove");
    caption.textContent = only.length ? only.map((each) => titles[each] ?? "Removed slider").join(", ") : name;
    remove.ariaLabel = `Remove ${name}`;
    for (const [input, value, noun] of /** @type {const} */ ([[this.#time, time, "Time"], [this.#hold, hold, "Hold"]])) {
      if (isRefused || input !== document.activeElement) input.valueAsNumber = Number(value.toFixed(3));
      input.ariaLabel = `${noun} of ${name}`;
    }
    Object.assign(this.#easing, { value: easing, ariaLabel: `Easing to ${name}` });
  }
}
