// A record's content, as a reader sees it.

import { h } from "../ui/dom.js";
import { cut } from "../ui/format.js";

/** @import { Child } from "../ui/dom.js" */

/** The member that holds the prose, in schemas that have some. */
const PROSE = new Map([
  ["plain-comment.v1", "body"],
  ["resource-opinion.v1", "opinion/text"],
  ["public-gossip.v1", "gossip/text"],
]);

const PREVIEW_CHARACTERS = 900;
const PREVIEW_LINES = 14;

/** @param {AgoraRecord} record */
export function textOf({ "content/schema": schema, content }) {
  const member = PROSE.get(schema);
  return member ? String(content[member] ?? "") : JSON.stringify(content, null, 2);
}

/** @param {string} text */
export const preview = (text) =>
  cut(text, Math.min(PREVIEW_CHARACTERS, text.split("\n", PREVIEW_LINES).join("\n").length));

/**
 * @param {AgoraRecord} record
 * @param {boolean} isWhole
 * @returns {Child[]}
 */
export function contentOf(record, isWhole) {
  const schema = record["content/schema"];
  const { "thread/title": title, "opinion/rating": rating } = record.content;
  const text = isWhole ? textOf(record) : preview(textOf(record));
  const opensThread = schema === "plain-comment.v1" && !record["record/parent"];
  const stars = { class: "stars", role: "img", "aria-label": `${rating} of 5` };
  return [
    opensThread && typeof title === "string" && h("p", { class: "title", dir: "auto" }, title),
    schema === "resource-opinion.v1" &&
      typeof rating === "number" &&
      h("p", stars, "".padEnd(Math.min(5, rating), "★").padEnd(5, "☆")),
    text &&
      (PROSE.has(schema) ? h("p", { class: "prose", dir: "auto" }, text) : h("pre", {}, text)),
  ];
}
