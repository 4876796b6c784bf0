/** @import { Holding, Point } from "./connection.js" */
import { find, onClick, shape } from "./elements.js";

/**
 * What a tool does with one press of the pointer. Points are the nearest ones of the picture.
 * @typedef {object} Tool
 * @property {(point: Point) => void} [click]  pressed and let go in one place
 * @property {(start: Point) => void} [begin]
 * @property {(point: Point) => void} [pull]
 * @property {() => void} [end]
 */

// In pixels of the screen.
const DRAG_THRESHOLD = 4;
const PIN_REACH = 14;

/** The picture, its pins, and the pointer on it. */
export class Stage {
  area = find("#stage", HTMLElement);
  /** @type {Tool} */
  tool = {};
  #canvas = find("#picture", HTMLCanvasElement);
  /** @type {Point[]} */
  #pins = [];
  /** @type {{pointer: number, start: Point, tool: Tool, pulling: boolean} | null} */
  #press = null;

  /** @param {Point} size */
  constructor(size) {
    this.size = size;
    this.side = Math.max(...size);
    [this.#canvas.width, this.#canvas.height] = size;
    this.area.style.setProperty("--aspect", String(size[0] / size[1]));
    const marks = find("#marks", SVGElement);
    marks.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    marks.style.setProperty("--unit", `${this.side / 100}px`);
    this.area.addEventListener("pointerdown", (event) => this.#down(event));
    this.area.addEventListener("pointermove", (event) => this.#move(event));
    this.area.addEventListener("pointerup", (event) => this.#up(event));
    this.area.addEventListener("pointercancel", (event) => this.#up(event));
    onClick("#clear_pins", () => this.#setPins([]));
  }

  /** @param {Blob} png  a sketch is smaller than the picture */
  async show(png) {
    const bitmap = await createImageBitmap(png);
    const context = this.#canvas.getContext("2d");
    context?.clearRect(0, 0, ...this.size);
    context?.drawImage(bitmap, 0, 0, ...this.size);
    bitmap.close();
  }

  get isPressed() {
    return this.#press !== null;
  }

  /**
   * What holds the picture while these points are pulled: every pin but those on them.
   * @param {Point[]} points
   * @returns {Holding}
   */
  holding(points) {
    const pins = this.#pins.filter((pin) => points.every((point) => this.#pinsAwayFrom(point).includes(pin)));
    return { pins, method: find("#method", HTMLSelectElement).value };
  }

  /** @param {Point} point */
  freePin(point) {
    this.#setPins(this.#pinsAwayFrom(point));
  }

  /** @param {Point} point */
  togglePin(point) {
    const others = this.#pinsAwayFrom(point);
    this.#setPins(others.length < this.#pins.length ? others : [...others, point]);
  }

  /**
   * A line from each point to its target.
   * @param {string} group  the selector of the marks to replace
   * @param {Point[]} points
   * @param {Point[]} targets
   */
  markPulls(group, points, targets) {
    const marks = targets.slice(0, points.length).flatMap(([x2, y2], index) => {
      const [x1, y1] = points[index];
      return [shape("line", { x1, y1, x2, y2 }), this.#dot([x2, y2], 1.8, "target"), this.#dot([x1, y1], 0.9, "held")];
    });
    find(group, SVGElement).replaceChildren(...marks);
  }

  /**
   * The nearest point of the picture.
   * @param {MouseEvent} event
   * @returns {Point}
   */
  pointOf(event) {
    const box = this.area.getBoundingClientRect();
    /** @type {(share: number, pixels: number) => number} */
    const place = (share, pixels) => Math.round(Math.min(Math.max(share, 0), 1) * pixels * 100) / 100;
    return [
      place((event.clientX - box.left) / box.width, this.size[0]),
      place((event.clientY - box.top) / box.height, this.size[1]),
    ];
  }

  /** @param {PointerEvent} event */
  #down(event) {
    if (this.#press || event.button !== 0) return;
    this.area.setPointerCapture(event.pointerId);
    this.#press = { pointer: event.pointerId, start: this.pointOf(event), tool: this.tool, pulling: false };
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const press = this.#press;
    if (press?.pointer !== event.pointerId) return;
    const point = this.pointOf(event);
    if (!press.pulling) {
      if (this.#screenDistance(press.start, point) < DRAG_THRESHOLD) return;
      press.pulling = true;
      press.tool.begin?.(press.start);
    }
    press.tool.pull?.(point);
  }

  /** @param {PointerEvent} event */
  #up(event) {
    const press = this.#press;
    if (press?.pointer !== event.pointerId) return;
    this.#press = null;
    if (press.pulling) press.tool.end?.();
    else if (event.type === "pointerup") press.tool.click?.(press.start);
  }

  /** @param {Point} point */
  #pinsAwayFrom(point) {
    // On a small model, one pixel of the picture can be wider than the reach.
    const reach = Math.max(PIN_REACH, this.#screenDistance([0, 0], [0.5, 0]));
    return this.#pins.filter((pin) => this.#screenDistance(pin, point) > reach);
  }

  /** @param {Point[]} pins */
  #setPins(pins) {
    this.#pins = pins;
    find("#pins", SVGElement).replaceChildren(...pins.map((pin) => this.#dot(pin, 1.2, "pin")));
    find("#clear_pins", HTMLButtonElement).disabled = pins.length === 0;
  }

  /**
   * @param {Point} point
   * @param {number} radius  in hundredths of the picture
   * @param {string} role
   */
  #dot([cx, cy], radius, role) {
    return shape("circle", { cx, cy, r: (radius * this.side) / 100, class: role });
  }

  /**
   * @param {Point} a
   * @param {Point} b
   */
  #screenDistance(a, b) {
    return (Math.hypot(a[0] - b[0], a[1] - b[1]) * this.area.clientWidth) / this.size[0];
  }
}
