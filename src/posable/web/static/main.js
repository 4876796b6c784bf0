/** @import { Frame, Hello, Message } from "./connection.js" */
import { Connection } from "./connection.js";
import { find, onClick } from "./elements.js";
import { Sliders } from "./sliders.js";
import { Stage } from "./stage.js";
import { Tools } from "./tools.js";

/** @type {Stage | undefined} */
let stage;
/** @type {Tools | undefined} */
let tools;
/** @type {Sliders | undefined} */
let sliders;
/** @type {Blob | undefined} */
let picture;

const connection = new Connection(
  async (reply) => {
    if (reply.type === "hello") begin(reply);
    else if (reply.type === "frame") await show(reply);
    else {
      if (reply.frame) await show(reply.frame);
      tools?.refused();
      notify(reply.message);
    }
  },
  (reason) => notify(reason || "The editor has stopped. You can still save this picture. Start it again, then reload."),
);

/** @param {Message} message */
function send(message) {
  if (!connection.send(message)) return;
  document.body.ariaBusy = "true";
  // A refusal stays up for the rest of the gesture that caused it.
  if (message.type !== "move" && message.type !== "release") find("#notice", HTMLElement).hidden = true;
}

/** @param {string} text */
function notify(text) {
  Object.assign(find("#notice", HTMLElement), { textContent: text, hidden: false });
  document.body.ariaBusy = "false";
}

/** @param {Hello} hello */
function begin(hello) {
  document.title = `${hello.title} - posable`;
  find("#title", HTMLElement).textContent = `${hello.title}, ${[...new Set(hello.size)].join(" × ")} px`;
  const terms = [hello.credit, hello.license].filter(Boolean).join(" Licence: ");
  find("#credit", HTMLElement).textContent = [terms, ...hello.assumptions].join(" ").trim();
  stage = new Stage(hello.size);
  tools = new Tools(stage, send, hello);
  sliders = new Sliders(hello.sliders, send);
}

/** @param {Frame} frame */
async function show(frame) {
  if (frame.png) {
    picture = new Blob([bytesOf(frame.png)], { type: "image/png" });
    await stage?.show(picture);
  }
  tools?.show(frame, connection.isCurrent(frame));
  find("#undo", HTMLButtonElement).disabled = !frame.can_undo;
  find("#redo", HTMLButtonElement).disabled = !frame.can_redo;
  find("#save", HTMLButtonElement).disabled = frame.is_sketch;
  // An older frame would pull a slider back from under the pointer.
  if (!connection.isCurrent(frame)) return;
  sliders?.show(frame.values);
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

for (const type of /** @type {const} */ (["undo", "redo", "new_pose", "new_look", "new_picture"])) {
  onClick(`#${type}`, () => send({ type }));
}

onClick("#save", () => {
  if (!picture) return;
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(picture), download: "posable.png" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
});

document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
  event.preventDefault();
  send({ type: event.shiftKey ? "redo" : "undo" });
});
