/** @import { Send } from "./connection.js" */
/** @import { Box, Point } from "./protocol.js" */
/** @import { Marks } from "./marks.js" */
import { find, shape } from "./elements.js";

/** The region tool: draw a box, then move, scale and turn it by the amounts in the form. */
export class Region {
  /** @type {Point} */
  #corner = [0, 0];
  /** @type {Box | null} */
  #box = null;

  /**
   * @param {Marks} marks
   * @param {Send} send
   */
  constructor(marks, send) {
    /** @param {string} name */
    const amount = (name) => find(`#region_${name}`, HTMLInputElement).valueAsNumber;
    find("#region_options", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.#box) return;
      send({
        type: "transform",
        box: this.#box,
        move: [amount("x"), amount("y")],
        scale: amount("scale"),
        angle: amount("angle"),
        only: find("#region_only", HTMLInputElement).checked,
        ...marks.holding([]),
      });
    });
  }

  /** Removes the box. */
  click() {
    this.#set(null);
  }

  abandon() {
    this.#set(null);
  }

  /** @param {Point} start */
  begin(start) {
    this.#corner = start;
  }

  /** @param {Point} point */
  pull([x, y]) {
    const [x0, y0] = this.#corner;
    this.#set([Math.min(x, x0), Math.min(y, y0), Math.max(x, x0), Math.max(y, y0)]);
  }

  /** @param {Box | null} box */
  #set(box) {
    this.#box = box;
    const outline = box ? [shape("rect", { x: box[0], y: box[1], width: box[2] - box[0], height: box[3] - box[1] })] : [];
    find("#box", SVGElement).replaceChildren(...outline);
    find("#region_apply", HTMLButtonElement).disabled = !box;
  }
}
