/** @import { Point } from "./protocol.js" */
/** @import { Dragging } from "./dragging.js" */
/** @import { Marks } from "./marks.js" */
/** @import { Stage } from "./stage.js" */
import { onClick } from "./elements.js";

/** The arrows tool: draw where several points should go, then move them all at once. */
export class Arrows {
  #stage;
  #marks;
  /** @type {[Point, Point] | null} The arrow that is being drawn. */
  #arrow = null;
  #isMoving = false;

  /**
   * @param {Stage} stage
   * @param {Marks} marks
   * @param {Dragging} dragging
   */
  constructor(stage, marks, dragging) {
    this.#stage = stage;
    this.#marks = marks;
    onClick("#move_all", () => {
      if (!this.#isMoving) dragging.jump(marks.arrows);
      this.#isMoving = true;
    });
  }

  /** Notes that the server is idle, so that arrows which are left can be moved again. */
  settled() {
    this.#isMoving = false;
  }

  /** @param {Point} point */
  click(point) {
    if (!this.#marks.removeArrow(point)) this.#marks.togglePin(point);
  }

  /** @param {Point} start */
  begin(start) {
    this.#draw([start, start]);
  }

  /** @param {Point} target */
  pull(target) {
    if (this.#arrow) this.#draw([this.#arrow[0], target]);
  }

  end() {
    if (this.#arrow) this.#marks.addArrow(this.#arrow);
    this.#draw(null);
  }

  abandon() {
    this.#draw(null);
  }

  /** @param {[Point, Point] | null} arrow */
  #draw(arrow) {
    this.#arrow = arrow;
    this.#stage.markPulls("#new_arrow", arrow ? [arrow] : []);
  }
}
