/**
 * @typedef {[number, number]} Point  x and y, in pixels of the picture
 * @typedef {{name: string, kind: "geometry" | "appearance", effect: number}} Slider
 * @typedef {{type: "hello", title: string, resolution: number, credit: string, license: string,
 *   sliders: Slider[]}} Hello
 * @typedef {{type: "frame", png: string, values: Record<string, number>, point: Point | null, solving: boolean,
 *   can_undo: boolean, can_redo: boolean, handled: number}} Frame
 * @typedef {{type: "error", message: string}} Refusal
 * @typedef {"release" | "undo" | "redo" | "new_pose" | "new_look" | "new_picture"} Command
 * @typedef {{type: "grab", point: Point, pins: Point[]} | {type: "move", target: Point}
 *   | {type: "slide", name: string, value: number} | {type: Command}} Message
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
