/**
 * @typedef {[number, number]} Point  x and y, in pixels of the picture
 * @typedef {{name: string, kind: "geometry" | "appearance", effect: number, title: string}} Slider
 * @typedef {{type: "hello", title: string, model: string, work: string, size: Point, classes: number, credit: string,
 *   license: string, assumptions: string[], has_transformer: boolean, has_mp4: boolean, key_zoom_rate: number,
 *   max_zoom: number, max_title: number, limits: Record<string, number>, problems: string[], sliders: Slider[]}} Hello
 * @typedef {{error: number, points: Point[], scale: number, angle: number, ended: boolean}} DragResult
 * @typedef {{size: Point, shown: Point, photo: number | null}} Layout
 * @typedef {{crop: number[], stage: string, is_poor: boolean, id: number}} Fit
 * @typedef {{pose: number | null, look: number | null, truncation: number, label: number | null}} Seeds
 * @typedef {{layout: Layout, fit: Fit | null, has_mask: boolean, can_undo: boolean, can_redo: boolean,
 *   history: {steps: string[], position: number}, keyframes: number[], seeds: Seeds,
 *   titles: Record<string, string>}} State
 * @typedef {{type: "frame", picture: string | null, is_sketch: boolean, values: Record<string, number>,
 *   drag: DragResult | null, solving: boolean, state: Partial<State>, job?: {title: string, share: number},
 *   download?: string | null, warning?: string | null, handled: number}} Frame
 *   `picture` is null while it stays the same, and `state` holds only what has changed
 * @typedef {{type: "error", message: string, frame?: Frame, handled: number}} Refusal
 * @typedef {"release" | "cancel" | "undo" | "redo" | "clear_mask" | "add_keyframe"} Command
 * @typedef {"open" | "crop" | "geometry" | "appearance"} PhotoUse
 * @typedef {{pins: Point[], method: string}} Holding
 * @typedef {{type: "grab", points: Point[]} & Holding | {type: "move", targets: Point[], zoom: number}
 *   | {type: "transform", box: number[], move: Point, scale: number, angle: number, only: boolean} & Holding
 *   | {type: "paint", points: Point[], radius: number, erase: boolean}
 *   | {type: "slide", name: string, value: number} | {type: "entitle", name: string, title: string}
 *   | {type: "new_pose" | "new_look" | "new_picture", seed?: number}
 *   | {type: "reseed", truncation: number, label: number | null}
 *   | {type: "photo", use: PhotoUse, crop?: number[], tune?: boolean}
 *   | {type: "go_to" | "go_to_keyframe" | "remove_keyframe", index: number}
 *   | {type: "export", suffix: string, of?: string, seconds?: number} | {type: Command}} Message
 * @typedef {(message: Message) => void} Send
 */

const RETRY_MS = 1000;

/** The address names this tab's work, so that a reload, a bookmark and the Back button all find it. */
const place = new URLSearchParams(location.hash.slice(1) || sessionStorage.getItem("place") || "");
window.addEventListener("hashchange", () => location.reload());

/** @param {Record<string, string>} other  a model, or work */
export function goTo(other) {
  location.hash = String(new URLSearchParams(other));
}

/**
 * The address of something of this tab's on the server.
 * @param {string} what
 * @param {Record<string, string | number>} query
 */
export function addressOf(what, query = {}) {
  const pairs = Object.entries(query).map(([key, value]) => [key, String(value)]);
  return `tabs/${place.get("work")}/${what}?${new URLSearchParams(pairs)}`;
}

/** This tab's line to the server. It keeps trying while that is away. */
export class Connection {
  /** @type {WebSocket | undefined} */
  #socket;
  #sent = 0;
  #previous = Promise.resolve();
  #onReply;
  #onClose;

  /**
   * @param {(reply: Hello | Frame | Refusal) => Promise<void>} onReply  each call ends before the next begins
   * @param {(reason: string) => void} onClose
   */
  constructor(onReply, onClose) {
    this.#onReply = onReply;
    this.#onClose = onClose;
    this.#connect();
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /**
   * @param {Message} message
   * @returns {boolean} whether it went
   */
  send(message) {
    if (!this.isOpen) return false;
    this.#socket?.send(JSON.stringify(message));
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

  #connect() {
    const address = new URL(`socket?${place}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    this.#socket = new WebSocket(address);
    this.#sent = 0;
    this.#socket.onmessage = (event) => {
      const reply = JSON.parse(event.data);
      if (reply.type === "hello") {
        for (const key of ["work", "model"]) place.set(key, reply[key]);
        history.replaceState(null, "", `#${place}`);
        sessionStorage.setItem("place", String(place));
      }
      this.#previous = this.#previous.then(() => this.#onReply(reply)).catch(reportError);
    };
    this.#socket.onclose = (event) => {
      this.#previous = this.#previous.then(() => this.#onClose(event.reason));
      setTimeout(() => this.#connect(), RETRY_MS);
    };
  }
}
