// One record, as a reader sees it.

import { h } from "./dom.js";
import { to } from "./links.js";
import { authorLink, badge, recordLink, topicLink, when } from "./widgets.js";

/** @type {Record<Flag, { label: string, tone: string, meaning: string }>} */
export const FLAGS = {
  hidden: { label: "hidden", tone: "bad", meaning: "The operator or a trusted moderator hid it." },
  revoked: { label: "revoked", tone: "bad", meaning: "Its author or its delegation is revoked." },
  clock_skew: {
    label: "dated ahead",
    tone: "warn",
    meaning: "It stays out of pages until it is due.",
  },
  dangling: {
    label: "dangling",
    tone: "warn",
    meaning: "A record that it points to has not arrived.",
  },
};

/** @type {Map<string, string>} The member that holds the prose, in schemas that have some. */
const PROSE = new Map([
  ["plain-comment.v1", "body"],
  ["resource-opinion.v1", "opinion/text"],
  ["public-gossip.v1", "gossip/text"],
]);

const PREVIEW_CHARACTERS = 900;
const PREVIEW_LINES = 14;
const PREVIEW_SUBJECTS = 8;
const PREVIEW_REASON = 100;

/** @param {string} text */
const preview = (text) => text.slice(0, PREVIEW_CHARACTERS).split("\n", PREVIEW_LINES).join("\n");

const ADVICE = new Map([
  ["recommendation/hide", "Recommends hiding "],
  ["recommendation/unhide", "Recommends showing "],
]);

/**
 * A moderation marker in words. The relay checks no marker's shape, so any member can be absent.
 * @param {AgoraRecord} record
 */
function advice({ "content/schema": schema, content: marker }) {
  const words = ADVICE.get(/** @type {string} */ (marker["marker/action"]));
  const [{ kind, id }, reason] = [Object(marker.target), marker["marker/reason"]];
  if (schema !== "moderation-marker.v1" || !words) return;
  if (kind !== "agora-record" || typeof id !== "string") return;
  const why = typeof reason === "string" && h("bdi", {}, ` for ${reason.slice(0, PREVIEW_REASON)}`);
  return h("p", {}, words, recordLink(id), why);
}

/**
 * @param {AgoraRecord} record
 * @param {boolean} whole
 */
function content(record, whole) {
  const marker = advice(record);
  if (marker) return [marker];
  const schema = record["content/schema"];
  const { "thread/title": title, "opinion/rating": rating } = record.content;
  const member = PROSE.get(schema);
  const text = member
    ? String(record.content[member] ?? "")
    : JSON.stringify(record.content, null, 2);
  const shown = whole ? text : preview(text);
  const stars = schema === "resource-opinion.v1" && typeof rating === "number" && rating;
  return [
    schema === "plain-comment.v1" &&
      typeof title === "string" &&
      h("p", { class: "title", dir: "auto" }, title),
    stars !== false &&
      h(
        "p",
        { class: "stars", role: "img", "aria-label": `${stars} of 5` },
        "★".repeat(stars).padEnd(5, "☆"),
      ),
    shown && (member ? h("p", { class: "prose", dir: "auto" }, shown) : h("pre", {}, shown)),
    shown !== text && h("a", { href: to("record", { id: record["record/id"] }) }, "Read it all"),
  ];
}

/** @param {Subject} subject */
function subjectLink({ "resource/kind": kind, "resource/id": id }) {
  // To the relay's own page about it: an id that looks like a URL is still a stranger's text.
  const href = to("subject", { kind, id });
  return h(
    "a",
    { class: "chip", href },
    h("span", { class: "muted" }, kind),
    " ",
    h("bdi", {}, id),
  );
}

/**
 * @param {AgoraRecord} record
 * @param {object} options
 * @param {Flag[]} [options.flags]
 * @param {boolean} [options.withTopic]
 * @param {boolean} [options.whole]
 */
export function card(record, { flags = [], withTopic = false, whole = false }) {
  const { "record/id": id, "topic/key": key, "author/participant-id": author } = record;
  const { "record/parent": parent, "record/supersedes": replaced } = record;
  const subjects = record["record/about"]?.slice(0, whole ? undefined : PREVIEW_SUBJECTS) ?? [];
  return h(
    "article",
    { class: "card" },
    h(
      "header",
      {},
      authorLink(author, to("topic", { key, author })),
      author.startsWith("nym:") && badge("nym"),
      record["record/kind"] !== "comment" && badge(record["record/kind"]),
      ...flags.map((flag) => badge(FLAGS[flag].label, `${FLAGS[flag].tone} ${flag}`)),
      withTopic && h("span", {}, "in ", topicLink(key)),
      h("a", { class: "permalink", href: to("record", { id }) }, when(record["authored/at"])),
    ),
    parent && h("p", { class: "relation parent" }, "In reply to ", recordLink(parent)),
    replaced && h("p", { class: "relation" }, "Supersedes ", recordLink(replaced)),
    ...content(record, whole),
    h(
      "footer",
      {},
      ...subjects.map(subjectLink),
      ...(record["record/tags"] ?? []).map((tag) => h("bdi", { class: "chip muted" }, `#${tag}`)),
    ),
  );
}
