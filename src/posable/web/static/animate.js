/** @import { Send } from "./connection.js" */
/** @import { Files } from "./files.js" */
/** @import { ExportAnimation, Hello, State } from "./protocol.js" */
import { find, onClick, tile } from "./elements.js";
import { addressOf } from "./place.js";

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
    this.#of.append(new Option("The last step", "step"), new Option("The keyframes", "keyframes"), new Option("Follow a video", "video"));
    this.#of.append(...hello.model.sliders.map(({ name }) => new Option(name, name)));
    if (!hello.has_mp4) Object.assign(find("#mp4", HTMLOptionElement), { disabled: true, text: "MP4 (needs the video extra)" });
    onClick("#add_keyframe", () => send({ type: "add_keyframe" }));
    find("#animation", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      const seconds = find("#seconds", HTMLInputElement).valueAsNumber;
      const suffix = /** @type {ExportAnimation["suffix"]} */ (find("#format", HTMLSelectElement).value);
      const of = this.#of.value;
      if (of === "video") files.chooseVideo((drive) => send({ type: "export_animation", suffix, drive, seconds }));
      else send({ type: "export_animation", suffix, of, seconds });
    });
  }

  /** @param {Partial<State>} changed */
  show({ keyframes, titles }) {
    for (const option of titles ? this.#of.options : []) {
      if (titles?.[option.value]) option.text = `Slider: ${titles[option.value]}`;
    }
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
}
