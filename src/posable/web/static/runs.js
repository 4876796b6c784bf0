/** @import { Run } from "./protocol.js" */
import { create, find } from "./elements.js";
import { request } from "./requests.js";

export const STATES = {
  unusable: "Cannot be trained",
  new: "Not started",
  training: "Training",
  stopping: "Saving",
  stopped: "Stopped",
  finished: "Finished",
};

/**
 * Returns a run's state. A new run is "unusable" if its files did not all arrive, or hold no picture.
 * @param {Run} run
 */
export function stateOf({ state, survey, problem }) {
  return state === "new" && (problem || survey?.pictures === 0) ? "unusable" : state;
}

/**
 * Deletes a run once the user has confirmed it, and returns whether they did.
 * @param {Run} run
 */
export async function deleteRun({ id, title }) {
  if (!confirm(`Delete the run on ${title}, with its copy of your pictures, for good? Models that you opened from it stay.`)) return false;
  await request("DELETE", `runs/${id}`);
  return true;
}

/**
 * Fills the Train dialog. Each of its parts names, in `data-states`, the states of a run in which it shows.
 * @param {Run | null} run
 */
export function showRun(run) {
  for (const part of find("#training", HTMLElement).querySelectorAll("[data-states]")) {
    if (part instanceof HTMLElement) part.hidden = !part.dataset.states?.split(" ").includes(run ? stateOf(run) : "none");
  }
  find("#run_title", HTMLElement).textContent = run ? `Train on ${run.title}` : "Train a model";
  if (!run) return;
  const { survey } = run;
  const isNew = run.state === "new";
  find("#run_status", HTMLElement).textContent = statusOf(run);
  find("#run_progress", HTMLProgressElement).value = run.seconds_left === null ? 0 : 1 - run.seconds_left / (60 * run.minutes);
  const notes = [...(isNew ? (survey?.notes ?? []) : run.warnings), ...(run.problem ? [run.problem] : [])];
  find("#run_notes", HTMLElement).replaceChildren(...notes.map((note) => create("li", {}, note)));
  find("#skipped", HTMLElement).hidden = !isNew || !survey?.skipped;
  find("#skipped summary", HTMLElement).textContent = `${survey?.skipped} skipped`;
  find("#skipped ul", HTMLElement).replaceChildren(...(survey?.reasons ?? []).map((reason) => create("li", {}, reason)));
  find("#framing", HTMLSelectElement).value = run.fit;
  Object.assign(find("#start_run", HTMLButtonElement), { textContent: isNew ? "Start" : "Train further", disabled: !survey?.pictures });
  for (const button of ["#open_result", "#save_result"]) find(button, HTMLButtonElement).disabled = !run.has_model;
  find("#run_folder", HTMLElement).textContent = run.folder;
  showSheet(run);
}

/** @param {Run} run */
function statusOf({ state, survey, activity, minutes, seconds_left: seconds, verdict, warnings }) {
  if (state === "new") return survey ? `Usable pictures: ${survey.pictures}.` : "";
  if (state === "finished") return `Finished, after ${durationOf(60 * minutes)}.${verdict && !warnings.includes(verdict) ? ` ${verdict}` : ""}`;
  return `${state === "training" ? activity : STATES[state]}. About ${durationOf(seconds ?? 60 * minutes)} left.`;
}

/** @param {number} seconds */
function durationOf(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.ceil(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/**
 * Shows the model's latest samples or, until there are any, what training sees.
 * @param {Run} run
 */
function showSheet({ id, fit, survey, sampled_step: step }) {
  const figure = find("#run_sheet", HTMLElement);
  const src = step === null ? `runs/${id}/check?fit=${fit}` : `runs/${id}/samples?step=${step}`;
  const caption = step === null ? "What training sees" : `The model's own pictures at step ${step}`;
  if (!survey?.pictures) figure.replaceChildren();
  else if (figure.firstElementChild?.getAttribute("src") !== src) {
    figure.replaceChildren(create("img", { src, alt: caption }), create("figcaption", { ariaHidden: "true" }, caption));
  }
}
