/**
 * Makes a request and returns the response. A failure is thrown as a sentence for the user.
 * @param {string} address
 * @param {RequestInit} options
 */
export async function respond(address, options) {
  const response = await fetch(address, options).catch((error) => {
    throw options.signal?.aborted ? error : new Error(`The editor is out of reach${options.body ? ", or a file cannot be read" : ""}.`);
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * Makes a request as `respond` does, and returns its JSON if it has any.
 * @param {string} method
 * @param {string} address
 * @param {{query?: Record<string, string>, body?: Blob | FormData, signal?: AbortSignal}} options
 */
export async function request(method, address, { query, body, signal } = {}) {
  const response = await respond(`${address}${address.includes("?") ? "&" : "?"}${new URLSearchParams(query)}`, { method, body, signal });
  return response.status === 204 ? undefined : response.json();
}

/**
 * Returns what to tell the user of a failed request, which is nothing if they cancelled it.
 * @param {unknown} error
 */
export function problemOf(error) {
  return error instanceof Error && error.name !== "AbortError" ? error.message : "";
}
