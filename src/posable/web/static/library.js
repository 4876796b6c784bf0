/** @import { Files } from "./files.js" */
/** @import { Library, LibraryModel, LibraryRun, LibraryWork, Runs } from "./protocol.js" */
/** @import { Training } from "./training.js" */
import { choose } from "./choosers.js";
import { create, find, onClick, tile } from "./elements.js";
import { saveModel } from "./models.js";
import { notify } from "./notices.js";
import { goTo, place } from "./place.js";
import { problemOf, request } from "./requests.js";
import { deleteRun, STATES, stateOf } from "./runs.js";

const dialog = find("#library", HTMLDialogElement);
/** @type {Training} */
let training;

/**
 * Sets up the Library dialog, which lists the models, the runs and the kept work with their sizes, and deletes them.
 * @param {Files} files
 * @param {Training} trainingDialog
 */
export function watchLibrary(files, trainingDialog) {
  training = trainingDialog;
  onClick("#open_library", () => fill().then(() => dialog.showModal(), sayProblem));
  onClick("#open_model", () => choose("", (file) => (dialog.close(), files.openModel(file))));
  onClick("#open_latent", () => choose(".npz,.npy,.pt", (file) => (dialog.close(), files.openModel(file))));
  onClick("#open_session", () => choose(".posable", (file) => (dialog.close(), files.openSession(file))));
}

async function fill() {
  /** @type {Library} */
  const { models, work } = await request("GET", "library");
  /** @type {Runs} */
  const { runs } = await request("GET", "runs");
  find("#runs", HTMLElement).replaceChildren(...runs.map(runRow));
  find("#runs_size", HTMLElement).textContent = totalSize(runs);
  find("#models", HTMLElement).replaceChildren(...models.map(modelRow));
  find("#recent", HTMLElement).replaceChildren(...work.map(workTile));
  find("#models_size", HTMLElement).textContent = totalSize(models);
  find("#work_size", HTMLElement).textContent = totalSize(work);
}

/** @param {LibraryModel} model */
function modelRow({ key, title, bytes, time, needed_by: neededBy }) {
  const open = create("button", { title: "Begin new work with this model", onclick: () => goTo({ model: key }) }, title);
  const isCurrent = key === place.get("model");
  const row = create("li", { ariaCurrent: isCurrent ? "true" : null }, open, ...(isCurrent ? [create("strong", {}, "In use")] : []));
  if (bytes === null || time === null) return row;
  const pieces = neededBy === 1 ? "1 piece of work" : `${neededBy} pieces of work`;
  const facts = create("small", {}, `Added ${dateOf(time)}, ${sizeOf(bytes)}${neededBy ? `, needed by ${pieces}` : ""}`);
  const consequence = neededBy ? ` It is needed by ${pieces}, which will not open until you add the model again.` : "";
  const onclick = () => remove(`library/models/${key}?needed_by=${neededBy}`, `Delete the model ${title}?${consequence}`);
  const save = create("button", { className: "quiet", ariaLabel: `Save ${title}`, onclick: () => saveModel(key, title).catch(sayProblem) }, "Save");
  row.append(facts, save, create("button", { className: "quiet", ariaLabel: `Delete ${title}`, onclick }, "Delete"));
  return row;
}

/** @param {LibraryRun} entry */
function runRow({ run, time, bytes }) {
  const onclick = () => deleteRun(run).then(fill).catch(sayProblem);
  return create(
    "li",
    {},
    create("button", { onclick: () => training.open(run) }, run.title),
    create("small", {}, `${STATES[stateOf(run)]}, ${dateOf(time)}, ${sizeOf(bytes)}`),
    create("button", { className: "quiet", ariaLabel: `Delete the run on ${run.title}`, onclick }, "Delete"),
  );
}

/** @param {LibraryWork} work */
function workTile({ id, title, time, bytes }) {
  const isCurrent = id === place.get("work");
  const item = tile(
    `library/work/${id}`,
    `${title}\n${isCurrent ? "In use" : dateOf(time)}\n${sizeOf(bytes)}`,
    () => (isCurrent ? dialog.close() : goTo({ work: id })),
    () => remove(`library/work/${id}`, "Delete this work, with its history and its photos, for good?"),
  );
  item.ariaCurrent = isCurrent ? "true" : null;
  return item;
}

/**
 * Deletes a model or a piece of work, once the user has confirmed it.
 * @param {string} address
 * @param {string} question
 */
function remove(address, question) {
  if (confirm(question)) request("DELETE", address).then(fill).catch(sayProblem);
}

/** @param {unknown} error */
function sayProblem(error) {
  notify(problemOf(error));
}

/** @param {{bytes: number | null}[]} entries */
function totalSize(entries) {
  const bytes = entries.reduce((sum, entry) => sum + (entry.bytes ?? 0), 0);
  return bytes ? `${sizeOf(bytes)} on disk` : "";
}

/** @param {number} time  in seconds since 1970 */
function dateOf(time) {
  return new Date(time * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
}

/** @param {number} bytes */
function sizeOf(bytes) {
  if (bytes < 1e6) return `${Math.ceil(bytes / 1e3)} kB`;
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}
