import { create, find } from "./elements.js";

/**
 * Opens the browser's chooser for one file.
 * @param {string} accept
 * @param {(file: File) => void} use
 */
export function choose(accept, use) {
  open({ accept }, ([file]) => use(file));
}

/**
 * Opens the browser's chooser for any number of files, or for a folder.
 * @param {"files" | "folder"} what
 * @param {(files: File[]) => void} use
 */
export function chooseMany(what, use) {
  open({ multiple: what === "files", webkitdirectory: what === "folder" }, use);
}

/**
 * @param {{accept?: string, multiple?: boolean, webkitdirectory?: boolean}} options
 * @param {(files: File[]) => void} use
 */
function open(options, use) {
  const chooser = create("input", { id: "chooser", type: "file", hidden: true, ...options });
  find("#chooser", HTMLInputElement).replaceWith(chooser);
  chooser.onchange = () => chooser.files?.length && use([...chooser.files]);
  chooser.click();
}
