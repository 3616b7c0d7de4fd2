// One topic: its threads, live, and a place to write.

import { comment } from "agora-relay";
import { composer } from "../../records/editor.js";
import { to } from "../../ui/addresses.js";
import { copyButton, field } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { bytes, count, duration } from "../../ui/format.js";
import { recordList } from "../lists.js";
import { client, get, session } from "../session.js";
import { go } from "../stage.js";
import { facts, heading, panel } from "../widgets.js";
import { filterForm, filtersIn } from "./filters.js";
import { firstSteps } from "./first-steps.js";

/** @import { Child } from "../../ui/dom.js" */

/** The limit of `plain-comment.v1`. */
const MOST_TITLE_CHARACTERS = 160;

/** @param {Bounds} bounds */
const describe = ({ max_age_secs: age, max_count: records, max_bytes: size }) =>
  [
    age !== null && `for ${duration(age)}`,
    records !== null && `the last ${count(records, "record")}`,
    size !== null && `up to ${bytes(size)}`,
  ]
    .filter(Boolean)
    .join(", ");

/** @param {Retention} retention */
function retentionPanel(retention) {
  /** @type {[string, Child][]} */
  const byKind = Object.entries(retention.by_kind ?? {}).map(([kind, own]) => [
    kind,
    describe(own),
  ]);
  return panel(
    "Retention",
    facts([
      [
        "Keeps",
        describe(retention) || (byKind.length ? "other kinds without bound" : "without bound"),
      ],
      ...byKind,
      ["Pinned", retention.pin_by_kind?.join(", ")],
      [
        "Whole relay",
        retention.store_max_bytes !== null && `up to ${bytes(retention.store_max_bytes)}`,
      ],
    ]),
  );
}

/**
 * A log outlasts its records, so it tells a topic that was emptied from one that is new.
 * @param {string} topic
 * @returns {Promise<Child>}
 */
async function whyEmpty(topic) {
  const { count: held } = await client.count({ topic, current: true, includeFlagged: true });
  if (held) {
    const link = h("a", { href: to("topic", { key: topic, flagged: true }) }, "Show them");
    return h("p", {}, "This topic's records are all hidden or held back. ", link);
  }
  const hasLog = await get("log", { topic }).then(Boolean, (error) => {
    if (error.status !== 404) throw error;
  });
  return hasLog
    ? "This topic had records. They were erased, withdrawn or removed by retention."
    : h(
        "div",
        { class: "stack" },
        h("p", {}, "No records yet. Write the first."),
        firstSteps(topic),
      );
}

/**
 * @param {string} topic
 * @param {(record: AgoraRecord) => Promise<void>} sent
 */
function topicComposer(topic, sent) {
  const extras = h(
    "details",
    {},
    h("summary", {}, "Title and tags"),
    h(
      "div",
      { class: "fields" },
      field("Title", { name: "title", maxlength: MOST_TITLE_CHARACTERS, dir: "auto" }),
      field("Tags, with commas between", { name: "tags" }),
    ),
  );
  /** @param {(name: string) => string} value */
  function draft(value) {
    const typed = value("tags").normalize().split(",");
    const tags = [...new Set(typed.map((tag) => tag.trim().replace(/^#/, "")))].filter(Boolean);
    const content = { body: value("body"), "thread/title": value("title") || undefined };
    return comment(topic, content.body, { content, "record/tags": tags.length ? tags : undefined });
  }
  return composer({ client, label: "Write in this topic", verb: "Post", extras, draft, sent });
}

/** @type {import("../stage.js").View} */
export async function topicView(query) {
  const topic = (query.get("key") ?? "").normalize();
  /** @type {Retention} */
  const retention = await get("retention", { topic });
  const { selection, isNarrowed } = filtersIn(query);
  const threaded = !isNarrowed && !query.has("flat");
  const list = recordList({
    selection: { topic, ...selection },
    threaded,
    whyEmpty: async () => (isNarrowed ? "No record matches." : whyEmpty(topic)),
  });
  const writer = topicComposer(topic, async (record) =>
    isNarrowed ? go(to("topic", { key: topic })) : list.feed.take([record]),
  );
  const filters = filterForm({
    view: "topic",
    scope: { key: topic },
    query,
    label: "Search this topic",
    more: ["tag", "kind", "author", "flagged", "flat"],
  });
  const tools = h("a", { href: to("spam", { topic }) }, "Hide or erase this topic's records");
  const aside = h(
    "aside",
    { "aria-label": "About this topic" },
    retentionPanel(retention),
    session.isOperator && panel("Operator", tools),
  );
  const children = [
    heading(
      topic,
      threaded ? "The latest threads first." : "The newest first.",
      list.state,
      list.pauseButton,
      copyButton("Copy link", location.href, { class: "quiet" }),
    ),
    h(
      "div",
      { class: "columns" },
      h(
        "div",
        { class: "stack" },
        filters,
        h("div", { class: "panel" }, writer.element),
        list.element,
      ),
      aside,
    ),
  ];
  return { children, parts: [list, writer] };
}
