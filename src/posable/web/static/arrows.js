/** @import { Point } from "./protocol.js" */
/** @import { Dragging } from "./dragging.js" */
/** @import { Stage } from "./stage.js" */
import { find, onClick } from "./elements.js";

/** The arrows tool: draw where several points should go, then move them all at once. */
export class Arrows {
  #stage;
  /** @type {Point[]} */
  #points = [];
  /** @type {Point[]} */
  #targets = [];
  #sent = false;

  /**
   * @param {Stage} stage
   * @param {Dragging} dragging
   */
  constructor(stage, dragging) {
    this.#stage = stage;
    onClick("#clear_arrows", () => this.clear());
    onClick("#move_all", () => {
      dragging.jump(this.#points, this.#targets);
      this.#sent = true;
    });
  }

  /** Clears the arrows once their drag has landed. A refused drag leaves them, so that they can be corrected. */
  landed() {
    if (this.#sent) this.clear();
  }

  clear() {
    this.#set([], []);
  }

  refused() {
    this.#sent = false;
  }

  /** @param {Point} point */
  click(point) {
    this.#stage.togglePin(point);
  }

  /** @param {Point} start */
  begin(start) {
    this.#stage.freePin(start);
    this.#set([...this.#points, start], [...this.#targets, start]);
  }

  /** @param {Point} target */
  pull(target) {
    this.#set(this.#points, [...this.#targets.slice(0, -1), target]);
  }

  /**
   * @param {Point[]} points
   * @param {Point[]} targets
   */
  #set(points, targets) {
    this.#points = points;
    this.#targets = targets;
    this.#sent = false;
    this.#stage.markPulls("#arrows", points, targets);
    for (const id of ["#move_all", "#clear_arrows"]) find(id, HTMLButtonElement).disabled = points.length === 0;
  }
}
