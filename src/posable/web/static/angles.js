/** @import { Send } from "./connection.js" */
/** @import { Hello, Rotate } from "./protocol.js" */
import { find } from "./elements.js";
import { Range } from "./range.js";

/** @type {[Rotate["angle"], string][]} */
const VERBS = [
  ["yaw", "turn"],
  ["pitch", "nod"],
  ["roll", "tilt"],
];

/** The Turn, Nod and Tilt controls, which set and show the subject's angles in degrees. */
export class Angles {
  /** @type {Map<string, Range>} */
  #ranges = new Map();

  /**
   * @param {Hello} hello
   * @param {Send} send
   */
  constructor(hello, send) {
    const lacking = [];
    for (const [angle, verb] of VERBS) {
      const input = find(`#${angle} input`, HTMLInputElement);
      const ends = hello.model.angle_ranges[angle];
      /** @param {number} degrees */
      const showFigure = (degrees) => {
        input.ariaValueText = `${Math.round(degrees)} degrees`;
        find(`#${angle} .value`, HTMLElement).textContent = `${Math.round(degrees)}°`;
      };
      find(`#${angle}`, HTMLElement).hidden = ends[0] === ends[1];
      if (ends[0] === ends[1]) lacking.push(verb);
      else this.#ranges.set(angle, new Range(input, ends, send, (degrees) => ({ type: "rotate", angle, degrees }), showFigure));
    }
    const textContent = `This model has not learned to ${lacking.join(" or ")} its subject as a solid thing. Use drags or the sliders below.`;
    Object.assign(find("#lacking_angles", HTMLElement), { textContent, hidden: !lacking.length });
  }

  /** @param {Record<string, number>} angles */
  show(angles) {
    for (const [angle, range] of this.#ranges) range.show(angles[angle]);
  }
}
