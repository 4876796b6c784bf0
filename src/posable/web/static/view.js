/** @import { Box, Layout, Point } from "./protocol.js" */
import { create, find, onClick } from "./elements.js";
import { addressOf } from "./place.js";

const STEP = 1.5;
const MOST_ZOOM = 32;
const WHEEL_ZOOM_PER_PIXEL = 0.002;
const WHEEL_PIXELS_PER_LINE = 33;
const AROUND_SUBJECT = 1.4;
const REST_MS = 120;
const MIDDLE_BUTTON = 1;
const MIDDLE_BUTTON_BIT = 4;

/**
 * Returns how far a wheel was turned towards the user, in pixels.
 * @param {WheelEvent} event
 */
export function wheelPixels(event) {
  const turn = event.deltaY || event.deltaX; // some systems turn the wheel sideways while Shift is held
  return turn * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_PIXELS_PER_LINE);
}

/** Magnifies and pans the picture, and the photo beside it, without editing. Places are fractions of the picture's sides. */
export class View {
  zoom = 1;
  /** @type {Point} The top left corner of what is in sight. */
  #corner = [0, 0];
  /** @type {Layout | undefined} */
  #layout;
  /** @type {Box | null} */
  #subject = null;
  /** @type {Map<number, Point>} Where each pointer that may pan or pinch is, as fractions of the stage. */
  #pointers = new Map();
  #isStill = false;
  #rest = 0;
  #version = 0;
  #area;
  #onZoom;

