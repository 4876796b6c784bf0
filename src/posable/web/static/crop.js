/** @import { Send } from "./connection.js" */
/** @import { Box, Fit, Hello, Point } from "./protocol.js" */
/** @import { Stage } from "./stage.js" */
import { find, onClick, shape } from "./elements.js";

const CORNER_REACH = 0.15; // of the box's width
const LEAST_CORNER_REACH = 12; // in pixels of the screen

/** The crop tool, which moves and resizes the box of a photo that the model sees. The box keeps the model's aspect ratio. */
export class Crop {
  #stage;
  #aspect;
  /** @type {Box} The box as it was when the press began. */
  #before = [0, 0, 0, 0];
  /** @type {Box} */
  #box = [0, 0, 0, 0];
  /** @type {(point: Point) => Box} */
  #follow = () => this.#box;

  /**
   * @param {Stage} stage
   * @param {Send} send
   * @param {Hello} hello
   */
  constructor(stage, send, hello) {
    this.#stage = stage;
    this.#aspect = hello.model.size[0] / hello.model.size[1];
    const tune = find("#tune", HTMLInputElement);
    onClick("#refit", () => send({ type: "refit", crop: this.#box, tune: tune.checked }));
    onClick("#find_crop", () => send({ type: "refit", tune: tune.checked }));
  }

  /**
   * Chooses what this press does: pull a corner, draw a new box, or move the box.
   * @param {Point} start
   */
  begin([x, y]) {
    const [left, top, right, bottom] = this.#box;
    const reach = Math.max(CORNER_REACH * (right - left), LEAST_CORNER_REACH / this.#stage.screenScale);
    this.#before = this.#box;
    const [nearX, farX] = x < (left + right) / 2 ? [left, right] : [right, left];
    const [nearY, farY] = y < (top + bottom) / 2 ? [top, bottom] : [bottom, top];
    if (Math.hypot(x - nearX, y - nearY) < reach) this.#follow = (to) => this.#spanning([farX, farY], to);
    else if (x < left || x > right || y < top || y > bottom) this.#follow = (to) => this.#spanning([x, y], to);
    else this.#follow = ([toX, toY]) => [left + toX - x, top + toY - y, right + toX - x, bottom + toY - y];
  }

  /** @param {Point} point */
  pull(point) {
    this.#set(this.#follow(point));
  }

  abandon() {
    this.#set(this.#before);
  }

  /** @param {Fit | null} fit */
  show(fit) {
    this.#set(fit?.crop ?? [0, 0, 0, 0]);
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

  /** @param {Box} box */
  #set(box) {
    this.#box = box;
    const [x, y, right, bottom] = box;
    find("#frame", SVGElement).replaceChildren(shape("rect", { x, y, width: right - x, height: bottom - y }));
    const handles = [x, right].flatMap((across) => [y, bottom].map((down) => this.#stage.dot([across, down], 1.5, "held")));
    find("#handles", SVGElement).replaceChildren(...handles);
  }
}
