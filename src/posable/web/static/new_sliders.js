/** @import { Send } from "./connection.js" */
/** @import { Files } from "./files.js" */
/** @import { Hello } from "./protocol.js" */
import { choose } from "./choosers.js";
import { find, onClick } from "./elements.js";

/**
 * Makes the form work that adds a slider from the last step or from a direction's file, and the controls of a rig.
 * @param {Send} send
 * @param {Files} files
 * @param {Hello} hello
 */
export function watchNewSliders(send, files, hello) {
  const title = find("#new_title", HTMLInputElement);
  title.maxLength = hello.max_title;
  find("#new_slider_form", HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    send({ type: "add_step_slider", title: title.value });
    title.value = "";
  });
  onClick("#slider_from_file", () =>
    choose(".npy,.npz,.pt,.safetensors", async (file) => {
      const upload = await files.uploadFor("direction", file);
      const stem = file.name.replace(/\.[^.]*$/, "").slice(0, hello.max_title);
      if (upload) send({ type: "add_direction_slider", title: title.value.trim() || stem, upload });
      if (upload) title.value = "";
    }),
  );
  onClick("#add_rig", () => choose(".toml", (file) => files.openRig(file)));
}
