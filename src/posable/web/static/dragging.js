/** @import { Send } from "./connection.js" */
/** @import { DragStatus, Grab, Hello, Point } from "./protocol.js" */
/** @import { Marks } from "./marks.js" */
/** @import { Stage } from "./stage.js" */
import { find, onClick } from "./elements.js";
import { wheelPixels } from "./view.js";

const BUTTON_ZOOM = 1.1;
const WHEEL_ZOOM_PER_PIXEL = 0.0008;
const WHEEL_REST_MS = 300;
const KEYS = new Map([
  ["i", 1],
  ["o", -1],
]);

/** The drag tool, which makes one point follow the pointer, and zooms by keys, buttons and Shift with the wheel. */
export class Dragging {
  #stage;
  #marks;
  #send;
  #hello;
  /** @type {{start: Point, target: Point} | null} */
  #pull = null;
  /** @type {{point: Point, zoom: number, rest: number} | null} */
  #wheel = null;
  /** @type {Point[]} */
  #targets = [];
  /** @type {Point[]} Where the server's last picture shows the dragged points. */
  #points = [];
  #pulls = 0; // how many have begun, which is the number of the latest
  #depth = 0; // 1 while dragging nearer, -1 while dragging away

  /**
   * @param {Stage} stage
   * @param {Marks} marks
   * @param {Send} send
   * @param {Hello} hello
   */
  constructor(stage, marks, send, hello) {
    this.#stage = stage;
    this.#marks = marks;
    this.#send = send;
    this.#hello = hello;
    stage.area.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    onClick("#zoom_in", () => this.#zoom(BUTTON_ZOOM));
    onClick("#zoom_out", () => this.#zoom(1 / BUTTON_ZOOM));
    for (const [key, depth] of KEYS) {
      onClick(`#key_${key}`, () => this.#setDepth(this.#depth === depth ? 0 : depth));
    }
    for (const type of /** @type {const} */ (["keydown", "keyup"])) {
      document.addEventListener(type, (event) => {
        const depth = KEYS.get(event.key.toLowerCase());
        if (depth && type === "keyup") this.#setDepth(0);
        else if (depth && !event.ctrlKey && !event.metaKey && !event.repeat) this.#setDepth(depth);
      });
    }
    // A key that is let go in another window never comes up here.
    window.addEventListener("blur", () => this.#setDepth(0));
  }

  /** @param {Point} point */
  click(point) {
    this.#marks.togglePin(point);
  }

  /** @param {Point} start */
  begin(start) {
    this.#grab([start], "Drag", ++this.#pulls);
    this.#points = [start];
    this.#pull = { start, target: start };
  }

  /** @param {Point} target */
  pull(target) {
    if (!this.#pull) return;
    const { start } = Object.assign(this.#pull, { target });
    const length = Math.hypot(target[0] - start[0], target[1] - start[1]) / this.#stage.side;
    this.#aim([target], Math.exp(this.#depth * this.#hello.key_zoom_rate * length));
    this.#stage.picture.follow(this.#pulls, target);
    this.#stage.view.pictured(true, false);
    this.#mark();
  }

  /** Shows the picture that the held drag began on, without waiting for the server. */
  takeBack() {
    if (!this.#pull) return;
    this.#stage.picture.follow(this.#pulls, null);
    this.#stage.view.pictured(true, false);
    this.#targets = [];
  }

  end() {
    this.#pull = null;
    this.#send({ type: "release" });
  }

  /** Forgets the drag in progress without releasing it. */
  abandon() {
    clearTimeout(this.#wheel?.rest);
    this.#wheel = null;
    this.#pull = null;
    this.show(null);
  }

  /**
   * Makes a whole drag at once, from the grab to the release.
   * @param {[Point, Point][]} arrows
   */
  jump(arrows) {
    this.#grab(arrows.map(([tail]) => tail), "Arrows");
    this.#aim(arrows.map(([, head]) => head), 1);
    this.#send({ type: "release" });
  }

  /**
   * Draws a line from where each dragged point is now to its target.
   * @param {DragStatus | null} drag
   */
  show(drag) {
    if (drag?.ended) this.#targets = this.#pull || this.#wheel ? this.#targets : [];
    const isEarlier = this.#pull && drag && drag.motion?.number !== this.#pulls;
    if (!isEarlier) this.#points = drag && !drag.ended ? drag.points : [];
    this.#mark();
  }

  #mark() {
    const [right, down] = this.#stage.picture.move;
    const points = this.#points.slice(0, this.#targets.length);
    this.#stage.markPulls("#pull", points.map(([x, y], index) => [[x + right, y + down], this.#targets[index]]));
  }

  /**
   * @param {Point[]} points
   * @param {Grab["action"]} action
   * @param {number} [number]  asks for the predicted motion
   */
  #grab(points, action, number) {
    this.#restWheel();
    this.#send({ type: "grab", points, action, number, ...this.#marks.holding(points) });
  }

  /**
   * @param {Point[]} targets
   * @param {number} zoom
   */
  #aim(targets, zoom) {
    this.#targets = targets;
    this.#send({ type: "move", targets, zoom: this.#bounded(zoom) });
  }

  /** @param {number} zoom */
  #bounded(zoom) {
    return Math.min(Math.max(zoom, 1 / this.#hello.max_zoom), this.#hello.max_zoom);
  }

  /** @param {number} depth */
  #setDepth(depth) {
    this.#depth = depth;
    for (const [key, its] of KEYS) find(`#key_${key}`, HTMLButtonElement).ariaPressed = String(its === depth);
    if (this.#pull) this.pull(this.#pull.target);
  }

  /** @param {number} factor */
  #zoom(factor) {
    this.#restWheel();
    this.#targets = [];
    this.#send({ type: "zoom", factor, ...this.#marks.holding([]) });
  }

  /**
   * Zooms at the pointer while Shift is held. Turns of the wheel that follow one another closely are one drag.
   * @param {WheelEvent} event
   */
  #turnWheel(event) {
    if (!event.shiftKey || this.#stage.tool !== this) return;
    event.preventDefault();
    if (this.#stage.isPressed || !wheelPixels(event)) return;
    if (!this.#wheel) {
      const point = this.#stage.pointOf(event);
      this.#grab([point], "Zoom");
      this.#wheel = { point, zoom: 1, rest: 0 };
    }
    const wheel = this.#wheel;
    wheel.zoom = this.#bounded(wheel.zoom * Math.exp(-wheelPixels(event) * WHEEL_ZOOM_PER_PIXEL));
    this.#aim([wheel.point], wheel.zoom);
    clearTimeout(wheel.rest);
    wheel.rest = setTimeout(() => this.#restWheel(), WHEEL_REST_MS);
  }

  /** Releases the wheel's drag, if there is one. */
  #restWheel() {
    if (!this.#wheel) return;
    clearTimeout(this.#wheel.rest);
    this.#wheel = null;
    this.#send({ type: "release" });
  }
}
