/** @import { Send } from "./connection.js" */
/** @import { Key, State } from "./protocol.js" */
import { create, find, onClick } from "./elements.js";
import { watchRange } from "./range.js";

const FRAME_MS = 40;

/** The titles of the angles that a keyframe can set alone, by their names. */
export const ANGLES = { yaw: "Turn", pitch: "Nod", roll: "Tilt" };

/** The bar that scrubs and plays the keyframes, and adds one. It stays in sight beside the sliders once there are any. */
export class Timeline {
  #send;
  #bar = find("#timeline", HTMLElement);
  #scrubber = find("#scrubber", HTMLInputElement);
  #time = find("#key_time", HTMLInputElement);
  #sets = find("#key_sets", HTMLSelectElement);
  #play = find("#play", HTMLButtonElement);
  #timer = 0;

  /** @param {Send} send */
  constructor(send) {
    this.#send = send;
    watchRange(this.#scrubber, send, () => this.#scrub(this.#scrubber.valueAsNumber));
    onClick("#play", () => (this.#timer ? this.#pause() : this.#start()));
    for (const type of ["pointerdown", "keydown", "drop"]) {
      document.addEventListener(type, (event) => event.target !== this.#play && this.#pause(), { capture: true });
    }
    find("#new_key", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      send({ type: "add_keyframe", time: this.#time.value ? this.#time.valueAsNumber : null, only: this.#sets.value ? [this.#sets.value] : [] });
      this.#time.value = ""; // or the next key would replace this one
    });
  }

  /**
   * @param {State} state
   * @param {Partial<State>} changed
   */
  show({ keyframes, seconds, titles }, changed) {
    if (changed.titles) {
      const chosen = this.#sets.value;
      const parts = Object.entries({ ...ANGLES, ...titles });
      this.#sets.replaceChildren(new Option("Everything", ""), ...parts.map(([name, title]) => new Option(`Only ${title}`, name, false, name === chosen)));
    }
    if (!changed.keyframes) return;
    this.#bar.classList.toggle("has-keys", keyframes.length > 0);
    this.#scrubber.max = String(seconds);
    this.#scrubber.disabled = this.#play.disabled = keyframes.length < 2;
    find("#ticks", HTMLElement).replaceChildren(...keyframes.map((key) => tickOf(key, seconds)));
  }

  /** Stops playing, without a word to the server, as when that has refused or gone. */
  stop() {
    clearInterval(this.#timer);
    this.#timer = 0;
    this.#play.textContent = "Play";
  }

  /** Plays by the clock. The server skips to the newest time, so a slow model drops frames and keeps its pace. */
  #start() {
    const end = Number(this.#scrubber.max);
    const from = this.#scrubber.valueAsNumber < end - FRAME_MS / 1000 ? this.#scrubber.valueAsNumber : 0;
    const began = performance.now();
    this.#play.textContent = "Pause";
    this.#scrub(from);
    this.#timer = setInterval(() => {
      const time = Math.min(from + (performance.now() - began) / 1000, end);
      this.#scrub(time);
      if (time === end) this.#pause();
    }, FRAME_MS);
  }

  #pause() {
    if (!this.#timer) return;
    this.stop();
    this.#send({ type: "release" });
  }

  /** @param {number} time */
  #scrub(time) {
    this.#scrubber.valueAsNumber = time;
    this.#time.value = time.toFixed(2);
    this.#send({ type: "scrub", time });
  }
}

/**
 * @param {Key} key
 * @param {number} seconds  of the whole timeline
 */
function tickOf({ time, hold, only }, seconds) {
  const tick = create("span", { className: only.length ? "partial" : "" });
  tick.style.left = `${(100 * time) / (seconds || 1)}%`;
  tick.style.width = `${(100 * hold) / (seconds || 1)}%`;
  return tick;
}
