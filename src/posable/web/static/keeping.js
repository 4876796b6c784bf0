/** @import { SaveStatus } from "./protocol.js" */
import { find } from "./elements.js";

const AWAY = "The editor has stopped, or is out of reach. Editing is paused until it is back.";

/** Tells the user truthfully whether their work is on disk, and locks the controls while the server is away. */
export class Keeping {
  #banner = find("#banner", HTMLElement);
  /** @type {string | null} */
  #problem = null;
  #isConnected = false;
  #isKept = true;

  constructor() {
    window.addEventListener("beforeunload", (event) => this.#problem && event.preventDefault());
  }

  /** Notes that the user has changed something that the server has not yet written. */
  changed() {
    this.#setKept(false);
  }

  /**
   * Shows the outcome of the server's attempt to write the work.
   * @param {SaveStatus} status
   * @param {number} sent  the number of commands that the page has sent
   */
  saved({ covers, problem }, sent) {
    this.#problem = problem;
    this.#setKept(!problem && covers === sent);
    const advice = "Saving is tried again every few seconds. Meanwhile, you can download a copy with Save session.";
    this.#say(problem ? `Your work is not being kept. ${problem}\n${advice}` : "");
  }

  /**
   * Unlocks the controls.
   * @returns {boolean} whether changes from before the connection was lost may be missing
   */
  connected() {
    const wasKept = this.#isKept;
    this.#lock(false);
    this.#setKept(false); // until the server says so
    this.#say("");
    return !wasKept;
  }

  /**
   * Locks the controls, so that nothing is accepted and then dropped.
   * @param {string} reason  the server's own explanation, if it gave one
   */
  disconnected(reason) {
    const fate = this.#isKept ? "Your work is kept." : "Your latest changes may not have been kept.";
    this.#lock(true);
    this.#say(reason || `${AWAY} ${fate}`);
  }

  get isConnected() {
    return this.#isConnected;
  }

  /** @param {boolean} isLocked */
  #lock(isLocked) {
    this.#isConnected = !isLocked;
    for (const part of document.querySelectorAll(".needs-server")) part.toggleAttribute("inert", isLocked);
  }

  /** @param {boolean} isKept */
  #setKept(isKept) {
    this.#isKept = isKept;
    document.body.dataset.kept = String(isKept);
  }

  /** @param {string} text  the banner is hidden if it is empty */
  #say(text) {
    if (this.#banner.textContent !== text) this.#banner.textContent = text;
    this.#banner.hidden = !text;
  }
}
