/** @import { Message, Slider } from "./connection.js" */
import { find } from "./elements.js";

const IN_VIEW = 8;
const RANGE = 4;
const LABELS = { geometry: "Pose", appearance: "Look" };

/** Both groups of sliders, in the order given, with the weaker ones folded away. */
export class Sliders {
  /** @type {Map<string, (value: number) => void>} */
  #displays = new Map();
  #send;

  /**
   * @param {Slider[]} sliders
   * @param {(message: Message) => void} send
   */
  constructor(sliders, send) {
    this.#send = send;
    for (const [kind, label] of Object.entries(LABELS)) {
      const ofKind = sliders.filter((slider) => slider.kind === kind);
      const rows = ofKind.map((slider, rank) => this.#row(slider.name, `${label} ${rank + 1}`));
      const group = find(`#${kind}`, HTMLElement);
      group.append(...rows.slice(0, IN_VIEW));
      if (rows.length > IN_VIEW) {
        const fold = group.appendChild(document.createElement("details"));
        fold.appendChild(document.createElement("summary")).textContent = `${rows.length - IN_VIEW} more`;
        fold.append(...rows.slice(IN_VIEW));
      }
    }
  }

  /** @param {Record<string, number>} values */
  show(values) {
    for (const [name, value] of Object.entries(values)) this.#displays.get(name)?.(value);
  }

  /**
   * @param {string} name
   * @param {string} label
   */
  #row(name, label) {
    const row = Object.assign(document.createElement("label"), { className: "slider", title: name });
    const input = Object.assign(document.createElement("input"), { type: "range", min: -RANGE, max: RANGE, step: 0.05 });
    const figure = Object.assign(document.createElement("span"), { className: "value", ariaHidden: "true" });
    row.append(label, input, figure);
    let shown = NaN;
    /** @param {number} value */
    const display = (value) => {
      if (value === shown) return;
      input.valueAsNumber = shown = value;
      figure.textContent = value.toFixed(1);
    };
    input.addEventListener("input", () => {
      display(input.valueAsNumber);
      this.#send({ type: "slide", name, value: shown });
    });
    input.addEventListener("change", () => this.#send({ type: "release" }));
    this.#displays.set(name, display);
    return row;
  }
}
