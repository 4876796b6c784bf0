/** @import { Send } from "./connection.js" */
/** @import { Hello, Redraw, Sampling } from "./protocol.js" */
/** @import { Files } from "./files.js" */
import { find, onClick, tile } from "./elements.js";
import { addressOf } from "./place.js";
import { watchRange } from "./range.js";

const AT_ONCE = 12;
const REST_MS = 250;

/** The Gallery panel: seeds to take a picture, a pose or a look from, and the truncation and class that they are drawn with. */
export class Gallery {
  #send;
  #first = find("#first_seed", HTMLInputElement);
  #truncation = find("#truncation", HTMLInputElement);
  #class = find("#class", HTMLInputElement);
  #settings = "";
  #drawn = "";
  #rest = 0;
  #isTouched = false; // whether the controls may show values that the server has refused or lost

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
    find("#class_label", HTMLElement).hidden = !hello.model.classes;
    this.#class.max = String(hello.model.classes - 1);
    for (const input of [this.#truncation, this.#class]) {
      watchRange(input, send, () => {
        const label = hello.model.classes ? this.#class.valueAsNumber : null;
        if (!input.reportValidity()) return;
        this.#isTouched = true;
        send({ type: "reseed", truncation: this.#truncation.valueAsNumber, label });
      });
    }
  }

  /** @param {Sampling} sampling */
  show({ truncation, label }) {
    const settings = `${truncation} ${label}`;
    if (settings === this.#settings && !this.#isTouched) return;
    this.#settings = settings;
    this.#isTouched = false;
    this.#truncation.value = String(truncation);
    this.#class.value = String(label ?? "");
    find("#truncation_value", HTMLElement).textContent = truncation.toFixed(2);
    clearTimeout(this.#rest);
    this.#rest = setTimeout(() => this.draw(), REST_MS);
  }

  /** Fetches the seeds' pictures, but only while the panel is in view, because each takes the model's time. */
  draw(again = false) {
    if (again) this.#drawn = "";
    const wanted = `${this.#first.value} ${this.#settings}`;
    if (find("#gallery_panel", HTMLElement).hidden || wanted === this.#drawn) return;
    this.#drawn = wanted;
    const seeds = Array.from({ length: AT_ONCE }, (_, index) => this.#first.valueAsNumber + index);
    const tiles = seeds.map((seed) => tile(addressOf(`seeds/${seed}`, { with: this.#settings }), `Seed ${seed}`, () => this.#take(seed)));
    find("#seeds", HTMLElement).replaceChildren(...tiles);
  }

  /** @param {number} seed */
  #take(seed) {
    const part = /** @type {Redraw["part"]} */ (find("#taking :checked", HTMLInputElement).value);
    this.#send({ type: "redraw", part, seed });
  }

  /** @param {number} by  how many seeds to page forwards */
  #turn(by) {
    const wanted = Math.floor(this.#first.valueAsNumber || 0) + by;
    this.#first.valueAsNumber = Math.min(Math.max(wanted, 0), Number(this.#first.max));
    this.draw();
  }
}
