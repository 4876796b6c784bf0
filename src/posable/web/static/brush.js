/** @import { Point, Send } from "./connection.js" */
/** @import { Stage } from "./stage.js" */
import { addressOf } from "./connection.js";
import { find, onClick, shape } from "./elements.js";

const POINTS_PER_MESSAGE = 200;

/** The mask tool. The server keeps the mask; this draws the same strokes, and dims what they leave out. */
export class Brush {
  #stage;
  #send;
  #strokes = find("#strokes", SVGElement);
  /** @type {{points: Point[], radius: number, erase: boolean} | null} */
  #stroke = null;

  /**
   * @param {Stage} stage
   * @param {Send} send
   */
  constructor(stage, send) {
    this.#stage = stage;
    this.#send = send;
    onClick("#clear_mask", () => send({ type: "clear_mask" }));
  }

  /** @param {Point} point */
  click(point) {
    this.begin(point);
    this.end();
  }

  /** @param {Point} start */
  begin(start) {
    const radius = Number(find("#brush_size", HTMLSelectElement).value);
    const erase = find("#erase", HTMLInputElement).checked;
    this.#stroke = { points: [start], radius, erase };
    this.#strokes.append(shape("polyline", { stroke: erase ? "#fff" : "#000", "stroke-width": 2 * radius * this.#stage.side }));
    this.show(true);
    this.pull(start);
  }

  /** @param {Point} point */
  pull(point) {
    if (!this.#stroke) return;
    this.#stroke.points.push(point);
    this.#strokes.lastElementChild?.setAttribute("points", this.#stroke.points.join(" "));
    if (this.#stroke.points.length < POINTS_PER_MESSAGE) return;
    this.end();
    this.begin(point);
  }

  end() {
    if (this.#stroke) this.#send({ type: "paint", ...this.#stroke });
    this.#stroke = null;
  }

  /** @param {boolean} hasMask */
  show(hasMask) {
    const shown = hasMask || this.#stroke !== null;
    if (!shown) this.#strokes.replaceChildren();
    else if (!this.#strokes.hasChildNodes()) {
      // It was painted before a reload.
      const href = addressOf("mask", { of: Date.now() });
      this.#strokes.append(shape("image", { href, width: "100%", height: "100%", preserveAspectRatio: "none" }));
    }
    find("#dimming", SVGElement).setAttribute("visibility", shown ? "visible" : "hidden");
    find("#clear_mask", HTMLButtonElement).disabled = !shown;
  }
}
