/** @import { Send } from "./connection.js" */
/** @import { Data } from "./dropped.js" */
/** @import { Files } from "./files.js" */
/** @import { Hello, State } from "./protocol.js" */
import { chooseMany } from "./choosers.js";
import { chosenData, droppedData, isCollection } from "./dropped.js";
import { create, find, onClick } from "./elements.js";
import { problemOf } from "./requests.js";

const THUMBNAILS = 4;
const THUMBNAIL_SIDE = 128;

/** The dialog that makes a slider from two sets of examples. It keeps them until the slider is there, in case that fails. */
export class Examples {
  #dialog = find("#examples", HTMLDialogElement);
  #title = find("#example_title", HTMLInputElement);
  #sets = [new ExampleSet("#low"), new ExampleSet("#high")];
  /** @type {string[]} */
  #taken = [];
  /** @type {string | null} The title of the slider that is being made from what the dialog holds. */
  #awaited = null;

  /**
   * @param {Send} send
   * @param {Files} files
   * @param {Hello} hello
   */
  constructor(send, files, hello) {
    this.#title.maxLength = hello.max_title;
    onClick("#new_slider", () => {
      this.#awaited = null;
      sayProblem("");
      this.#dialog.showModal();
    });
    this.#dialog.addEventListener("drop", (event) => {
      event.preventDefault();
      event.stopPropagation(); // or the page would train on them
      const target = this.#sets.find(({ element }) => event.composedPath().includes(element));
      if (!target) sayProblem("Drop the pictures on one of the two boxes.");
      else if (event.dataTransfer) droppedData(event.dataTransfer).then((data) => target.fill(data), (error) => sayProblem(problemOf(error)));
    });
    find("#examples_form", HTMLFormElement).addEventListener("submit", async (event) => {
      event.preventDefault();
      const title = this.#title.value.trim();
      const [lows, highs] = this.#sets.map(({ data }) => data);
      if (!lows || !highs) return sayProblem("Give pictures for both ends of the slider.");
      if (!title || this.#taken.includes(title)) return sayProblem("Give it a name that no other slider has.");
      this.#dialog.close();
      this.#awaited = title;
      const low = await files.uploadPictures(lows);
      const high = low && (await files.uploadPictures(highs));
      if (low && high) send({ type: "add_slider", title, low, high });
    });
  }

  /** @param {State["titles"]} titles */
  show(titles) {
    this.#taken = Object.values(titles);
    if (this.#awaited === null || !this.#taken.includes(this.#awaited)) return;
    this.#awaited = null;
    this.#title.value = "";
    for (const set of this.#sets) set.fill(null);
  }
}

/** One of the dialog's two boxes, with the pictures that the user has given it. */
class ExampleSet {
  /** @type {Data | null} */
  data = null;
  element;
  #selector;

  /** @param {string} selector */
  constructor(selector) {
    this.#selector = selector;
    this.element = find(selector, HTMLElement);
    for (const what of /** @type {const} */ (["folder", "files"])) {
      onClick(`${selector} .choose-${what}`, () => chooseMany(what, (files) => this.fill(chosenData(files))));
    }
    this.fill(null);
  }

  /** @param {Data | null} data  replaces what the box held */
  fill(data) {
    if (data?.files.length === 0) return sayProblem("That holds no files.");
    sayProblem("");
    this.data = data;
    const files = data?.files.map(({ file }) => file) ?? [];
    const count = files.length === 1 && isCollection(files[0]) ? "" : `: ${files.length} ${files.length === 1 ? "file" : "files"}`;
    find(`${this.#selector} .held`, HTMLElement).textContent = data ? `${data.title}${count}` : "Drop a folder, a zip or pictures here.";
    const pictures = files.filter(({ type }) => type.startsWith("image/")).slice(0, THUMBNAILS);
    find(`${this.#selector} .samples`, HTMLElement).replaceChildren(...pictures.map(thumbnailOf));
  }
}

/** @param {File} file  its canvas is taken away again if the browser cannot decode it */
function thumbnailOf(file) {
  const canvas = create("canvas", { width: THUMBNAIL_SIDE, height: THUMBNAIL_SIDE });
  createImageBitmap(file, { resizeWidth: THUMBNAIL_SIDE, resizeQuality: "medium" }).then(
    (bitmap) => {
      canvas.height = bitmap.height;
      canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
    },
    () => canvas.remove(),
  );
  return canvas;
}

/** @param {string} text */
function sayProblem(text) {
  find("#examples_problem", HTMLElement).textContent = text;
}
