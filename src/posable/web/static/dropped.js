/**
 * A set of pictures as the user gave it. A file's path is relative to the folder, or empty if the file is the whole data.
 * @typedef {{title: string, files: {path: string, file: File}[]}} Data
 */

const ARCHIVE_OR_VIDEO = /\.(zip|tar|tgz|gz|bz2|xz|mp4|m4v|mov|mkv|webm|avi)$/i;

/**
 * Returns whether a file by itself holds a set of pictures: an archive or a video.
 * @param {File} file
 */
export function isCollection(file) {
  return file.type.startsWith("video/") || ARCHIVE_OR_VIDEO.test(file.name);
}

/**
 * Returns the data in the files of a file chooser, which may be those of a folder.
 * @param {File[]} files
 */
export function chosenData(files) {
  return dataOf(files.map((file) => ({ path: file.webkitRelativePath || file.name, file })));
}

/**
 * Returns whether a drop holds a folder.
 * @param {DataTransfer} transfer
 */
export function hasFolder(transfer) {
  return entriesOf(transfer).some((entry) => entry.isDirectory);
}

/**
 * Returns the data in dropped files and folders, at any depth. It must be called during the drop's event.
 * @param {DataTransfer} transfer
 */
export async function droppedData(transfer) {
  if (!hasFolder(transfer)) return chosenData([...transfer.files]);
  const found = await Promise.all(entriesOf(transfer).map(filesIn)).catch(() => {
    throw new Error("Some of those files cannot be read.");
  });
  return dataOf(found.flat());
}

/** @param {DataTransfer} transfer */
function entriesOf(transfer) {
  return [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
}

/**
 * Names the data after its one folder or file, if it has only one.
 * @param {Data["files"]} files
 * @returns {Data}
 */
function dataOf(files) {
  const [title, ...others] = new Set(files.map(({ path }) => path.split("/")[0]));
  if (title === undefined || others.length) return { title: "pictures", files };
  return { title, files: files.map(({ path, file }) => ({ path: path.slice(title.length + 1), file })) };
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Data["files"]>}
 */
async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  // A reader gives about a hundred entries at a time, and then none.
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat();
    found.push(...(await Promise.all(entries.map(filesIn))));
  }
}
