/** The tab's work and model. They are kept in the address, so that a reload, a bookmark and Back all find them. */
export const place = new URLSearchParams(location.hash.slice(1) || sessionStorage.getItem("place") || "");
window.addEventListener("hashchange", () => location.reload());
// The token is in a cookie by now, and would otherwise be passed on with a copied address or a screenshot.
history.replaceState(null, "", location.pathname + location.hash);
let shownHash = location.hash;

/**
 * Writes the tab's work and model into the address.
 * @param {string} work
 * @param {string} model
 * @param {boolean} isNew  whether the work is not on disk yet, so that a reload must not report it as missing
 */
export function rememberPlace(work, model, isNew) {
  // The user is leaving for other work, and writing the address now would cancel that.
  if (location.hash !== shownHash) return;
  place.set("work", work);
  place.set("model", model);
  if (isNew) place.set("new", "1");
  else place.delete("new");
  if (location.hash !== `#${place}`) history.replaceState(null, "", `#${place}`);
  shownHash = location.hash;
  sessionStorage.setItem("place", String(place));
}

/**
 * Leaves the current work for other work, or for new work on a model.
 * @param {{work: string} | {model: string}} other
 */
export function goTo(other) {
  location.hash = String(new URLSearchParams(other));
}

/**
 * Returns the address of one of this tab's resources on the server.
 * @param {string} path
 * @param {Record<string, string | number>} query
 */
export function addressOf(path, query = {}) {
  const pairs = Object.entries(query).map(([key, value]) => [key, String(value)]);
  return `tabs/${place.get("work")}/${path}?${new URLSearchParams(pairs)}`;
}
