/** @import { Fit, Hello, Point, Send } from "./connection.js" */
import { find, onClick, shape } from "./elements.js";

const CORNER_REACH = 0.15; // of the box's width

/** The crop tool: the box of a photo that the model sees. It keeps the shape of the model's pictures. */
export class Crop {
  #aspect;
  #box = [0, 0, 0, 0];
  /** @type {(point: Point) => number[]} */
  #follow = () => this.#box;

  /**
   * @param {Send} send
   * @param {Hello} hello
   */
  constructor(send, hello) {
    this.#aspect = hello.size[0] / hello.size[1];
    const tune = find("#tune", HTMLInputElement);
    onClick("#refit", () => send({ type: "photo", use: "crop", crop: this.#box, tune: tune.checked }));
    onClick("#find_crop", () => send({ type: "photo", use: "crop", tune: tune.checked }));
  }

  /** @param {Point} start */
  begin([x, y]) {
    const [left, top, right, bottom] = this.#box;
    const [nearX, farX] = x < (left + right) / 2 ? [left, right] : [right, left];
    const [nearY, farY] = y < (top + bottom) / 2 ? [top, bottom] : [bottom, top];
    if (Math.hypot(x - nearX, y - nearY) < CORNER_REACH * (right - left)) this.#follow = (to) => this.#spanning([farX, farY], to);
    else if (x < left || x > right || y < top || y > bottom) this.#follow = (to) => this.#spanning([x, y], to);
    else this.#follow = ([toX, toY]) => [left + toX - x, top + toY - y, right + toX - x, bottom + toY - y];
  }

  /** @param {Point} point */
  pull(point) {
    this.#set(this.#follow(point));
  }

  /** @param {Fit | null} fit */
  show(fit) {
    this.#set(fit?.crop ?? [0, 0, 0, 0]);
  }

  /**
   * @param {Point} corner
   * @param {Point} pointer
   */
  #spanning([x, y], [toX, toY]) {
    const width = Math.max(Math.abs(toX - x), Math.abs(toY - y) * this.#aspect);
    const [left, top] = [toX < x ? x - width : x, toY < y ? y - width / this.#aspect : y];
    return [left, top, left + width, top + width / this.#aspect];
  }

  /** @param {number[]} box */
  #set(box) {
    const [x, y, right, bottom] = (this.#box = box);
    find("#frame", SVGElement).replaceChildren(shape("rect", { x, y, width: right - x, height: bottom - y }));
  }
}
