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

/** The tool bar. It chooses what the pointer does on the picture, and reports how each drag ended. */
export class Tools {
  #stage;
  #marks;
  #dragging;
  #brush;
  #arrows;
  #crop;
  #region;
  #choose;
  /** @type {Command | null} The command that began the latest drag, until that drag has ended. */
  #asked = null;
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
    this.#brush = new Brush(stage, send);
    this.#arrows = new Arrows(stage, marks, this.#dragging);
    this.#region = new Region(marks, sendDrag);
    this.#crop = new Crop(stage, send, hello);
    stage.onCancel = () => {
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
      mask: this.#brush,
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
      find("#crop_tool", HTMLElement).hidden = !state.fit;
      if (!state.fit && this.#stage.tool === this.#crop) this.#choose("drag");
    }
    this.#dragging.show(frame.drag);
    const outcome = frame.drag?.ended && this.#asked ? describeOutcome(frame.drag, this.#asked, this.#stage.screenScale) : "";
    find("#outcome", HTMLElement).textContent = outcome;
    if (!isCurrent) return;
    this.#marks.show(state);
    this.#brush.show(state.mask);
    if (!frame.drag || frame.drag.ended) {
      this.#asked = null;
      this.#arrows.settled();
    }
  }

  /** Removes the box and the mask, which were drawn on another picture. */
  #forgetMarks() {
    this.#region.click();
    this.#brush.show(null);
  }
}
