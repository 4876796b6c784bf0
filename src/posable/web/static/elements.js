/**
 * The element that the page is known to hold.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page has no ${selector}`);
  return element;
}

/**
 * @param {string} selector
 * @param {() => void} action
 */
export function onClick(selector, action) {
  find(selector, HTMLButtonElement).addEventListener("click", action);
}

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
export function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  return element;
}

/**
 * Strings among the children stay text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[NoInfer<Tag>]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * A small picture to click.
 * @param {string} src
 * @param {string} caption
 * @param {() => void} choose
 * @param {() => void} [remove]
 */
export function tile(src, caption, choose, remove) {
  const picture = create("button", { onclick: choose }, create("img", { src, alt: "" }), create("span", {}, caption));
  const cross = remove ? [create("button", { className: "remove", ariaLabel: `Remove ${caption}`, onclick: remove }, "×")] : [];
  return create("div", { className: "tile" }, picture, ...cross);
}
