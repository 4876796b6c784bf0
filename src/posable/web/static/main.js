/** @import { Frame, Hello, Message } from "./connection.js" */
import { Connection } from "./connection.js";
import { find } from "./elements.js";
import { Sliders } from "./sliders.js";
import { Stage } from "./stage.js";

/** @type {Stage | undefined} */
let stage;
/** @type {Sliders | undefined} */
let sliders;
/** @type {Blob | undefined} */
let picture;

const connection = new Connection(
  async (reply) => {
    if (reply.type === "hello") begin(reply);
    else if (reply.type === "frame") await show(reply);
    else notify(reply.message);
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
  find("#title", HTMLElement).textContent = `${hello.title}, ${hello.resolution} px`;
  find("#credit", HTMLElement).textContent = [hello.credit, hello.license].filter(Boolean).join(" Licence: ");
  stage = new Stage(hello.resolution, send);
  sliders = new Sliders(hello.sliders, send);
}

/** @param {Frame} frame */
async function show(frame) {
  picture = new Blob([Uint8Array.from(atob(frame.png), (byte) => byte.charCodeAt(0))], { type: "image/png" });
  await stage?.show(picture, frame.point);
  find("#undo", HTMLButtonElement).disabled = !frame.can_undo;
  find("#redo", HTMLButtonElement).disabled = !frame.can_redo;
  find("#save", HTMLButtonElement).disabled = false;
  // An older frame would pull a slider back from under the pointer.
  if (!connection.isCurrent(frame)) return;
  sliders?.show(frame.values);
  document.body.ariaBusy = String(frame.solving);
}

for (const type of /** @type {const} */ (["undo", "redo", "new_pose", "new_look", "new_picture"])) {
  find(`#${type}`, HTMLButtonElement).addEventListener("click", () => send({ type }));
}

find("#save", HTMLButtonElement).addEventListener("click", () => {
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
