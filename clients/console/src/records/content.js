// A record's content, as a reader sees it.

import { h, isolated } from "../ui/dom.js";
import { count, cut, shortId } from "../ui/format.js";

/** @import { Child } from "../ui/dom.js" */

/** The member that holds the prose, in schemas that have some. */
const PROSE = new Map([
  ["plain-comment.v1", "body"],
  ["resource-opinion.v1", "opinion/text"],
  ["public-gossip.v1", "gossip/text"],
]);

const ADVICE = new Map([
  ["recommendation/hide", "Recommends hiding "],
  ["recommendation/unhide", "Recommends showing "],
]);

const PREVIEW_CHARACTERS = 900;
const PREVIEW_LINES = 14;
const PREVIEW_REASON = 100;

/** @param {AgoraRecord} record */
export function textOf({ "content/schema": schema, content }) {
  const member = PROSE.get(schema);
  return member ? String(content[member] ?? "") : JSON.stringify(content, null, 2);
}

/** @param {string} text */
export const preview = (text) =>
  cut(text, Math.min(PREVIEW_CHARACTERS, text.split("\n", PREVIEW_LINES).join("\n").length));

/**
 * Records about other records, in words. No marker's shape is checked, so any member can be absent.
 * @param {AgoraRecord} record
 * @param {(id: string) => string} addressOf
 */
function statement({ "content/schema": schema, content }, addressOf) {
  if (schema === "record-withdrawal.v1" && Array.isArray(content.records)) {
    return h("p", {}, `Withdraws ${count(content.records.length, "record")}`);
  }
  const words = ADVICE.get(/** @type {string} */ (content["marker/action"]));
  const [{ kind, id }, reason] = [Object(content.target), content["marker/reason"]];
  if (schema !== "moderation-marker.v1" || !words) return;
  if (kind !== "agora-record" || typeof id !== "string") return;
  const target = h("a", { href: addressOf(id), class: "mono" }, isolated(shortId(id)));
  const why = typeof reason === "string" ? [" for ", isolated(cut(reason, PREVIEW_REASON))] : [];
  return h("p", {}, words, target, ...why);
}

/**
 * @param {AgoraRecord} record
 * @param {{ isWhole: boolean, addressOf: (id: string) => string }} options
 * @returns {Child[]}
 */
export function contentOf(record, { isWhole, addressOf }) {
  const words = statement(record, addressOf);
  if (words) return [words];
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
