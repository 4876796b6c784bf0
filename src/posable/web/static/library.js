/** @import { Hello } from "./connection.js" */
/** @import { Files } from "./files.js" */
import { goTo } from "./connection.js";
import { create, find, onClick, tile } from "./elements.js";
import { choose } from "./files.js";
import { notify } from "./notices.js";

const GENERATOR_PART = 64; // of a model's key

/**
 * The dialog of other models and earlier work.
 * @param {Files} files
 * @param {Hello} hello
 */
export function watchLibrary(files, hello) {
  const dialog = find("#library", HTMLDialogElement);
  onClick("#open_library", () => fill().then(() => dialog.showModal(), () => notify("The editor is out of reach.")));
  onClick("#open_model", () => choose("", (file) => (dialog.close(), files.openModel(file))));
  onClick("#open_session", () => choose(".posable", (file) => (dialog.close(), files.openSession(file))));

  async function fill() {
    /** @type {{models: Record<string, string>, recent: {id: string, title: string, model: string, time: number}[]}} */
    const { models, recent } = await (await fetch("library")).json();
    const buttons = Object.entries(models).map(([model, title]) =>
      create("button", { textContent: title, title: "Begin new work with this model", onclick: () => goTo({ model }) }),
    );
    find("#models", HTMLElement).replaceChildren(...buttons);
    const tiles = recent.map(({ id, title, model, time }) => {
      const when = new Date(time * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
      const open = () => (location.hash.includes(id) ? dialog.close() : goTo({ work: id }));
      const item = tile(`library/${id}`, `${model === hello.model ? "" : `${title}, `}${when}`, open, () => forget(id));
      if (!Object.keys(models).some((key) => key.startsWith(model.slice(0, GENERATOR_PART)))) Object.assign(item.firstElementChild ?? {}, { disabled: true, title: "Its model is not open" });
      return item;
    });
    find("#recent", HTMLElement).replaceChildren(...tiles);
  }

  /** @param {string} id */
  async function forget(id) {
    if (!confirm("Delete this work for good?")) return;
    const response = await fetch(`library/${id}`, { method: "DELETE" });
    if (response.ok) await fill();
    else notify(await response.text());
  }
}
