/** @import { Command, Frame, Hello, State } from "./protocol.js" */
import { Angles } from "./angles.js";
import { Animate } from "./animate.js";
import { Connection } from "./connection.js";
import { find, onClick } from "./elements.js";
import { Examples } from "./examples.js";
import { Files, saveAs } from "./files.js";
import { Gallery } from "./gallery.js";
import { Jobs } from "./jobs.js";
import { Keeping } from "./keeping.js";
import { watchLibrary } from "./library.js";
import { watchNewSliders } from "./new_sliders.js";
import { dismiss, notify } from "./notices.js";
import { showHistory, watchPanels } from "./panels.js";
import { showPhoto, warnOfPoorFit } from "./photo.js";
import { Sliders } from "./sliders.js";
import { Stage } from "./stage.js";
import { Timeline } from "./timeline.js";
import { Tools } from "./tools.js";
import { Training } from "./training.js";

/** @type {ReturnType<typeof build> | undefined} */
let page;
/** @type {State | undefined} */
let state;
/** @type {Blob | undefined} The PNG on the stage, while it is the whole, finished picture. */
let fullPicture;
/** @type {Blob | undefined} */
let lastPicture;

const save = find("#save", HTMLButtonElement);
const keeping = new Keeping();
const jobs = new Jobs(send);
const connection = new Connection({
  preparing: (progress) => jobs.showPreparing(progress),
  hello: greet,
  frame: show,
  saveStatus: (status) => keeping.saved(status, connection.sent),
  closed(reason) {
    if (page?.stage.abandonPress()) keeping.changed();
    page?.stage.picture.rest();
    page?.timeline.stop();
    keeping.disconnected(reason);
    jobs.disconnected();
    save.disabled = !fullPicture;
    document.body.ariaBusy = "false";
  },
});

/**
 * Sends a command, or else says that it could not be sent.
 * @param {Command} command
 */
function send(command) {
  const continuesGesture = command.type === "move" || command.type === "release";
  if (!keeping.isConnected || !connection.send(command)) {
    if (!continuesGesture) notify("That was not done, because the editor is out of reach.");
    return;
  }
  keeping.changed();
  jobs.expect(true);
  document.body.ariaBusy = "true";
  // A refusal stays up for the rest of the gesture that caused it.
  if (!continuesGesture) dismiss();
}

/**
 * Builds the page on the first connection, and takes it up again on later ones.
 * @param {Hello} hello
 */
function greet(hello) {
  const problems = hello.problems.join("\n") || sessionStorage.getItem("problems");
  if (page && page.model !== hello.model.key) {
    sessionStorage.setItem("problems", problems ?? "");
    return location.reload();
  }
  sessionStorage.removeItem("problems");
  document.body.ariaBusy = "true";
  page?.gallery.draw(true);
  page ??= build(hello);
  const mayHaveLost = keeping.connected();
  jobs.connected();
  if (problems) notify(problems);
  else if (mayHaveLost) notify("The editor is back. Check your latest changes, which may be missing.", "warning");
}

/** @param {Hello} hello */
function build(hello) {
  const { model } = hello;
  document.title = `${model.title} - posable`;
  find("#title", HTMLElement).textContent = `${model.title}, ${[...new Set(model.size)].join(" × ")} px`;
  const terms = [model.credit, model.license].filter(Boolean).join(" Licence: ");
  find("#credit", HTMLElement).textContent = [terms, ...model.assumptions].join(" ").trim();
  const stage = new Stage();
  const training = new Training(hello.limits.data);
  const files = new Files(send, jobs, training, hello);
  const gallery = new Gallery(send, files, hello);
  watchLibrary(files, training);
  watchNewSliders(send, files, hello);
  watchPanels(() => gallery.draw());
  return {
    model: model.key,
    stage,
    files,
    gallery,
    tools: new Tools(stage, send, hello),
    angles: new Angles(hello, send),
    sliders: new Sliders(hello, send, () => jobs.expectControl()),
    examples: new Examples(send, files, hello),
    timeline: new Timeline(send),
    animate: new Animate(send, files, hello),
  };
}

