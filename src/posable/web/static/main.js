/** @import { Frame, Hello, Message, State } from "./connection.js" */
import { Animate } from "./animate.js";
import { Connection } from "./connection.js";
import { find, onClick } from "./elements.js";
import { Files, saveAs } from "./files.js";
import { Gallery } from "./gallery.js";
import { watchLibrary } from "./library.js";
import { dismiss, notify, showJob } from "./notices.js";
import { showHistory, watchPanels } from "./panels.js";
import { showPhoto } from "./photo.js";
import { Sliders } from "./sliders.js";
import { Stage } from "./stage.js";
import { Tools } from "./tools.js";

/** @type {ReturnType<typeof build> | undefined} */
let page;
/** @type {Blob | undefined} */
let picture;
const state = /** @type {State} */ ({});

const connection = new Connection(
  async (reply) => {
    if (reply.type === "hello") greet(reply);
    else if (reply.type === "frame") await show(reply);
    else {
      if (reply.frame) await show({ ...reply.frame, handled: reply.handled });
      page?.tools.refused();
      notify(reply.message);
    }
  },
  (reason) => {
    showJob(undefined);
    notify(reason || "The editor has stopped, or is out of reach. Your work is kept, and comes back when it does.");
  },
);

/** @param {Message} message */
function send(message) {
  if (!connection.send(message)) return;
  document.body.ariaBusy = "true";
  // A refusal stays up for the rest of the gesture that caused it.
  if (message.type !== "move" && message.type !== "release") dismiss();
}

/** @param {Hello} hello */
function greet(hello) {
  const problems = hello.problems.join("\n") || sessionStorage.getItem("problems");
  if (page && page.model !== hello.model) {
    sessionStorage.setItem("problems", problems ?? "");
    return location.reload();
  }
  sessionStorage.removeItem("problems");
  page?.gallery.draw(true);
  page ??= build(hello);
  if (problems) notify(problems);
  else dismiss();
}

/** @param {Hello} hello */
function build(hello) {
  document.title = `${hello.title} - posable`;
  find("#title", HTMLElement).textContent = `${hello.title}, ${[...new Set(hello.size)].join(" × ")} px`;
  const terms = [hello.credit, hello.license].filter(Boolean).join(" Licence: ");
  find("#credit", HTMLElement).textContent = [terms, ...hello.assumptions].join(" ").trim();
  const [stage, files] = [new Stage(), new Files(send, hello)];
  const gallery = new Gallery(send, files, hello);
  watchLibrary(files, hello);
  watchPanels(() => gallery.draw());
  return {
    model: hello.model,
    stage,
    files,
    gallery,
    tools: new Tools(stage, send, hello),
    sliders: new Sliders(hello, send),
    animate: new Animate(send, hello),
  };
}

/** @param {Frame} frame */
async function show(frame) {
  if (!page) return;
  const changed = frame.state;
  Object.assign(state, changed);
  if (changed.layout) page.stage.arrange(changed.layout);
  if (frame.picture) await page.stage.show((picture = new Blob([bytesOf(frame.picture)])));
  if (changed.history) showHistory(changed.history, send);
  if (changed.titles) page.sliders.entitle(changed.titles);
  showPhoto(changed);
  page.animate.show(changed);
  page.tools.show(frame, state, connection.isCurrent(frame));
  showJob(frame.job);
  find("#undo", HTMLButtonElement).disabled = !state.can_undo;
  find("#redo", HTMLButtonElement).disabled = !state.can_redo;
  find("#save", HTMLButtonElement).disabled = frame.is_sketch;
  if (frame.warning) notify(frame.warning, "warning");
  if (frame.download) page.files.download(frame.download);
  // An older frame would pull a slider back from under the pointer.
  if (!connection.isCurrent(frame)) return;
  page.sliders.show(frame.values);
  page.gallery.show(state.seeds);
  document.body.ariaBusy = String(frame.solving);
}

/**
 * A plain loop, because mapping over a string is slow for a large picture.
 * @param {string} base64
 */
function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

for (const type of /** @type {const} */ (["undo", "redo", "cancel", "new_pose", "new_look", "new_picture"])) {
  onClick(`#${type}`, () => send({ type }));
}

// A generated picture is here in full, so it can be saved even when the server is gone.
onClick("#save", () => (picture && !state.fit ? saveAs(picture, "posable.png") : send({ type: "export", suffix: ".png" })));
onClick("#save_jpeg", () => send({ type: "export", suffix: ".jpg" }));
onClick("#save_session", () => send({ type: "export", suffix: ".posable" }));

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement && ["text", "number"].includes(event.target.type);
  if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
  event.preventDefault();
  send({ type: event.shiftKey ? "redo" : "undo" });
});
