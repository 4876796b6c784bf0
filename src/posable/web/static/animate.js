/** @import { Send } from "./connection.js" */
/** @import { Files } from "./files.js" */
/** @import { ExportAnimation, Hello, State } from "./protocol.js" */
import { chooseMany } from "./choosers.js";
import { chosenData } from "./dropped.js";
import { find, onClick, tile } from "./elements.js";
import { addressOf } from "./place.js";

const NOT_SLIDERS = 3; // of the things to animate, which come first

/** The Animate panel: the list of keyframes, and the form that exports an animation. */
export class Animate {
  #send;
  #of = find("#animate_of", HTMLSelectElement);

  /**
   * @param {Send} send
   * @param {Files} files
   * @param {Hello} hello
   */
  constructor(send, files, hello) {
    this.#send = send;
    this.#of.append(new Option("The last step", "step"), new Option("The keyframes", "keyframes"), new Option("Follow a video or pictures", "video"));
    if (!hello.has_mp4) Object.assign(find("#mp4", HTMLOptionElement), { disabled: true, text: "MP4 (needs the video extra)" });
    onClick("#add_keyframe", () => send({ type: "add_keyframe" }));
    find("#animation", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      const seconds = find("#seconds", HTMLInputElement).valueAsNumber;
      const suffix = /** @type {ExportAnimation["suffix"]} */ (find("#format", HTMLSelectElement).value);
      const of = this.#of.value;
      if (of !== "video") return send({ type: "export_animation", suffix, of, seconds });
      chooseMany("files", async (chosen) => {
        const drive = await files.uploadPictures(chosenData(chosen));
        if (drive) send({ type: "export_animation", suffix, drive, seconds });
      });
    });
  }

  /** @param {Partial<State>} changed */
  show({ keyframes, titles, layout }) {
    if (titles) this.#listSliders(titles);
    if (layout && this.#of.value === "keyframes") this.#of.value = "step"; // they are of the photo before
    if (!keyframes) return;
    const tiles = keyframes.map((id, index) =>
      tile(
        addressOf(`keyframes/${id}`),
        `Keyframe ${index + 1}`,
        () => this.#send({ type: "go_to_keyframe", index }),
        () => this.#send({ type: "remove_keyframe", index }),
      ),
    );
    find("#keyframes", HTMLElement).replaceChildren(...tiles);
    if (this.#of.value !== "video") this.#of.value = keyframes.length > 1 ? "keyframes" : "step";
  }

  /** @param {State["titles"]} titles */
  #listSliders(titles) {
    const chosen = this.#of.value;
    this.#of.length = NOT_SLIDERS;
    this.#of.append(...Object.entries(titles).map(([name, title]) => new Option(`Slider: ${title}`, name, false, name === chosen)));
  }
}
