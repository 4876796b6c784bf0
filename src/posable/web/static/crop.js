/** @import { Send } from "./connection.js" */
/** @import { Box, Fit, Hello, Point } from "./protocol.js" */
/** @import { Stage } from "./stage.js" */
import { find, onClick, shape } from "./elements.js";

const CORNER_REACH = 0.15; // of the box's width
const LEAST_CORNER_REACH = 12; // in pixels of the screen
const KNOB_HEIGHT = 0.12; // of the box's height: how far below its top edge the handle that turns it lies

/**
 * Returns a point turned about a centre, by degrees anticlockwise.
 * @param {Point} point
 * @param {Point} centre
 * @param {number} degrees
 * @returns {Point}
 */
function turned([x, y], [centreX, centreY], degrees) {
  const moved = new DOMMatrix().rotate(-degrees).transformPoint({ x: x - centreX, y: y - centreY });
  return [centreX + moved.x, centreY + moved.y];
}

/**
 * @param {Box} box
 * @returns {Point}
 */
function centreOf([left, top, right, bottom]) {
  return [(left + right) / 2, (top + bottom) / 2];
}

/**
 * Returns a box moved as far as it is from one point to another.
 * @param {Box} box
 * @param {Point} from
 * @param {Point} to
 * @returns {Box}
 */
function shifted([left, top, right, bottom], [x, y], [toX, toY]) {
  return [left + toX - x, top + toY - y, right + toX - x, bottom + toY - y];
}

/**
 * @param {Box} box
 * @param {number} angle
 */
function outline(box, angle) {
  const [x, y, right, bottom] = box;
  return shape("rect", { x, y, width: right - x, height: bottom - y, transform: `rotate(${-angle} ${centreOf(box).join(" ")})` });
}

/** The crop tool, which moves, resizes and turns the box of a photo that the model sees. The box keeps the model's aspect ratio. */
export class Crop {
  #stage;
  #aspect;
  /** @type {[Box, number]} The box and its angle as they were when the press began. */
  #before = [[0, 0, 0, 0], 0];
  /** @type {Box} Before it is turned about its centre. */
  #box = [0, 0, 0, 0];
  #angle = 0;
  /** @type {(point: Point) => [Box, number]} */
  #follow = () => this.#before;

  /**
   * @param {Stage} stage
   * @param {Send} send
   * @param {Hello} hello
   */
  constructor(stage, send, hello) {
    this.#stage = stage;
    this.#aspect = hello.model.size[0] / hello.model.size[1];
    const tune = find("#tune", HTMLInputElement);
    onClick("#refit", () => send({ type: "refit", crop: this.#box, angle: this.#angle, tune: tune.checked }));
    onClick("#find_crop", () => send({ type: "refit", tune: tune.checked }));
  }

  /**
   * Chooses what this press does: turn the box, pull a corner, draw a new box, or move the box.
   * @param {Point} start
   */
  begin(start) {
    const [box, angle] = (this.#before = [this.#box, this.#angle]);
    const [left, top, right, bottom] = box;
    const centre = centreOf(box);
    const [x, y] = turned(start, centre, -angle);
    const reach = Math.max(CORNER_REACH * (right - left), LEAST_CORNER_REACH / this.#stage.screenScale);
    const [nearX, farX] = x < centre[0] ? [left, right] : [right, left];
    const [nearY, farY] = y < centre[1] ? [top, bottom] : [bottom, top];
    const [knobX, knobY] = this.#knob;
    if (Math.hypot(x - knobX, y - knobY) < reach / 2) {
      this.#follow = ([toX, toY]) => [box, Math.round((Math.atan2(centre[0] - toX, centre[1] - toY) * 180) / Math.PI)];
    } else if (Math.hypot(x - nearX, y - nearY) < reach) {
      this.#follow = (to) => {
        const pulled = this.#spanning([farX, farY], turned(to, centre, -angle));
        return [shifted(pulled, centreOf(pulled), turned(centreOf(pulled), centre, angle)), angle];
      };
    } else if (x < left || x > right || y < top || y > bottom) this.#follow = (to) => [this.#spanning(start, to), 0];
    else this.#follow = (to) => [shifted(box, start, to), angle];
  }

  /** @param {Point} point */
  pull(point) {
    this.#set(...this.#follow(point));
  }

  abandon() {
    this.#set(...this.#before);
  }

  /** @param {Fit | null} fit */
  show(fit) {
    this.#set(fit?.crop ?? [0, 0, 0, 0], fit?.angle ?? 0);
    find("#other_frames", SVGElement).replaceChildren(...(fit?.others ?? []).map(([box, angle]) => outline(box, angle)));
  }

  /** @returns {Point} The handle that turns the box, before it is turned. */
  get #knob() {
    const [, top, , bottom] = this.#box;
    return [centreOf(this.#box)[0], top + KNOB_HEIGHT * (bottom - top)];
  }

  /**
   * Returns the smallest box of the model's aspect ratio that has this corner and reaches the pointer.
   * @param {Point} corner
   * @param {Point} pointer
   * @returns {Box}
   */
  #spanning([x, y], [toX, toY]) {
    const width = Math.max(Math.abs(toX - x), Math.abs(toY - y) * this.#aspect);
    const left = toX < x ? x - width : x;
    const top = toY < y ? y - width / this.#aspect : y;
    return [left, top, left + width, top + width / this.#aspect];
  }

  /**
   * @param {Box} box
   * @param {number} angle
   */
  #set(box, angle) {
    this.#box = box;
    this.#angle = angle;
    const [left, top, right, bottom] = box;
    /** @type {Point[]} */
    const handles = [[left, top], [left, bottom], [right, top], [right, bottom], this.#knob];
    find("#frame", SVGElement).replaceChildren(outline(box, angle));
    find("#handles", SVGElement).replaceChildren(...handles.map((point) => this.#stage.dot(turned(point, centreOf(box), angle), 1.5, "held")));
  }
}
