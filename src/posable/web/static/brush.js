/** @import { Send } from "./connection.js" */
/** @import { Point } from "./protocol.js" */
/** @import { Stage } from "./stage.js" */
import { find, onClick, shape } from "./elements.js";
import { addressOf } from "./place.js";

const POINTS_PER_MESSAGE = 350; // of up to 40 bytes each

/** The mask tool. It dims what lies outside the server's mask, and draws strokes at once, before the server has them. */
export class Brush {
  #stage;
  #send;
  #strokes = find("#strokes", SVGElement);
  /** @type {{points: Point[], radius: number, erase: boolean} | null} */
  #stroke = null;
  /** @type {string | null | undefined} The id of the mask on show; undefined if strokes were drawn over it. */
  #shown = null;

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
    const radius = Number(find("#brush_size", HTMLSelectElement).value) / this.#stage.view.zoom;
    const erase = find("#erase", HTMLInputElement).checked;
    this.#stroke = { points: [start], radius, erase };
    this.#strokes.append(shape("polyline", { stroke: erase ? "#fff" : "#000", "stroke-width": 2 * radius * this.#stage.side }));
    this.#shown = undefined;
    this.#setVisible(true);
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

  /** Drops the stroke in progress without sending it. */
  abandon() {
    if (this.#stroke) this.#strokes.lastElementChild?.remove();
    this.#stroke = null;
    this.#setVisible(this.#strokes.childElementCount > 0);
  }

  /**
   * Replaces whatever is drawn by the server's mask, unless a stroke is in progress.
   * @param {string | null} mask  its id, or null if there is none
   */
  show(mask) {
    if (this.#stroke || mask === this.#shown) return;
    this.#shown = mask;
    this.#setVisible(mask !== null);
    if (mask === null) return this.#strokes.replaceChildren();
    const earlier = [...this.#strokes.children];
    const image = shape("image", { href: addressOf("mask", { id: mask }), width: "100%", height: "100%", preserveAspectRatio: "none" });
    // What was drawn before stays until the picture has loaded, so that the mask does not flicker.
    image.addEventListener("load", () => earlier.forEach((element) => element.remove()));
    this.#strokes.append(image);
  }

  /** @param {boolean} isVisible */
  #setVisible(isVisible) {
    find("#dimming", SVGElement).setAttribute("visibility", isVisible ? "visible" : "hidden");
    find("#clear_mask", HTMLButtonElement).disabled = !isVisible;
  }
}
