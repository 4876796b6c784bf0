/** @import { Box, Grab, Layout, Point } from "./protocol.js" */
import { find, onClick, shape } from "./elements.js";
import { place } from "./place.js";

/**
 * A tool's handlers for one press of the pointer. Points are in pixels of the picture, and never outside it.
 * @typedef {object} Tool
 * @property {(point: Point) => void} [click]  pressed and let go in one place
 * @property {(start: Point) => void} [begin]
 * @property {(point: Point) => void} [pull]
 * @property {() => void} [end]
 * @property {() => void} [abandon]  called instead of `end` if the connection is lost
 */

// In pixels of the screen.
const DRAG_THRESHOLD = 4;
const PIN_REACH = 14;

const KEYBOARD = -1; // as a pointer's id
const KEY_STEP = 0.01; // of the picture
/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Draws the picture and its pins, and passes the mouse, touch and keyboard pointer on to the chosen tool. */
export class Stage {
  area = find("#stage", HTMLElement);
  /** @type {Tool} */
  tool = {};
  /** @type {Point} */
  size = [1, 1];
  side = 1;
  /** @type {Point} */
  middle = [0, 0];
  /** @type {Point} */
  #cursor = [0, 0];
  #canvas = find("#picture", HTMLCanvasElement);
  /** @type {Point[]} */
  #pins = [];
  /** @type {{pointer: number, start: Point, tool: Tool, pulling: boolean} | null} */
  #press = null;

  constructor() {
    this.area.addEventListener("pointerdown", (event) => {
      if (this.#press || event.button !== 0) return;
      this.area.setPointerCapture(event.pointerId);
      this.#down(event.pointerId, this.pointOf(event));
    });
    this.area.addEventListener("pointermove", (event) => this.#move(event.pointerId, this.pointOf(event)));
    this.area.addEventListener("pointerup", (event) => this.#up(event.pointerId, true));
    this.area.addEventListener("pointercancel", (event) => this.#up(event.pointerId, false));
    this.area.addEventListener("keydown", (event) => this.#key(event));
    this.area.addEventListener("blur", () => this.#up(KEYBOARD, false));
    onClick("#clear_pins", () => this.#setPins([]));
  }

  /**
   * Sizes the canvas for another picture or photo, which clears it.
   * @param {Layout} layout
   */
  arrange({ size, shown }) {
    this.size = size;
    this.side = Math.max(...size);
    [this.#canvas.width, this.#canvas.height] = shown;
    find("#pair", HTMLElement).style.setProperty("--aspect", String(size[0] / size[1]));
    const marks = find("#marks", SVGElement);
    marks.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    marks.style.setProperty("--unit", `${this.side / 100}px`);
    const kept = JSON.parse(sessionStorage.getItem("pins") ?? "{}");
    this.#setPins(kept.place === this.#place ? kept.pins : []);
  }

  /** @param {Box} box  the part of the picture that the model draws, whose middle the zoom buttons and the keyboard start from */
  centreOn([left, top, right, bottom]) {
    this.middle = [(left + right) / 2, (top + bottom) / 2];
    this.#setCursor(this.middle);
  }

  /** @param {Blob} picture  it is stretched to fill the canvas, as a sketch is smaller */
  async show(picture) {
    const bitmap = await createImageBitmap(picture);
    const context = this.#canvas.getContext("2d");
    // Or the last picture would show through the transparent parts of this one.
    context?.clearRect(0, 0, this.#canvas.width, this.#canvas.height);
    context?.drawImage(bitmap, 0, 0, this.#canvas.width, this.#canvas.height);
    bitmap.close();
  }

  /** A key for the work and picture size that the pins were set on, so that a reload restores them only there. */
  get #place() {
    return `${place.get("work")} ${this.size}`;
  }

  get isPressed() {
    return this.#press !== null;
  }

  /**
   * Drops the press in progress without finishing it.
   * @returns {boolean} whether the pointer was pulling something
   */
  abandonPress() {
    const press = this.#press;
    this.#press = null;
    this.area.classList.remove("pressed");
    press?.tool.abandon?.();
    return press?.pulling ?? false;
  }

  /**
   * Returns the chosen drag method, and every pin but those that lie on the points to be dragged.
   * @param {Point[]} points
   * @returns {Pick<Grab, "pins" | "method">}
   */
  holding(points) {
    const pins = this.#pins.filter((pin) => points.every((point) => this.#pinsAwayFrom(point).includes(pin)));
    return { pins, method: /** @type {Grab["method"]} */ (find("#method", HTMLSelectElement).value) };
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
   * Draws a line from each point to its target.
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
   * Returns the point of the picture that is nearest to the pointer.
   * @param {MouseEvent} event
   * @returns {Point}
   */
  pointOf(event) {
    const box = this.area.getBoundingClientRect();
    /** @type {(fraction: number, pixels: number) => number} */
    const toPixels = (fraction, pixels) => Math.round(Math.min(Math.max(fraction, 0), 1) * pixels * 100) / 100;
    return [
      toPixels((event.clientX - box.left) / box.width, this.size[0]),
      toPixels((event.clientY - box.top) / box.height, this.size[1]),
    ];
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.key in ARROWS) {
      const step = KEY_STEP * this.side * (event.shiftKey ? 5 : 1);
      const moved = this.#cursor.map((at, axis) => Math.min(Math.max(at + step * ARROWS[event.key][axis], 0), this.size[axis]));
      this.#setCursor([moved[0], moved[1]]);
      this.#move(KEYBOARD, this.#cursor);
    } else if (event.key !== "Enter" && event.key !== " ") return;
    else if (this.#press) this.#up(KEYBOARD, true);
    else this.#down(KEYBOARD, this.#cursor);
    event.preventDefault();
  }

  /** @param {Point} point */
  #setCursor(point) {
    this.#cursor = point;
    find("#cursor", SVGElement).replaceChildren(this.#dot(point, 2.4, "target"), this.#dot(point, 0.2, "target"));
  }

  /**
   * @param {number} pointer
   * @param {Point} start
   */
  #down(pointer, start) {
    this.#press = { pointer, start, tool: this.tool, pulling: false };
    this.area.classList.add("pressed");
  }

  /**
   * @param {number} pointer
   * @param {Point} point
   */
  #move(pointer, point) {
    const press = this.#press;
    if (press?.pointer !== pointer) return;
    if (!press.pulling) {
      if (pointer !== KEYBOARD && this.#screenDistance(press.start, point) < DRAG_THRESHOLD) return;
      press.pulling = true;
      press.tool.begin?.(press.start);
    }
    press.tool.pull?.(point);
  }

  /**
   * @param {number} pointer
   * @param {boolean} isMeant  false if the system took the pointer away
   */
  #up(pointer, isMeant) {
    const press = this.#press;
    if (press?.pointer !== pointer) return;
    this.#press = null;
    this.area.classList.remove("pressed");
    if (press.pulling) press.tool.end?.();
    else if (isMeant) press.tool.click?.(press.start);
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
    sessionStorage.setItem("pins", JSON.stringify({ place: this.#place, pins }));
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
