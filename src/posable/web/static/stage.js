/** @import { Box, Layout, Point } from "./protocol.js" */
import { find, shape } from "./elements.js";
import { Picture } from "./picture.js";
import { View } from "./view.js";

/**
 * A tool's handlers for one press of the pointer. Points are in pixels of the picture, and never outside it.
 * @typedef {object} Tool
 * @property {(point: Point) => void} [click]  pressed and let go in one place
 * @property {(start: Point) => void} [begin]
 * @property {(point: Point) => void} [pull]
 * @property {() => void} [end]
 * @property {() => void} [abandon]  called instead of `end` if the press is cancelled or the connection is lost
 */

// In pixels of the screen.
const DRAG_THRESHOLD = 4;
const TOUCH_DRAG_THRESHOLD = 12; // a finger slips as it taps

const KEYBOARD = -1; // as a pointer's id
const KEY_STEP = 0.01; // of what is in sight
/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Holds the picture, and passes the mouse, touch and keyboard pointer on to the chosen tool. */
export class Stage {
  area = find("#stage", HTMLElement);
  /** @type {Tool} */
  tool = {};
  /** @type {Point} */
  size = [1, 1];
  side = 1;
  picture = new Picture();
  view = new View(this.area, () => this.#scaleMarks());
  /** Called when the user presses Escape or puts a second finger down. */
  onCancel = () => {};
  /** @type {Point} */
  #cursor = [0, 0];
  #canvas = this.picture.canvas;
  /** @type {{pointer: number, start: Point, threshold: number, tool: Tool, pulling: boolean} | null} */
  #press = null;

  constructor() {
    this.area.addEventListener("pointerdown", (event) => {
      if (!event.isPrimary) return this.onCancel();
      if (this.#press || event.button !== 0) return;
      this.area.setPointerCapture(event.pointerId);
      this.#down(event.pointerId, this.pointOf(event), event.pointerType === "touch" ? TOUCH_DRAG_THRESHOLD : DRAG_THRESHOLD);
    });
    this.area.addEventListener("pointermove", (event) => this.#move(event.pointerId, this.pointOf(event)));
    this.area.addEventListener("pointerup", (event) => this.#up(event.pointerId, true));
    this.area.addEventListener("pointercancel", (event) => this.#up(event.pointerId, false));
    this.area.addEventListener("keydown", (event) => this.#key(event));
    this.area.addEventListener("blur", () => this.#up(KEYBOARD, false));
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.onCancel());
  }

  /**
   * Sizes the canvas for another picture or photo, which clears it.
   * @param {Layout} layout
   */
  arrange(layout) {
    const { size, shown } = layout;
    this.picture.rest();
    this.size = size;
    this.side = Math.max(...size);
    [this.#canvas.width, this.#canvas.height] = shown;
    find("#pair", HTMLElement).style.setProperty("--aspect", String(size[0] / size[1]));
    find("#marks", SVGElement).setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    this.view.arrange(layout);
  }

  /** @param {Box} box  the part of the picture that the model draws, in whose middle the keyboard's pointer starts */
  centreOn([left, top, right, bottom]) {
    this.#setCursor([(left + right) / 2, (top + bottom) / 2]);
  }

  /** The pixels of the screen in one pixel of the picture. */
  get screenScale() {
    return (this.area.clientWidth * this.view.zoom) / this.size[0];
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
    if (press?.pulling) press.tool.abandon?.();
    return press?.pulling ?? false;
  }

  /**
   * Draws a line from each point to its target.
   * @param {string} group  the selector of the marks to replace
   * @param {[Point, Point][]} pulls
   */
  markPulls(group, pulls) {
    const marks = pulls.flatMap(([[x1, y1], [x2, y2]]) => [
      shape("line", { x1, y1, x2, y2 }),
      this.dot([x2, y2], 1.8, "target"),
      this.dot([x1, y1], 0.9, "held"),
    ]);
    find(group, SVGElement).replaceChildren(...marks);
  }

  /**
   * Creates a circle that keeps its size on the screen when the view is magnified.
   * @param {Point} point
   * @param {number} radius  in hundredths of the stage
   * @param {string} role
   */
  dot([cx, cy], radius, role) {
    return shape("circle", { cx, cy, r: radius * this.#unit, "data-radius": radius, class: role });
  }

  /**
   * Returns the point of the picture that is nearest to the pointer.
   * @param {MouseEvent} event
   * @returns {Point}
   */
  pointOf(event) {
    const box = this.#canvas.getBoundingClientRect();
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
      const step = (KEY_STEP * this.side * (event.shiftKey ? 5 : 1)) / this.view.zoom;
      const moved = this.#cursor.map((at, axis) => Math.min(Math.max(at + step * ARROWS[event.key][axis], 0), this.size[axis]));
      this.#setCursor([moved[0], moved[1]]);
      this.view.reveal([moved[0] / this.size[0], moved[1] / this.size[1]]);
      this.#move(KEYBOARD, this.#cursor);
    } else if (event.key !== "Enter" && event.key !== " ") return;
    else if (this.#press) this.#up(KEYBOARD, true);
    else this.#down(KEYBOARD, this.#cursor, 0);
    event.preventDefault();
  }

  /** @param {Point} point */
  #setCursor(point) {
    this.#cursor = point;
    find("#cursor", SVGElement).replaceChildren(this.dot(point, 2.4, "rim"), this.dot(point, 2.4, "target"), this.dot(point, 0.6, "held"));
  }

  /**
   * @param {number} pointer
   * @param {Point} start
   * @param {number} threshold  how far the pointer must move on the screen before the press is a pull
   */
  #down(pointer, start, threshold) {
    this.#press = { pointer, start, threshold, tool: this.tool, pulling: false };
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
      if (Math.hypot(point[0] - press.start[0], point[1] - press.start[1]) * this.screenScale < press.threshold) return;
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

  /** A hundredth of the stage, in pixels of the picture. */
  get #unit() {
    return this.side / 100 / this.view.zoom;
  }

  #scaleMarks() {
    const marks = find("#marks", SVGElement);
    marks.style.setProperty("--unit", `${this.#unit}px`);
    for (const dot of marks.querySelectorAll("circle")) dot.setAttribute("r", String(Number(dot.dataset.radius) * this.#unit));
  }
}
