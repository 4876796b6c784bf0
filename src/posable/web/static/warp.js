/** @import { Motion, Point } from "./protocol.js" */

const CHANNELS = 5; // of a cell: its moves for a move along x and along y, and its freedom
const INVERSION_STEPS = 6;
const DAMPING = 0.6;
const BLOCKED = 0.1; // of the reach: a point that is this far short of its target has met a limit
const MOST_TAKEN = 0.9; // of a pixel's distance from the picture's edge, which would smear if it were pulled in

/** Warps a held picture along its predicted motion. Points are in pixels of the full picture or photo. */
export class Warp {
  #motion;
  #cells;
  #point;
  #size;
  /** @type {Point} The size of a cell. */
  #pitch;

  /**
   * @param {Motion} motion
   * @param {Point} point  where the picture shows the dragged point
   * @param {Point} size  of the picture
   */
  constructor(motion, point, size) {
    const bytes = Uint8Array.from(atob(motion.cells), (character) => character.charCodeAt(0));
    const [left, top, right, bottom] = motion.box;
    this.#motion = motion;
    this.#cells = Float32Array.from(new Int16Array(bytes.buffer), (value) => value / motion.one);
    this.#point = point;
    this.#size = size;
    this.#pitch = [(right - left) / motion.size[0], (bottom - top) / motion.size[1]];
  }

  get number() {
    return this.#motion.number;
  }

