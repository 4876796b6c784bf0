/** @import { Hello, Seeds, Send } from "./connection.js" */
/** @import { Files } from "./files.js" */
import { addressOf } from "./connection.js";
import { find, onClick, tile } from "./elements.js";

const AT_ONCE = 12;
const REST_MS = 250;

/** Seeds to take a picture, a pose or a look from, and the settings that they are drawn with. */
export class Gallery {
  #send;
  #first = find("#first_seed", HTMLInputElement);
  #truncation = find("#truncation", HTMLInputElement);
  #class = find("#class", HTMLInputElement);
  #settings = "";
  #drawn = "";
  #rest = 0;

  /**
   * @param {Send} send
   * @param {Files} files
   * @param {Hello} hello
   */
  constructor(send, files, hello) {
    this.#send = send;
    onClick("#earlier_seeds", () => this.#turn(-AT_ONCE));
    onClick("#later_seeds", () => this.#turn(AT_ONCE));
    this.#first.addEventListener("change", () => this.#turn(0));
    onClick("#pose_from_photo", () => files.choosePhoto("geometry"));
    onClick("#look_from_photo", () => files.choosePhoto("appearance"));
    find("#class_label", HTMLElement).hidden = !hello.classes;
    this.#class.max = String(hello.classes - 1);
    for (const input of [this.#truncation, this.#class]) {
      input.addEventListener("input", () => {
        const label = hello.classes ? this.#class.valueAsNumber : null;
        if (input.reportValidity()) send({ type: "reseed", truncation: this.#truncation.valueAsNumber, label });
      });
      input.addEventListener("change", () => send({ type: "release" }));
    }
  }

  /** @param {Seeds} seeds */
  show({ truncation, label }) {
    const settings = `${truncation} ${label}`;
    if (settings === this.#settings) return;
    this.#settings = settings;
    [this.#truncation.value, this.#class.value] = [String(truncation), String(label ?? "")];
    find("#truncation_value", HTMLElement).textContent = truncation.toFixed(2);
    clearTimeout(this.#rest);
    this.#rest = setTimeout(() => this.draw(), REST_MS);
  }

  /** Only while it is in view, because each picture takes the model's time. */
  draw(again = false) {
    if (again) this.#drawn = "";
    const wanted = `${this.#first.value} ${this.#settings}`;
    if (find("#gallery_panel", HTMLElement).hidden || wanted === this.#drawn) return;
    this.#drawn = wanted;
    const seeds = Array.from({ length: AT_ONCE }, (_, index) => this.#first.valueAsNumber + index);
    const tiles = seeds.map((seed) => tile(addressOf("seed", { of: seed, with: this.#settings }), `Seed ${seed}`, () => this.#take(seed)));
    find("#seeds", HTMLElement).replaceChildren(...tiles);
  }

  /** @param {number} seed */
  #take(seed) {
    const type = /** @type {"new_pose" | "new_look" | "new_picture"} */ (find("#taking :checked", HTMLInputElement).value);
    this.#send({ type, seed });
  }

  /** @param {number} by */
  #turn(by) {
    const wanted = Math.floor(this.#first.valueAsNumber || 0) + by;
    this.#first.valueAsNumber = Math.min(Math.max(wanted, 0), Number(this.#first.max));
    this.draw();
  }
}
