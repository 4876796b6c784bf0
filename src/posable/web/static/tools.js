/** @import { Send } from "./connection.js" */
/** @import { DragStatus, Frame, Hello, State } from "./protocol.js" */
/** @import { Stage, Tool } from "./stage.js" */
import { Arrows } from "./arrows.js";
import { Brush } from "./brush.js";
import { Crop } from "./crop.js";
import { Dragging } from "./dragging.js";
import { find, onClick } from "./elements.js";
import { Region } from "./region.js";

const NOTICEABLE = 0.015; // of the picture

/** The tool bar. It chooses what the pointer does on the picture, and reports how each drag ended. */
export class Tools {
  #stage;
  #dragging;
  #brush;
  #arrows;
  #crop;
  #region;
  #choose;
  #hint = find("#first_hint", HTMLElement);

  /**
   * @param {Stage} stage
   * @param {Send} send
   * @param {Hello} hello
   */
  constructor(stage, send, hello) {
    this.#stage = stage;
    this.#dragging = new Dragging(stage, send, hello);
    this.#brush = new Brush(stage, send);
    this.#arrows = new Arrows(stage, this.#dragging);
    this.#region = new Region(stage, send);
    this.#crop = new Crop(send, hello);
    /** @type {Record<string, Tool>} */
    const tools = {
      drag: this.#dragging,
      pin: { click: (point) => stage.togglePin(point), begin: (point) => stage.togglePin(point) },
      arrows: this.#arrows,
      mask: this.#brush,
      crop: this.#crop,
      region: this.#region,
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
      this.#stage.centreOn(state.fit?.crop ?? [0, 0, ...state.layout.size]);
      find("#crop_tool", HTMLElement).hidden = !state.fit;
      if (!state.fit && this.#stage.tool === this.#crop) this.#choose("drag");
    }
    this.#dragging.show(frame.drag);
    find("#outcome", HTMLElement).textContent = frame.drag?.ended ? this.#outcome(frame.drag) : "";
    if (isCurrent) this.#brush.show(state.mask);
    if (frame.drag?.ended) this.#arrows.landed();
    if (frame.error) this.#arrows.refused();
  }

  /** Removes the arrows, the box and the mask, which were drawn on another picture. */
  #forgetMarks() {
    this.#arrows.clear();
    this.#region.click();
    this.#brush.show(null);
  }

  /**
   * Returns the sentence that says how far a region changed, and how far short a drag stopped.
   * @param {DragStatus} drag
   */
  #outcome({ error, points, scale, angle }) {
    const isRegion = this.#stage.tool === this.#region && points.length > 1;
    const change = isRegion ? `Scaled ${scale.toFixed(2)} times and turned ${angle.toFixed(1)}°. ` : "";
    const isShort = error > NOTICEABLE * this.#stage.side;
    return change + (isShort ? `It stopped ${error.toFixed(0)} px from the target.` : "");
  }
}