  /**
   * Returns how far to move the dragged point for a pointer. It stays where the solver found a limit, and within reach.
   * @param {Point} pointer
   * @returns {Point}
   */
  moveFor(pointer) {
    const { target, reach } = this.#motion;
    const [x, y] = [pointer[0] - target[0], pointer[1] - target[1]];
    const [shortX, shortY] = [target[0] - this.#point[0], target[1] - this.#point[1]];
    const short = Math.hypot(shortX, shortY) || 1;
    const blocked = 1 - 1 / (1 + (short / (BLOCKED * reach)) ** 4);
    // Beyond a limit, the pointer moves nothing until it has come back to the point.
    const outward = (x * shortX + y * shortY) / short;
    const lost = (blocked * Math.max(outward, -short)) / short;
    const [freeX, freeY] = [x - lost * shortX, y - lost * shortY];
    const scale = (1 + (Math.hypot(freeX, freeY) / reach) ** 4) ** -0.25 / (1 + (short / reach) ** 2);
    return [scale * freeX, scale * freeY];
  }

  /**
   * Fills one image with another, as it looks after the dragged point has moved.
   * @param {ImageData} source
   * @param {ImageData} result
   * @param {Point} move
   * @param {boolean} blends  whether to interpolate, which is slower and softer, but needed where single pixels show
   */
  draw(source, result, move, blends) {
    const { width, height } = source;
    const from = new Int32Array(source.data.buffer);
    const to = new Int32Array(result.data.buffer);
    to.set(from);
    const [columns] = this.#motion.size;
    const scale = [width / this.#size[0], height / this.#size[1]];
    const offsets = this.#offsets(move, scale);
    const [across, down] = [this.#spans(0, scale[0], width), this.#spans(1, scale[1], height)];
    const line = new Float32Array(2 * columns);
    for (const row of down) {
      const [above, below] = [2 * columns * row.before, 2 * columns * row.after];
      for (let y = row.start; y < row.end; y++) {
        const part = row.part + (y - row.start) * row.step;
        for (let at = 0; at < line.length; at++) line[at] = offsets[above + at] + part * (offsets[below + at] - offsets[above + at]);
        drawLine(from, to, width, height, y, across, line, blends);
      }
    }
  }

  /**
   * Returns how far from each cell's centre its pixels come, as x and y in pixels of the canvas.
   * @param {Point} move
   * @param {number[]} scale  the pixels of the canvas in one of the picture
   */
  #offsets([moveX, moveY], scale) {
    const [columns, rows] = this.#motion.size;
    const cells = this.#cells;
    const [pitchX, pitchY] = this.#pitch;
    const flows = [0, 1].map((axis) => {
      const flow = new Float32Array(columns * rows);
      for (let cell = 0; cell < flow.length; cell++) flow[cell] = moveX * cells[CHANNELS * cell + axis] + moveY * cells[CHANNELS * cell + 2 + axis];
      return flow;
    });
    const offsets = new Float32Array(2 * columns * rows);
    for (let cell = 0; cell < columns * rows; cell++) {
      const freedom = cells[CHANNELS * cell + 4];
      if (!freedom) continue;
      const column = cell % columns;
      const row = (cell - column) / columns;
      // The flow says where pixels go, so it is inverted by fixed-point iteration.
      let x = -flows[0][cell];
      let y = -flows[1][cell];
      for (let step = 0; step < INVERSION_STEPS; step++) {
        const sourceColumn = column + x / pitchX;
        const sourceRow = row + y / pitchY;
        x -= DAMPING * (x + valueAt(flows[0], columns, rows, sourceColumn, sourceRow));
        y -= DAMPING * (y + valueAt(flows[1], columns, rows, sourceColumn, sourceRow));
      }
      offsets[2 * cell] = scale[0] * this.#heldInside(0, column, freedom * x);
      offsets[2 * cell + 1] = scale[1] * this.#heldInside(1, row, freedom * y);
    }
    return offsets;
  }

  /**
   * Returns a cell's offset along one axis, shortened where it would lead beyond the picture.
   * @param {number} axis
   * @param {number} index
   * @param {number} offset
   */
  #heldInside(axis, index, offset) {
    const centre = this.#motion.box[axis] + (index + 0.5) * this.#pitch[axis];
    const room = MOST_TAKEN * (offset < 0 ? centre : this.#size[axis] - centre);
    return room > 0 ? room * Math.tanh(offset / room) : 0;
  }

  /**
   * Divides one axis of the canvas at the cells' centres.
   * @param {number} axis
   * @param {number} scale
   * @param {number} pixels
   * @returns {Span[]}
   */
  #spans(axis, scale, pixels) {
    const count = this.#motion.size[axis];
    const pitch = this.#pitch[axis] * scale;
    return Array.from({ length: count + 1 }, (_, index) => {
      const centre = this.#motion.box[axis] * scale + (index - 0.5) * pitch - 0.5;
      const [start, end] = [centre, centre + pitch].map((edge) => Math.min(Math.max(Math.ceil(edge), 0), pixels));
      return { start, end, before: Math.max(index - 1, 0), after: Math.min(index, count - 1), part: (start - centre) / pitch, step: 1 / pitch };
    });
  }
}

/**
 * @typedef {object} Span  The pixels from `start` to `end` that lie between the centres of two cells.
 * @property {number} start
 * @property {number} end
 * @property {number} before
 * @property {number} after
 * @property {number} part  how far the first pixel is along the way from one centre to the other
 * @property {number} step  how much further each next one is
 */

/**
 * Draws one row of pixels, each of which is packed into a whole number.
 * @param {Int32Array} from
 * @param {Int32Array} to
 * @param {number} width
 * @param {number} height
 * @param {number} y
 * @param {Span[]} spans
 * @param {Float32Array} offsets  x and y for each column of cells
 * @param {boolean} blends
 */
function drawLine(from, to, width, height, y, spans, offsets, blends) {
  const lastX = 256 * (width - 1) - 1;
  const lastY = 256 * (height - 1) - 1;
  for (const { start, end, before, after, part, step } of spans) {
    const offsetX = offsets[2 * before];
    const offsetY = offsets[2 * before + 1];
    const changeX = offsets[2 * after] - offsetX;
    const changeY = offsets[2 * after + 1] - offsetY;
    if (!(offsetX || offsetY || changeX || changeY)) continue;
    // Places are counted in 256ths of a pixel, as whole numbers are quicker.
    let sourceX = (256 * (start + offsetX + part * changeX)) | 0;
    let sourceY = (256 * (y + offsetY + part * changeY)) | 0;
    const stepX = (256 * (1 + step * changeX)) | 0;
    const stepY = (256 * step * changeY) | 0;
    const stop = y * width + end;
    const endX = (sourceX + (end - start) * stepX) | 0;
    const endY = (sourceY + (end - start) * stepY) | 0;
    const isInside = (sourceX | endX | sourceY | endY | (lastX - sourceX) | (lastX - endX) | (lastY - sourceY) | (lastY - endY)) >= 0;
    if (isInside && !blends) {
      for (let at = y * width + start; at < stop; at++, sourceX += stepX, sourceY += stepY) {
        to[at] = from[Math.imul((sourceY + 128) >> 8, width) + ((sourceX + 128) >> 8)];
      }
      continue;
    }
    for (let at = y * width + start; at < stop; at++, sourceX += stepX, sourceY += stepY) {
      const u = sourceX < 0 ? 0 : sourceX > lastX ? lastX : sourceX;
      const v = sourceY < 0 ? 0 : sourceY > lastY ? lastY : sourceY;
      const corner = (v >> 8) * width + (u >> 8);
      to[at] = mixed(mixed(from[corner], from[corner + 1], u & 255), mixed(from[corner + width], from[corner + width + 1], u & 255), v & 255);
    }
  }
}

/**
 * Blends two packed pixels, two channels at a time.
 * @param {number} first
 * @param {number} second
 * @param {number} part  of the second, in 256ths
 */
function mixed(first, second, part) {
  const even = (Math.imul(first & 0xff00ff, 256 - part) + Math.imul(second & 0xff00ff, part) + 0x800080) >> 8;
  const odd = Math.imul((first >> 8) & 0xff00ff, 256 - part) + Math.imul((second >> 8) & 0xff00ff, part) + 0x800080;
  return (even & 0xff00ff) | (odd & ~0xff00ff);
}

/**
 * Interpolates a grid of numbers. Beyond its edge, the edge is repeated.
 * @param {Float32Array} values
 * @param {number} columns
 * @param {number} rows
 * @param {number} column
 * @param {number} row
 */
function valueAt(values, columns, rows, column, row) {
  const x = Math.min(Math.max(column, 0), columns - 1.001);
  const y = Math.min(Math.max(row, 0), rows - 1.001);
  const corner = (y | 0) * columns + (x | 0);
  const across = x - (x | 0);
  const upper = values[corner] + across * (values[corner + 1] - values[corner]);
  const lower = values[corner + columns] + across * (values[corner + columns + 1] - values[corner + columns]);
  return upper + (y - (y | 0)) * (lower - upper);
}
