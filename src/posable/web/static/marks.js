/** @import { Send } from "./connection.js" */
/** @import { Grab, Point, State } from "./protocol.js" */
/** @import { Stage } from "./stage.js" */
import { find, onClick } from "./elements.js";

const REACH = 14; // in pixels of the screen

/** The pins and the arrows. They are drawn at once, and the server keeps them with the work so that Undo covers them. */
export class Marks {
  /** @type {State["pins"]} */
  pins = [];
  /** @type {State["arrows"]} */
  arrows = [];
  #stage;
  #send;

  /**
   * @param {Stage} stage
   * @param {Send} send
   */
  constructor(stage, send) {
    this.#stage = stage;
    this.#send = send;
    onClick("#clear_pins", () => this.#change([], this.arrows));
    onClick("#clear_arrows", () => this.#change(this.pins, []));
  }

  /** @param {Pick<State, "pins" | "arrows">} marks */
  show({ pins, arrows }) {
    if (pins === this.pins && arrows === this.arrows) return;
    this.pins = pins;
    this.arrows = arrows;
    find("#pins", SVGElement).replaceChildren(...pins.map((pin) => this.#stage.dot(pin, 1.2, "pin")));
    this.#stage.markPulls("#arrows", arrows);
    find("#clear_pins", HTMLButtonElement).disabled = pins.length === 0;
    for (const id of ["#move_all", "#clear_arrows"]) find(id, HTMLButtonElement).disabled = arrows.length === 0;
  }

  /**
   * Returns the chosen drag method, and every pin but those that lie on the points to be dragged, which move along.
   * @param {Point[]} points
   * @returns {Pick<Grab, "pins" | "method">}
   */
  holding(points) {
    const pins = this.pins.filter((pin) => !points.some((point) => this.#isNear(pin, point)));
    return { pins, method: /** @type {Grab["method"]} */ (find("#method", HTMLSelectElement).value) };
  }

  /** @param {Point} point */
  togglePin(point) {
    const others = this.pins.filter((pin) => !this.#isNear(pin, point));
    this.#change(others.length < this.pins.length ? others : [...this.pins, point], this.arrows);
  }

  /** @param {[Point, Point]} arrow  it replaces any pin at its tail */
  addArrow(arrow) {
    const pins = this.pins.filter((pin) => !this.#isNear(pin, arrow[0]));
    this.#change(pins, [...this.arrows, arrow]);
  }

  /**
   * Removes the latest arrow that passes through a point.
   * @param {Point} point
   * @returns {boolean} whether there was one
   */
  removeArrow(point) {
    const arrow = this.arrows.filter((each) => this.#isNear(nearestOn(each, point), point)).at(-1);
    if (arrow) this.#change(this.pins, this.arrows.filter((each) => each !== arrow));
    return arrow !== undefined;
  }

  /**
   * @param {State["pins"]} pins
   * @param {State["arrows"]} arrows
   */
  #change(pins, arrows) {
    this.show({ pins, arrows });
    this.#send({ type: "set_marks", pins, arrows });
  }

  /**
   * @param {Point} a
   * @param {Point} b
   */
  #isNear(a, b) {
    // On a small model, one pixel of the picture can be wider than the reach.
    return Math.hypot(a[0] - b[0], a[1] - b[1]) <= Math.max(REACH / this.#stage.screenScale, 0.5);
  }
}

/**
 * Returns the point of a line that is nearest to another point.
 * @param {[Point, Point]} line
 * @param {Point} point
 * @returns {Point}
 */
function nearestOn([[x1, y1], [x2, y2]], [x, y]) {
  const along = ((x - x1) * (x2 - x1) + (y - y1) * (y2 - y1)) / ((x2 - x1) ** 2 + (y2 - y1) ** 2 || 1);
  const fraction = Math.min(Math.max(along, 0), 1);
  return [x1 + fraction * (x2 - x1), y1 + fraction * (y2 - y1)];
}