/**
 * Brings the whole page up to date with a frame.
 * @param {Frame} frame
 * @param {Blob | undefined} picture  given if it has changed
 */
async function show(frame, picture) {
  const changed = frame.state ? changesBetween(state, frame.state) : {};
  state = frame.state ?? state;
  if (!page || !state) return;
  if (changed.layout) page.stage.arrange(changed.layout);
  lastPicture = picture ?? lastPicture;
  await page.stage.picture.show(changed.layout ? lastPicture : picture, frame.drag, state.layout.size);
  const isCurrent = frame.handled === connection.sent;
  page.stage.view.pictured(picture !== undefined, isCurrent && !frame.busy && !frame.is_sketch);
  fullPicture = state.fit || frame.is_sketch || frame.is_lossy ? undefined : lastPicture;
  save.disabled = false;
  if (changed.history) showHistory(changed.history, send);
  showPhoto(changed);
  page.animate.show(state, changed, frame.error !== null);
  page.timeline.show(state, changed);
  if (frame.error) page.timeline.stop();
  if (changed.added_sliders) page.sliders.showAdded(changed.added_sliders);
  if (changed.titles) page.examples.show(changed.titles);
  page.tools.show(frame, state, changed, isCurrent);
  jobs.show(frame.jobs);
  // The frames of a drag are seldom current, as the pointer has gone on, and then no control is being moved.
  if (isCurrent || frame.drag?.motion) page.angles.show(frame.angles);
  if (frame.warning) notify(frame.warning, "warning");
  if (frame.error) notify(frame.error);
  if (frame.poor_fit) warnOfPoorFit(frame.poor_fit);
  for (const download of frame.downloads) page.files.download(download);
  // An older frame would pull a slider back from under the pointer.
  if (!isCurrent) return;
  jobs.expect(frame.jobs.length > 0);
  page.sliders.show(frame.slider_values, state.titles);
  page.gallery.show(state.sampling);
  document.body.ariaBusy = String(frame.busy);
}

/**
 * Returns the parts of the new state that differ from the old one.
 * @param {State | undefined} before
 * @param {State} after
 * @returns {Partial<State>}
 */
function changesBetween(before, after) {
  const keys = /** @type {(keyof State)[]} */ (Object.keys(after));
  const changed = keys.filter((key) => JSON.stringify(before?.[key]) !== JSON.stringify(after[key]));
  return Object.fromEntries(changed.map((key) => [key, after[key]]));
}

// A double click acts once, except on the buttons that people press several times on purpose.
document.addEventListener(
  "click",
  (event) => {
    const button = event.target instanceof Element && event.target.closest("button:not(.repeats, [aria-pressed], [role=tab])");
    if (event.detail < 2 || !button) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

onClick("#undo", () => send({ type: "undo" }));
onClick("#redo", () => send({ type: "redo" }));
for (const part of /** @type {const} */ (["pose", "look", "picture"])) {
  onClick(`#new_${part}`, () => send({ type: "redraw", part }));
}

// The server lands a drag before it saves. The stage's own copy serves only while the server is away.
onClick("#save", () => {
  if (!keeping.isConnected && fullPicture) saveAs(fullPicture, "posable.png");
  else send({ type: "export_picture", suffix: ".png" });
});
onClick("#save_jpeg", () => send({ type: "export_picture", suffix: ".jpg" }));
onClick("#save_latent", () => (find("#library", HTMLDialogElement).close(), send({ type: "export_latent" })));
onClick("#save_session", () => send({ type: "export_session" }));

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement && ["text", "number"].includes(event.target.type);
  if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
  event.preventDefault();
  send({ type: event.shiftKey ? "redo" : "undo" });
});
