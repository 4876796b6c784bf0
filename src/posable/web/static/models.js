import { saveAs } from "./files.js";
import { respond } from "./requests.js";

/**
 * Makes the browser save the Library's copy of a model.
 * @param {string} key
 * @param {string} title  the file is named after it, less any suffix of the file that the model came from
 * @param {AbortSignal} [signal]
 */
export async function saveModel(key, title, signal) {
  const response = await respond(`library/models/${key}`, { signal });
  saveAs(await response.blob(), `${title.replace(/\.[a-z]+$/i, "")}.safetensors`);
}
