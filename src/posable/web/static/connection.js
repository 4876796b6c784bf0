/** @import { Command, Frame, Hello, Reply, SaveStatus } from "./protocol.js" */
import { place, rememberPlace } from "./place.js";

/**
 * @typedef {(command: Command) => void} Send
 *
 * @typedef {object} Listener  Receives the server's replies. Each call ends before the next one begins.
 * @property {(progress: number) => void} preparing
 * @property {(hello: Hello) => void} hello
 * @property {(frame: Frame, picture: Blob | undefined) => Promise<void>} frame
 * @property {(status: SaveStatus) => void} saveStatus
 * @property {(reason: string) => void} closed
 */

const RETRY_MS = 1000;
const ASKING_MS = 5000;
const FORBIDDEN = 403;

/** Returns the server's reason if it is running but does not let this page in, and otherwise an empty string. */
function refusal() {
  return fetch("access", { method: "POST", signal: AbortSignal.timeout(ASKING_MS) })
    .then((response) => (response.status === FORBIDDEN ? response.text() : ""))
    .catch(() => "");
}

/** The tab's WebSocket to the server. It connects again by itself whenever it is closed. */
export class Connection {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Blob | undefined} */
  #picture;
  #previous = Promise.resolve();
  #listener;
  /** The number of commands that were sent since the socket last opened. */
  sent = 0;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
    this.#connect();
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /**
   * Sends a command if the socket is open.
   * @param {Command} command
   * @returns {boolean} whether it was sent
   */
  send(command) {
    if (!this.isOpen) return false;
    this.#socket?.send(JSON.stringify(command));
    this.sent += 1;
    return true;
  }

  #connect() {
    const address = new URL(`socket?${place}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    this.#socket = new WebSocket(address);
    this.#socket.binaryType = "arraybuffer";
    let hasOpened = false;
    this.#socket.onopen = () => {
      hasOpened = true;
      this.sent = 0;
    };
    this.#socket.onmessage = ({ data }) => this.#inTurn(() => this.#receive(data));
    this.#socket.onclose = ({ reason }) =>
      this.#inTurn(async () => {
        const why = hasOpened ? reason : await refusal();
        this.#picture = undefined;
        setTimeout(() => this.#connect(), RETRY_MS);
        this.#listener.closed(why);
      });
  }

  /**
   * Runs an action once the earlier ones have ended, because decoding a picture is asynchronous.
   * @param {() => Promise<void> | void} action
   */
  #inTurn(action) {
    this.#previous = this.#previous.then(action).catch(reportError);
  }

  /** @param {string | ArrayBuffer} data  a reply, or the picture of the next frame */
  async #receive(data) {
    if (typeof data !== "string") {
      this.#picture = new Blob([data]);
      return;
    }
    /** @type {Reply} */
    const reply = JSON.parse(data);
    switch (reply.type) {
      case "preparing":
        return this.#listener.preparing(reply.progress);
      case "hello":
        rememberPlace(reply.work, reply.model.key, place.get("work") !== reply.work || place.has("new"));
        return this.#listener.hello(reply);
      case "save_status":
        rememberPlace(place.get("work") ?? "", place.get("model") ?? "", !reply.exists);
        return this.#listener.saveStatus(reply);
      case "frame": {
        const picture = this.#picture;
        this.#picture = undefined;
        return this.#listener.frame(reply, picture);
      }
      default:
        return /** @satisfies {never} */ (reply);
    }
  }
}
