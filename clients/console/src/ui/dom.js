// Building elements. A string always becomes a text node, so no record can become markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | EventListener>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function under `onclick` is a listener for `click`.
 * @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/** @typedef {Document | ShadowRoot} Root The console's page, or one comment section. */

/** @param {Node} node One that is on show. */
export const rootOf = (node) => /** @type {Root} */ (node.getRootNode());

/**
 * The control within `element` that has the keyboard.
 * @param {Element} element
 */
export function focusIn(element) {
  const focused = rootOf(element).activeElement;
  return focused instanceof HTMLElement && element.contains(focused) ? focused : undefined;
}

/**
 * @param {Element} element
 * @param {string | undefined} key
 * @returns {HTMLElement | null} The control within `element` that has this `data-key`.
 */
export const control = (element, key) =>
  key ? element.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Redraws only if `data` has changed, so that updates spare the reader's selection. The focus
 * returns to the control with the same `data-key`.
 * @param {Element} element
 * @param {unknown} data
 * @param {() => Child[]} draw
 */
export function redraw(element, data, draw) {
  const text = JSON.stringify([data]);
  if (drawnFrom.get(element) === text) return;
  drawnFrom.set(element, text);
  const key = focusIn(element)?.dataset.key;
  fill(element, ...draw());
  control(element, key)?.focus({ preventScroll: true });
}

/**
 * A stranger's words within a line. Whatever they do to the direction of writing ends with them.
 * @param {string} text
 */
export const isolated = (text) => h("bdi", {}, text);
