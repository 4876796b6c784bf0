/** @import { Message, Point } from "./connection.js" */
import { find } from "./elements.js";

// In pixels of the screen.
const DRAG_THRESHOLD = 4;
const PIN_REACH = 14;

/** The picture, and the dragging and pinning on it. */
export class Stage {
  #area = find("#stage", HTMLElement);
  #canvas = find("#picture", HTMLCanvasElement);
  /** @type {Point[]} */
  #pins = [];
  /** @type {{pointer: number, start: Point, dragging: boolean} | null} */
  #press = null;
  #send;

  /**
   * @param {number} resolution
   * @param {(message: Message) => void} send
   */
  constructor(resolution, send) {
    this.#send = send;
    this.#canvas.width = this.#canvas.height = resolution;
    this.#area.addEventListener("pointerdown", (event) => this.#down(event));
    this.#area.addEventListener("pointermove", (event) => this.#move(event));
    this.#area.addEventListener("pointerup", (event) => this.#up(event));
    this.#area.addEventListener("pointercancel", (event) => this.#up(event));
    find("#clear_pins", HTMLButtonElement).addEventListener("click", () => this.#setPins([]));
  }

  /**
   * @param {Blob} png
   * @param {Point | null} held  where the dragged point is in this picture
   */
  async show(png, held) {
    const bitmap = await createImageBitmap(png);
    this.#canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
    bitmap.close();
    if (held) this.#markEnd("held", held);
    find("#pull", SVGElement).setAttribute("visibility", held ? "visible" : "hidden");
  }

  /** @param {PointerEvent} event */
  #down(event) {
    if (this.#press || event.button !== 0) return;
    this.#area.setPointerCapture(event.pointerId);
    this.#press = { pointer: event.pointerId, start: this.#pointOf(event), dragging: false };
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const press = this.#press;
    if (press?.pointer !== event.pointerId) return;
    const target = this.#pointOf(event);
    if (!press.dragging) {
      if (this.#screenDistance(press.start, target) < DRAG_THRESHOLD) return;
      press.dragging = true;
      // Dragging a pin frees it.
      this.#setPins(this.#pinsAwayFrom(press.start));
      this.#send({ type: "grab", point: press.start, pins: this.#pins });
    }
    this.#markEnd("target", target);
    this.#send({ type: "move", target });
  }

  /** @param {PointerEvent} event */
  #up(event) {
    const press = this.#press;
    if (press?.pointer !== event.pointerId) return;
    this.#press = null;
    if (press.dragging) {
      this.#send({ type: "release" });
    } else if (event.type === "pointerup") {
      const others = this.#pinsAwayFrom(press.start);
      this.#setPins(others.length < this.#pins.length ? others : [...others, press.start]);
    }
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
    const dots = pins.map((pin) => {
      const dot = document.createElementNS("http://www.w3.org/2000/svg", "circle");
      dot.setAttribute("r", "1.2");
      this.#place(dot, "cx", "cy", pin);
      return dot;
    });
    find("#pins", SVGElement).replaceChildren(...dots);
    find("#clear_pins", HTMLButtonElement).disabled = pins.length === 0;
  }

  /**
   * @param {"held" | "target"} end
   * @param {Point} point
   */
  #markEnd(end, point) {
    const number = end === "held" ? 1 : 2;
    this.#place(find(`#pull .${end}`, SVGElement), "cx", "cy", point);
    this.#place(find("#pull line", SVGElement), `x${number}`, `y${number}`, point);
  }

  /**
   * @param {SVGElement} mark
   * @param {string} xName
   * @param {string} yName
   * @param {Point} point
   */
  #place(mark, xName, yName, [x, y]) {
    mark.setAttribute(xName, String((100 * x) / this.#canvas.width));
    mark.setAttribute(yName, String((100 * y) / this.#canvas.height));
  }

  /**
   * The nearest point of the picture.
   * @param {PointerEvent} event
   * @returns {Point}
   */
  #pointOf(event) {
    const box = this.#area.getBoundingClientRect();
    /** @param {number} share */
    const inPixels = (share) => Math.min(Math.max(share, 0), 1) * this.#canvas.width;
    return [inPixels((event.clientX - box.left) / box.width), inPixels((event.clientY - box.top) / box.height)];
  }

  /**
   * @param {Point} a
   * @param {Point} b
   */
  #screenDistance(a, b) {
    return (Math.hypot(a[0] - b[0], a[1] - b[1]) * this.#area.clientWidth) / this.#canvas.width;
  }
}
