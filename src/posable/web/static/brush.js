/** @import { Send } from "./connection.js" */
/** @import { Point } from "./protocol.js" */
/** @import { Stage } from "./stage.js" */
import { find, shape } from "./elements.js";
import { addressOf } from "./place.js";

const POINTS_PER_MESSAGE = 350; // of up to 40 bytes each
const LEAST_STEP = 0.1; // of the radius, so that a slow stroke has no more points than a quick one

/** Paints the mask or a photo's subject. It shades what lies outside, and draws strokes at once, before the server has them. */
export class Brush {
  #stage;
  #send;
  #area;
  #strokes;
  /** @type {{points: Point[], radius: number, erase: boolean} | null} */
  #stroke = null;
  /** @type {string | null | undefined} The id of the area on show; undefined if strokes were drawn over it. */
  #shown = null;

  /**
   * @param {Stage} stage
   * @param {Send} send
   * @param {"mask" | "subject"} area  what it paints, with which the ids of its elements begin
   */
  constructor(stage, send, area) {
    this.#stage = stage;
    this.#send = send;
    this.#area = area;
    this.#strokes = find(`#${area}_strokes`, SVGElement);
  }

  /** @param {Point} point */
  click(point) {
    this.begin(point);
    this.end();
  }

  /** @param {Point} start */
  begin(start) {
    const radius = Number(find(`#${this.#area}_brush`, HTMLSelectElement).value) / this.#stage.view.zoom;
    const erase = find(`#${this.#area}_erase`, HTMLInputElement).checked;
    this.#stroke = { points: [start], radius, erase };
    this.#strokes.append(shape("polyline", { stroke: erase ? "#fff" : "#000", "stroke-width": 2 * radius * this.#stage.side }));
    this.#shown = undefined;
    this.#setVisible(true);
    this.#add(start);
  }

  /** @param {Point} point */
  pull(point) {
    if (!this.#stroke) return;
    const [x, y] = this.#stroke.points.at(-1) ?? point;
    if (Math.hypot(point[0] - x, point[1] - y) >= LEAST_STEP * this.#stroke.radius * this.#stage.side) this.#add(point);
  }

  /** @param {Point} point */
  #add(point) {
    if (!this.#stroke) return;
    this.#stroke.points.push(point);
    this.#strokes.lastElementChild?.setAttribute("points", this.#stroke.points.join(" "));
  }

  end() {
    if (!this.#stroke) return;
    const { points, radius, erase } = this.#stroke;
    while (points.length) {
      this.#send({ type: "paint", on: this.#area, radius, erase, points: points.splice(0, POINTS_PER_MESSAGE), goes_on: points.length > 0 });
    }
    this.#stroke = null;
  }

  /** Drops the stroke in progress without sending it. */
  abandon() {
    if (this.#stroke) this.#strokes.lastElementChild?.remove();
    this.#stroke = null;
    this.#setVisible(this.#strokes.childElementCount > 0);
  }

  /**
   * Replaces whatever is drawn by the server's picture of the area, unless a stroke is in progress.
   * @param {string | null} id  of that picture, or null if there is none
   */
  show(id) {
    if (this.#stroke || id === this.#shown) return;
    this.#shown = id;
    this.#setVisible(id !== null);
    if (id === null) return this.#strokes.replaceChildren();
    const earlier = [...this.#strokes.children];
    const image = shape("image", { href: addressOf(this.#area, { id }), width: "100%", height: "100%", preserveAspectRatio: "none" });
    // What was drawn before stays until the picture has loaded, so that the shade does not flicker.
    image.addEventListener("load", () => earlier.forEach((element) => element.remove()));
    this.#strokes.append(image);
  }

  /** @param {boolean} isVisible */
  #setVisible(isVisible) {
    find(`#${this.#area}_shade`, SVGElement).setAttribute("visibility", isVisible ? "visible" : "hidden");
  }
}
