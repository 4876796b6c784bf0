/**
 * Returns the element that a selector names. It throws if the page has no such element of that type.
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
 * Calls an action whenever a button is clicked.
 * @param {string} selector
 * @param {() => void} action
 */
export function onClick(selector, action) {
  find(selector, HTMLButtonElement).addEventListener("click", action);
}

/**
 * Creates an SVG element.
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
export function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  return element;
}

/**
 * Creates an HTML element. Strings among the children become text, never markup.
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
 * Creates a button that shows a small picture and a caption, with a second button to remove it if `remove` is given.
 * @param {string} src  if it is empty, there is only the caption
 * @param {string} caption
 * @param {() => void} choose
 * @param {() => void} [remove]
 */
export function tile(src, caption, choose, remove) {
  const image = src ? [create("img", { src, alt: "" })] : [];
  const picture = create("button", { onclick: choose }, ...image, create("span", {}, caption));
  const cross = remove ? [create("button", { className: "remove", ariaLabel: `Remove ${caption}`, onclick: remove }, "×")] : [];
  return create("div", { className: "tile" }, picture, ...cross);
}
