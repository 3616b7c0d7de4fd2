// The parts of a record's card that only show it.

import { to } from "../ui/addresses.js";
import { badge, when } from "../ui/controls.js";
import { h, isolated, svg } from "../ui/dom.js";
import { authorName } from "./author.js";
import { CAN_SIGN, identity } from "./identity.js";

/**
 * @typedef {object} Setting Where a card stands.
 * @property {string} [consoleUrl] Given outside the console, for links into it.
 * @property {boolean} [withTopic]
 * @property {typeof import("./content.js").contentOf} [bodyOf] In place of the content alone.
 */

/** @type {Record<string, { label: string, tone: string, meaning: string } | undefined>} */
export const FLAGS = {
  hidden: { label: "hidden", tone: "bad", meaning: "The operator or a moderator hid this." },
  revoked: { label: "revoked", tone: "bad", meaning: "The key that signed this is revoked here." },
  clock_skew: { label: "dated ahead", tone: "warn", meaning: "This is kept back until it is due." },
};

/** @param {string[]} flags Those of a post whose record is not shown. */
export function whyMissing(flags) {
  if (flags.includes("gone")) return "This was withdrawn or removed.";
  const meanings = flags.map((flag) => FLAGS[flag]?.meaning);
  return meanings.find(Boolean) ?? "This answers something that is not on this relay.";
}

/**
 * @param {Setting} setting
 * @param {string} id
 */
export const recordAddress = ({ consoleUrl = "" }, id) => consoleUrl + to("record", { id });

/** @param {AgoraRecord} record */
export const isMine = (record) => record["author/participant-id"] === identity.key?.author;

function seal() {
  if (!CAN_SIGN) return badge("not verified", "warn");
  const words = "Signature verified in this browser";
  const tick = svg("path", { d: "M3 8.5l3.2 3.2L13 4.5" });
  const icon = svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, tick);
  return h("span", { class: "seal", role: "img", title: words, "aria-label": words }, icon);
}

/**
 * @param {AgoraRecord} record
 * @param {string[]} flags
 * @param {Setting} setting
 * @param {boolean} isEdited
 */
export function header(record, flags, setting, isEdited) {
  const { "topic/key": key, "author/participant-id": author, "record/kind": kind } = record;
  const permalink = { href: recordAddress(setting, record["record/id"]), "data-key": "open" };
  const topic = h("a", { href: to("topic", { key }), "data-key": "topic" }, isolated(key));
  return h(
    "div",
    { class: "byline" },
    authorName(author, setting.consoleUrl ? undefined : to("topic", { key, author })),
    seal(),
    isMine(record) && badge("you", "you"),
    author.startsWith("nym:") && badge("pseudonym"),
    isEdited && badge("edited"),
    kind !== "comment" && badge(isolated(kind)),
    ...flags.map((flag) => FLAGS[flag] && badge(FLAGS[flag].label, FLAGS[flag].tone)),
    setting.withTopic && h("span", {}, "in ", topic),
    h("a", { class: "permalink", ...permalink }, when(record["authored/at"])),
  );
}
