/** @import { State } from "./protocol.js" */
import { create, find, onClick } from "./elements.js";
import { notify } from "./notices.js";
import { addressOf } from "./place.js";

/** @type {Record<string, string>} */
const CAPTIONS = {
  encoder: "The model's first guess at the crop.",
  latent: "What the model makes of the crop. Your edits move the photo's own pixels.",
  tuning: "The tuned model's picture of the crop. Your edits move the photo's own pixels.",
};

const before = find("#before", HTMLElement);
const compare = find("#compare", HTMLButtonElement);
onClick("#compare", () => {
  before.hidden = !before.hidden;
  compare.ariaPressed = String(!before.hidden);
});

/**
 * Warns of a poor fit, with some of the model's own pictures to show what it knows.
 * @param {string} warning
 */
export function warnOfPoorFit(warning) {
  const samples = [0, 1, 2, 3].map((seed) => create("img", { src: addressOf(`seeds/${seed}`), alt: "One of the model's own pictures" }));
  notify(`${warning} It knows only pictures like these:`, "warning", create("span", { className: "samples" }, ...samples));
}

/**
 * Shows the untouched photo beside the edited one, and the model's own picture of the crop above the sliders.
 * @param {Partial<State>} changed
 */
export function showPhoto({ layout, fit }) {
  if (layout) {
    compare.hidden = !layout.photo;
    find("#save_jpeg", HTMLElement).hidden = !layout.photo;
    before.hidden = !layout.photo || compare.ariaPressed === "false";
    const original = (/** @type {string} */ id) => create("img", { src: addressOf("original", { id }), alt: "The photo before editing" });
    find("#before .view", HTMLElement).replaceChildren(...(layout.photo ? [original(layout.photo)] : []));
  }
  if (fit === undefined) return;
  const figure = find("#fit", HTMLElement);
  const caption = find("#fit_caption", HTMLElement);
  figure.hidden = !fit;
  if (!fit) return;
  caption.textContent = fit.is_poor ? "A poor fit. Try the Crop tool." : CAPTIONS[fit.stage];
  figure.replaceChildren(create("img", { src: addressOf("fit", { id: fit.id }), alt: "The model's fit" }), caption);
}
