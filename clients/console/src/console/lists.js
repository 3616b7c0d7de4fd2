// The console's lists of records, whose cards say more than a comment section's.

import { contentOf } from "../records/content.js";
import { RecordList } from "../records/list.js";
import { to } from "../ui/addresses.js";
import { h, isolated } from "../ui/dom.js";
import { count, cut } from "../ui/format.js";
import { client } from "./session.js";
import { recordLink } from "./widgets.js";

/**
 * @typedef {object} Look
 * @property {boolean} [withTopic]
 * @property {string} [subject] One that all the cards are about, and that need not be repeated.
 */

const ADVICE = new Map([
  ["recommendation/hide", "Recommends hiding "],
  ["recommendation/unhide", "Recommends showing "],
]);

const PREVIEW_REASON = 100;
const MOST_SUBJECTS = 8;
const SUBJECT_CHARACTERS = 80;

/**
 * Records about other records, in words. No marker's shape is checked, so any member can be absent.
 * @param {AgoraRecord} record
 */
function statement({ "content/schema": schema, content }) {
  if (schema === "record-withdrawal.v1" && Array.isArray(content.records)) {
    return h("p", {}, `Withdraws ${count(content.records.length, "record")}`);
  }
  const words = ADVICE.get(/** @type {string} */ (content["marker/action"]));
  const [{ kind, id }, reason] = [Object(content.target), content["marker/reason"]];
  if (schema !== "moderation-marker.v1" || !words) return;
  if (kind !== "agora-record" || typeof id !== "string") return;
  const why = typeof reason === "string" ? [" for ", isolated(cut(reason, PREVIEW_REASON))] : [];
  return h("p", {}, words, recordLink(id), ...why);
}

/**
 * Its subjects and tags. An id that looks like a URL is still a stranger's text, so each leads to
 * the console's own page about it.
 * @param {AgoraRecord} record
 * @param {Look} look
 */
function chips(record, { subject, withTopic }) {
  const subjects = (record["record/about"] ?? [])
    .filter((one) => one["resource/id"] !== subject)
    .slice(0, MOST_SUBJECTS)
    .map(({ "resource/kind": kind, "resource/id": id }) =>
      h(
        "a",
        { class: "chip", href: to("subject", { kind, id }) },
        h("bdi", { class: "muted" }, kind),
        " ",
        isolated(cut(id, SUBJECT_CHARACTERS)),
      ),
    );
  const tags = (record["record/tags"] ?? []).map((tag) => {
    const href = withTopic ? to("search", { tag }) : to("topic", { key: record["topic/key"], tag });
    return h("a", { class: "chip", href }, "#", isolated(tag));
  });
  return h("div", { class: "chips" }, ...subjects, ...tags);
}

/** @param {ConstructorParameters<typeof RecordList>[1]} options */
export function recordList(options) {
  const { topic, about } = options.selection;
  const look = { withTopic: typeof topic !== "string", subject: about?.id.normalize() };
  /** @type {typeof contentOf} */
  function bodyOf(record, isWhole) {
    const words = statement(record);
    return [...(words ? [words] : contentOf(record, isWhole)), chips(record, look)];
  }
  return new RecordList(client, { ...options, setting: { withTopic: look.withTopic, bodyOf } });
}
