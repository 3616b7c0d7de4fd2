// How an author looks.

import { h, svg } from "../ui/dom.js";
import { shortAuthor } from "../ui/format.js";

/**
 * A short name with a pattern drawn from the key. Both help the eye and prove nothing.
 * @param {string} author
 * @param {string} [href]
 */
export function authorName(author, href) {
  let hash = 0x811c9dc5;
  for (const character of author) {
    hash = Math.imul(hash ^ character.charCodeAt(0), 0x01000193) >>> 0;
  }
  let d = "";
  for (let bit = 0; bit < 15; bit++) {
    const [x, y] = [bit % 3, Math.floor(bit / 3)];
    if ((hash >>> (bit + 12)) & 1) d += `M${1 + x} ${1 + y}h1v1h-1zM${5 - x} ${1 + y}h1v1h-1z`;
  }
  const pattern = svg("svg", { viewBox: "0 0 7 7", "aria-hidden": "true" }, svg("path", { d }));
  pattern.style.setProperty("--hue", String(hash % 360));
  const attributes = { href, title: author, class: "author mono", "data-key": "writer" };
  return h(href ? "a" : "span", attributes, pattern, shortAuthor(author));
}
