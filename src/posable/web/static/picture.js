/** @import { DragStatus, Point } from "./protocol.js" */
import { find } from "./elements.js";
import { Warp } from "./warp.js";

/**
 * Draws the server's pictures. While a point is dragged, it warps the last of them to the pointer until the next arrives.
 * Drags are told apart by their numbers, as the pictures of one may still arrive when the next has begun.
 */
export class Picture {
  canvas = find("#picture", HTMLCanvasElement);
  #context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d", { willReadFrequently: true }));
  /** @type {Map<number, Point | null>} Where each drag's pointer is or was let go. It is null if the drag was taken back. */
  #pointers = new Map();
  /** @type {{warp: Warp, first: ImageData, solved: ImageData, warped: ImageData} | null} The drag that is shown. */
  #held = null;
  #request = 0;

  /**
   * @param {Blob | undefined} file  given if the picture has changed; it is stretched, as a sketch is smaller
   * @param {DragStatus | null} drag
   * @param {Point} size  of the full picture or photo
   */
  async show(file, drag, size) {
    const bitmap = file && (await createImageBitmap(file));
    const { width, height } = this.canvas;
    const last = this.#held;
    if (bitmap) {
      // Or the last picture would show through the transparent parts of this one.
      this.#context.clearRect(0, 0, width, height);
      this.#context.drawImage(bitmap, 0, 0, width, height);
      bitmap.close();
    } else this.rest();
    this.#held = null;
    if (!drag?.motion) return;
    const warp = new Warp(drag.motion, drag.points[0], size);
    const solved = this.#context.getImageData(0, 0, width, height);
    const { first, warped } = last?.warp.number === warp.number ? last : { first: solved, warped: new ImageData(width, height) };
    this.#held = { warp, first, solved, warped };
    for (const number of this.#pointers.keys()) if (number < warp.number) this.#pointers.delete(number);
    this.#draw(); // at once, or the picture would flash back to where the pointer was
  }

  /**
   * @param {number} number  of the drag
   * @param {Point | null} pointer  null brings back the picture that the drag began on
   */
  follow(number, pointer) {
    this.#pointers.set(number, pointer);
    this.#request ||= requestAnimationFrame(() => this.#draw());
  }

  /** Shows the server's last picture as it is. */
  rest() {
    if (this.#held) this.#context.putImageData(this.#held.solved, 0, 0);
    this.#held = null;
  }

  /**
   * How far the warp has moved the dragged point from where the server's last picture shows it.
   * @returns {Point}
   */
  get move() {
    const pointer = this.#held && this.#pointers.get(this.#held.warp.number);
    return (pointer && this.#held?.warp.moveFor(pointer)) || [0, 0];
  }

  #draw() {
    cancelAnimationFrame(this.#request);
    this.#request = 0;
    if (!this.#held) return;
    const { warp, first, solved, warped } = this.#held;
    const { move } = this;
    let shown = this.#pointers.get(warp.number) === null ? first : solved;
    if (move[0] || move[1]) {
      const isEnlarged = this.canvas.clientWidth * devicePixelRatio > this.canvas.width;
      warp.draw(solved, (shown = warped), move, isEnlarged);
    }
    this.#context.putImageData(shown, 0, 0);
  }
}
