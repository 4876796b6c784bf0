/**
 * @typedef {[number, number]} Point  x and y, in pixels of the picture
 * @typedef {{name: string, kind: "geometry" | "appearance", effect: number}} Slider
 * @typedef {{type: "hello", title: string, size: Point, credit: string, license: string, assumptions: string[],
 *   has_transformer: boolean, key_zoom_rate: number, max_zoom: number, sliders: Slider[]}} Hello
 * @typedef {{error: number, points: Point[], scale: number, angle: number, ended: boolean}} DragResult
 * @typedef {{type: "frame", png: string | null, is_sketch: boolean, values: Record<string, number>,
 *   drag: DragResult | null, has_mask: boolean, solving: boolean, can_undo: boolean, can_redo: boolean,
 *   handled: number}} Frame  `png` is null while the picture stays the same
 * @typedef {{type: "error", message: string, frame?: Frame}} Refusal
 * @typedef {"release" | "undo" | "redo" | "new_pose" | "new_look" | "new_picture" | "clear_mask"} Command
 * @typedef {{pins: Point[], method: string}} Holding
 * @typedef {{type: "grab", points: Point[]} & Holding | {type: "move", targets: Point[], zoom: number}
 *   | {type: "transform", box: number[], move: Point, scale: number, angle: number, only: boolean} & Holding
 *   | {type: "paint", points: Point[], radius: number, erase: boolean}
 *   | {type: "slide", name: string, value: number} | {type: Command}} Message
 * @typedef {(message: Message) => void} Send
 */

/** This tab's line to the server. */
export class Connection {
  #socket = new WebSocket(`ws://${location.host}/socket`);
  #sent = 0;

  /**
   * @param {(reply: Hello | Frame | Refusal) => Promise<void>} onReply  each call ends before the next begins
   * @param {(reason: string) => void} onClose
   */
  constructor(onReply, onClose) {
    let previous = Promise.resolve();
    this.#socket.onmessage = (event) => {
      previous = previous.then(() => onReply(JSON.parse(event.data))).catch(reportError);
    };
    this.#socket.onclose = (event) => previous.then(() => onClose(event.reason));
  }

  /**
   * @param {Message} message
   * @returns {boolean} whether it went
   */
  send(message) {
    if (this.#socket.readyState !== WebSocket.OPEN) return false;
    this.#socket.send(JSON.stringify(message));
    this.#sent += 1;
    return true;
  }

  /**
   * Whether this frame answers everything that was sent.
   * @param {Frame} frame
   */
  isCurrent(frame) {
    return frame.handled === this.#sent;
  }
}
