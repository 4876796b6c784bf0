/** @import { Send } from "./connection.js" */
/** @import { Command, Frame, Hello, State } from "./protocol.js" */
/** @import { Stage, Tool } from "./stage.js" */
import { Arrows } from "./arrows.js";
import { Brush } from "./brush.js";
import { Crop } from "./crop.js";
import { Dragging } from "./dragging.js";
import { find, onClick } from "./elements.js";
import { Marks } from "./marks.js";
import { describeOutcome } from "./outcome.js";
import { Region } from "./region.js";

const PHOTO_TOOLS = ["subject", "crop"];

/** The tool bar. It chooses what the pointer does on the picture, and reports how each drag ended. */
export class Tools {
  #stage;
  #marks;
  #dragging;
  #mask;
  #subject;
  /** @type {State["subject"]} */
  #subjectState = null;
  #arrows;
  #crop;
  #region;
  #choose;
  /** @type {Command | null} The command that began the latest drag, until that drag has ended. */
  #asked = null;
  #handled = 0;
  #hint = find("#first_hint", HTMLElement);

  /**
   * @param {Stage} stage
   * @param {Send} send
   * @param {Hello} hello
   */
  constructor(stage, send, hello) {
    this.#stage = stage;
    /** @type {Send} */
    const sendDrag = (command) => {
      if (["grab", "zoom", "transform"].includes(command.type)) this.#asked = command;
      send(command);
    };
    const marks = new Marks(stage, send);
    this.#marks = marks;
    this.#dragging = new Dragging(stage, marks, sendDrag, hello);
    this.#mask = new Brush(stage, send, "mask");
    this.#subject = new Brush(stage, send, "subject");
    onClick("#clear_mask", () => send({ type: "clear_mask" }));
    onClick("#find_subject", () => send({ type: "find_subject" }));
    this.#arrows = new Arrows(stage, marks, this.#dragging);
    this.#region = new Region(marks, sendDrag);
    this.#crop = new Crop(stage, send, hello);
    stage.onCancel = () => {
      this.#dragging.takeBack();
      stage.abandonPress();
      this.#dragging.abandon();
      if (this.#asked) send({ type: "cancel_drag" });
      this.#asked = null;
    };
    /** @type {Record<string, Tool>} */
    const tools = {
      drag: this.#dragging,
      pin: { click: (point) => marks.togglePin(point), begin: (point) => marks.togglePin(point) },
      arrows: this.#arrows,
      mask: this.#mask,
      subject: this.#subject,
      crop: this.#crop,
      region: this.#region,
      view: {},
    };
    /** @param {string} chosen */
    this.#choose = (chosen) => {
      stage.tool = tools[chosen];
      stage.area.dataset.tool = chosen;
      for (const name of Object.keys(tools)) {
        find(`#${name}_tool`, HTMLButtonElement).ariaPressed = String(name === chosen);
        find(`#${name}_options`, HTMLElement).hidden = name !== chosen;
      }
      this.#showSubject();
    };
    for (const name of Object.keys(tools)) onClick(`#${name}_tool`, () => this.#choose(name));
    this.#choose("drag");
    this.#hint.hidden = localStorage.getItem("has dragged") !== null;
    find("#method_label", HTMLElement).hidden = !hello.model.has_transformer;
  }

  /**
   * @param {Frame} frame
   * @param {State} state
   * @param {Partial<State>} changed
   * @param {boolean} isCurrent  whether the frame answers every command that was sent
   */
  show(frame, state, changed, isCurrent) {
    if (frame.drag && !this.#hint.hidden) {
      this.#hint.hidden = true;
      localStorage.setItem("has dragged", "yes");
    }
    if (changed.layout) this.#forgetMarks();
    if (changed.fit !== undefined) {
      this.#crop.show(state.fit);
      this.#stage.view.setSubject(state.fit?.crop ?? null);
      this.#stage.centreOn(state.fit?.crop ?? [0, 0, ...state.layout.size]);
      for (const name of PHOTO_TOOLS) {
        find(`#${name}_tool`, HTMLElement).hidden = !state.fit;
        if (!state.fit && this.#stage.area.dataset.tool === name) this.#choose("drag");
      }
    }
    this.#dragging.show(frame.drag);
    const outcome = frame.drag?.ended && this.#asked ? describeOutcome(frame.drag, this.#asked, this.#stage.screenScale) : "";
    // The frames of a job that runs meanwhile must not wipe it.
    if (frame.drag || frame.handled !== this.#handled) find("#outcome", HTMLElement).textContent = outcome;
    this.#handled = frame.handled;
    if (!isCurrent) return;
    this.#marks.show(state);
    this.#mask.show(state.mask);
    find("#clear_mask", HTMLButtonElement).disabled = !state.mask;
    this.#subjectState = state.subject;
    this.#showSubject();
    if (!frame.drag || frame.drag.ended) {
      this.#asked = null;
      this.#arrows.settled();
    }
  }

  /** Shades a photo's background, but only in the Subject tool, as each step would need it drawn again. */
  #showSubject() {
    this.#subject.show(this.#stage.tool === this.#subject ? (this.#subjectState?.id ?? null) : null);
    find("#find_subject", HTMLButtonElement).disabled = !this.#subjectState?.is_corrected;
  }

  /** Removes the box and the shades, which were drawn on another picture. */
  #forgetMarks() {
    this.#region.click();
    this.#mask.show(null);
    this.#subject.show(null);
  }
}