  /**
   * @param {HTMLElement} area
   * @param {() => void} onZoom
   */
  constructor(area, onZoom) {
    this.#area = area;
    this.#onZoom = onZoom;
    area.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    area.addEventListener("pointerdown", (event) => {
      if (event.pointerType !== "touch" && !this.#pans(event)) return;
      if (event.button === MIDDLE_BUTTON) event.preventDefault();
      area.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#onStage(event));
    });
    area.addEventListener("pointermove", (event) => this.#follow(event));
    for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
      area.addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
    }
    area.addEventListener("keydown", (event) => {
      const factor = { "+": STEP, "=": STEP, "-": 1 / STEP, 0: 1 / MOST_ZOOM }[event.key];
      if (factor && !event.ctrlKey && !event.metaKey) this.#magnify(factor);
    });
    onClick("#magnify", () => this.#magnify(STEP));
    onClick("#reduce", () => this.#magnify(1 / STEP));
    onClick("#view_whole", () => this.#set(1, [0, 0]));
    onClick("#view_subject", () => this.#showSubject());
  }

  /** @param {Layout} layout  of another picture or photo, which is shown whole */
  arrange(layout) {
    this.#layout = layout;
    this.#set(1, [0, 0]);
  }

  /** @param {Box | null} crop  the part of a photo that the model sees, in pixels */
  setSubject(crop) {
    this.#subject = crop;
    find("#view_subject", HTMLElement).hidden = !crop;
  }

  /**
   * Notes a frame. The sharp part of a magnified photo is dropped when the picture changes, and fetched once it rests.
   * @param {boolean} hasChanged
   * @param {boolean} isStill
   */
  pictured(hasChanged, isStill) {
    if (hasChanged) this.#area.querySelector(".detail")?.remove();
    if (!hasChanged && isStill === this.#isStill) return;
    this.#isStill = isStill;
    this.#sharpenSoon();
  }

  /**
   * Pans as little as brings a place into sight.
   * @param {Point} place
   */
  reveal(place) {
    const [left, top] = this.#corner.map((at, axis) => Math.min(Math.max(at, place[axis] - 0.95 / this.zoom), place[axis] - 0.05 / this.zoom));
    if (left !== this.#corner[0] || top !== this.#corner[1]) this.#set(this.zoom, [left, top]);
  }

  /** @param {PointerEvent} event */
  #pans(event) {
    return this.#area.dataset.tool === "view" || (event.buttons & MIDDLE_BUTTON_BIT) > 0;
  }

  /**
   * @param {MouseEvent} event
   * @returns {Point}
   */
  #onStage(event) {
    const box = this.#area.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  }

  /** @param {WheelEvent} event */
  #turnWheel(event) {
    const canScroll = [document.documentElement, find(".work", HTMLElement)].some((each) => each.scrollHeight > each.clientHeight + 1);
    const isForView = event.ctrlKey || event.metaKey || !canScroll || this.#area.dataset.tool === "view";
    if (event.shiftKey || !isForView) return;
    event.preventDefault();
    this.#magnify(Math.exp(-wheelPixels(event) * WHEEL_ZOOM_PER_PIXEL), this.#onStage(event));
  }

  /** @param {PointerEvent} event */
  #follow(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from) return;
    const to = this.#onStage(event);
    this.#pointers.set(event.pointerId, to);
    const other = [...this.#pointers.values()].find((each) => each !== to);
    if (other) {
      const { clientWidth, clientHeight } = this.#area;
      /** @type {(finger: Point) => number} */
      const gap = ([x, y]) => Math.max(1, Math.hypot((x - other[0]) * clientWidth, (y - other[1]) * clientHeight));
      /** @type {(finger: Point) => Point} */
      const between = ([x, y]) => [(x + other[0]) / 2, (y + other[1]) / 2];
      this.#magnify(gap(to) / gap(from), between(from), between(to));
    } else if (this.#pans(event)) this.#magnify(1, from, to);
  }

  /**
   * Magnifies, so that what was at one place on the stage ends up at another.
   * @param {number} factor
   * @param {Point} from
   * @param {Point} to
   */
  #magnify(factor, from = [0.5, 0.5], to = from) {
    const zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
    const [left, top] = this.#corner.map((at, axis) => at + from[axis] / this.zoom - to[axis] / zoom);
    this.#set(zoom, [left, top]);
  }

  #showSubject() {
    if (!this.#subject || !this.#layout) return;
    const { size } = this.#layout;
    const [left, top, right, bottom] = this.#subject.map((edge, index) => edge / size[index % 2]);
    const zoom = Math.min(Math.max(1 / (AROUND_SUBJECT * Math.max(right - left, bottom - top)), 1), MOST_ZOOM);
    this.#set(zoom, [(left + right - 1 / zoom) / 2, (top + bottom - 1 / zoom) / 2]);
  }

  /**
   * @param {number} zoom
   * @param {Point} corner
   */
  #set(zoom, corner) {
    const [left, top] = corner.map((at) => Math.min(Math.max(at, 0), 1 - 1 / zoom));
    this.zoom = zoom;
    this.#corner = [left, top];
    const { style } = find("#pair", HTMLElement);
    for (const [name, value] of Object.entries({ zoom, left, top })) style.setProperty(`--${name}`, String(value));
    Object.assign(find("#view_whole", HTMLButtonElement), { hidden: zoom === 1, textContent: `Show whole (${zoom.toFixed(1)}×)` });
    if (zoom === 1) document.querySelectorAll(".detail").forEach((image) => image.remove());
    this.#onZoom();
    this.#sharpenSoon();
  }

  #sharpenSoon() {
    const version = ++this.#version;
    clearTimeout(this.#rest);
    const layout = this.#layout;
    if (!layout || layout.shown[0] === layout.size[0] || this.zoom === 1 || !this.#isStill) return;
    this.#rest = setTimeout(() => {
      this.#sharpen("#stage", "edited", layout.size, version);
      this.#sharpen("#before", "original", layout.size, version);
    }, REST_MS);
  }

  /**
   * Lays the part that is in sight, cut from the full photo, over its scaled-down copy.
   * @param {string} figure
   * @param {"edited" | "original"} of
   * @param {Point} size
   * @param {number} version  the image is dropped if the view or the picture has changed by the time it arrives
   */
  #sharpen(figure, of, size, version) {
    const [left, top] = this.#corner.map((at, axis) => Math.floor(at * size[axis]));
    const [right, bottom] = this.#corner.map((at, axis) => Math.min(Math.ceil((at + 1 / this.zoom) * size[axis]), size[axis]));
    const image = create("img", { className: "detail", alt: "", src: addressOf(`detail/${of}/${[left, top, right, bottom]}`, { version }) });
    const box = { left: left / size[0], top: top / size[1], width: (right - left) / size[0], height: (bottom - top) / size[1] };
    for (const [name, fraction] of Object.entries(box)) image.style.setProperty(name, `${100 * fraction}%`);
    image.onload = () => {
      if (version !== this.#version) return;
      document.querySelector(`${figure} .detail`)?.remove();
      find(`${figure} .view > :first-child`, HTMLElement).after(image);
    };
  }
}
