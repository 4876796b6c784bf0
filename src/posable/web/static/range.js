/** @import { Send } from "./connection.js" */
/** @import { Command } from "./protocol.js" */

const SLIDE_THRESHOLD = 8; // in pixels of the screen
const THUMB_WIDTH = 16;

let seriesCount = 0;

/** A slider whose ends give way to a value that lies beyond them, as one that a seed or a drag has left may. */
export class Range {
  #input;
  #ends;
  #showFigure;
  #value = NaN;
  #isHeld = false;

  /**
   * @param {HTMLInputElement} input
   * @param {[number, number]} ends
   * @param {Send} send
   * @param {(value: number) => Command} commandFor
   * @param {(value: number) => void} showFigure
   */
  constructor(input, ends, send, commandFor, showFigure) {
    this.#input = input;
    this.#ends = ends;
    this.#showFigure = showFigure;
    watchRange(input, send, () => {
      showFigure((this.#value = input.valueAsNumber));
      send(commandFor(this.#value));
    });
    input.addEventListener("pointerdown", () => (this.#isHeld = true));
    for (const type of ["pointerup", "pointercancel", "blur"]) {
      input.addEventListener(type, () => {
        this.#isHeld = false;
        this.#place();
      });
    }
  }

  /** @param {number} value */
  show(value) {
    if (value === this.#value) return;
    this.#showFigure((this.#value = value));
    if (!this.#isHeld) this.#place(); // the thumb and its scale must not move under the pointer
  }

  #place() {
    const step = Number(this.#input.step);
    const [least, greatest] = this.#ends.map((end) => Math.trunc(end / step));
    const steps = Math.round(this.#value / step);
    this.#input.min = (Math.min(least, steps) * step).toFixed(2);
    this.#input.max = (Math.max(greatest, steps) * step).toFixed(2);
    this.#input.valueAsNumber = this.#value;
  }
}

/**
 * Turns the movements of a slider or a number field into steps of the history.
 * Key presses in a row make one step, and a finger that scrolls over the control leaves it alone.
 * @param {HTMLInputElement} input
 * @param {Send} send
 * @param {() => void} onMove  sends the new value
 */
export function watchRange(input, send, onMove) {
  /** @type {{x: number, y: number, value: string} | null} A finger that has not begun to slide. */
  let finger = null;
  /** @type {number | null} */
  let series = null;
  let hasMoved = false;
  const release = () => {
    if (hasMoved) send({ type: "release", series });
    hasMoved = false;
  };
  input.addEventListener("pointerdown", ({ pointerType, clientX: x, clientY: y }) => {
    series = null;
    finger = pointerType === "touch" ? { x, y, value: input.value } : null;
  });
  input.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
    if (finger && Math.abs(x - finger.x) > Math.max(SLIDE_THRESHOLD, Math.abs(y - finger.y))) finger = null;
  });
  // Only now is a touch known to be a tap, and Safari never moves a slider for one.
  input.addEventListener("pointerup", ({ clientX, clientY }) => {
    if (!finger || input.type !== "range" || Math.abs(clientY - finger.y) > SLIDE_THRESHOLD) return;
    const { left, width } = input.getBoundingClientRect();
    const perPixel = (Number(input.max) - Number(input.min)) / (width - THUMB_WIDTH);
    const tapped = Number(input.min) + (clientX - left - THUMB_WIDTH / 2) * perPixel;
    if (Math.abs(tapped - input.valueAsNumber) <= (THUMB_WIDTH / 2) * perPixel) return;
    input.valueAsNumber = tapped;
    hasMoved = true;
    onMove();
  });
  for (const type of ["pointerup", "pointercancel"]) {
    input.addEventListener(type, () => {
      finger = null;
      release(); // a slider that is brought back to where it began reports no change
    });
  }
  input.addEventListener("keydown", () => (series ??= ++seriesCount));
  input.addEventListener("blur", () => (series = null));
  input.addEventListener("input", () => {
    if (finger) input.value = finger.value;
    else {
      hasMoved = true;
      onMove();
    }
  });
  input.addEventListener("change", release);
}
