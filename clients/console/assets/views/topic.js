// One topic: its newest records, live, with filters and its retention.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { Feed, PAGE_SIZE, readForward } from "../feed.js";
import { bytes, count, duration } from "../format.js";
import { go, to } from "../links.js";
import { follow } from "../stream.js";
import { action, facts, field, form, heading, panel, sentence } from "../widgets.js";
import { firstSteps } from "./first-steps.js";

/** @import { Child } from "../dom.js" */
/** @import { View } from "../main.js" */
/** @typedef {{ topic: string, kind: string | null, include_flagged: boolean }} Selection */

/**
 * @param {Selection} selection
 * @param {Feed} feed
 * @param {AbortSignal} signal
 */
async function readNewest(selection, feed, signal) {
  const { topic, kind } = selection;
  const footer = h("div", { class: "more" });
  const older = action("Show older records", loadOlder);
  const empty = h("div");
  /** @type {string | undefined} */
  let since;
  let hasLetGo = false;

  async function loadOlder() {
    const query = { ...selection, since, back: PAGE_SIZE, limit: PAGE_SIZE };
    /** @type {Page} */
    const page = await get("records", { query, signal });
    if (hasLetGo) return page;
    since = page.start_cursor;
    feed.addEarlier(page);
    if (since && !older.isConnected) fill(footer, older);
    if (!since) fill(footer, feed.size > 0 && h("p", { class: "muted" }, "The topic begins here."));
    return page;
  }

  /** @param {AgoraRecord[]} records */
  function receive(records) {
    const wanted = records.filter((record) => !kind || record["record/kind"] === kind);
    if (wanted.length) fill(empty);
    if (!feed.addLive(wanted) || hasLetGo) return;
    hasLetGo = true;
    const again = h("button", { type: "button", onclick: () => go() }, "Reload to page back");
    fill(footer, h("p", { class: "muted" }, "Older records have left this list."), again);
  }

  const { resume_cursor } = await loadOlder();
  if (!feed.size && !since) {
    const none = h("p", { class: "muted" }, "No record matches.");
    fill(empty, kind ? none : firstSteps("No records to show yet", topic));
  }
  return {
    list: h("div", {}, empty, feed.element, footer),
    controls: follow({ topics: [topic], since: resume_cursor, signal, receive }),
  };
}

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
 * @param {string} key
 * @param {URLSearchParams} query
 */
function filterPanel(key, query) {
  /**
   * @param {string} label
   * @param {string} name
   * @param {string} placeholder
   */
  const text = (label, name, placeholder) =>
    field(label, { name, placeholder, value: query.get(name) ?? "", "data-key": name });
  /**
   * @param {string} label
   * @param {string} name
   */
  const box = (label, name) =>
    field(label, {
      name,
      type: "checkbox",
      checked: query.has(name),
      "data-key": name,
      onchange: () => filters.requestSubmit(),
    });
  const names = ["kind", "author", "flagged", "flat"];
  const filters = form(
    (value) =>
      go(to("topic", { key, ...Object.fromEntries(names.map((name) => [name, value(name)])) })),
    text("Kind", "kind", "comment"),
    text("Author", "author", "participant:did:key:z…"),
    box("Show flagged", "flagged"),
    box("List without threads", "flat"),
    h(
      "div",
      { class: "row" },
      h("button", { "data-key": "apply" }, "Apply"),
      names.some((name) => query.has(name)) && h("a", { href: to("topic", { key }) }, "Clear"),
    ),
  );
  return panel("Filter", filters);
}

/** @type {View} */
export async function topicView(query, signal) {
  const [topic, author] = [query.get("key") ?? "", query.get("author")];
  const selection = { topic, kind: query.get("kind"), include_flagged: query.has("flagged") };
  /** @type {Retention} */
  const retention = await get("retention", { query: { topic }, signal });
  const feed = new Feed({ newestFirst: !author, threaded: !query.has("flat") });
  // The relay can count back through a topic or a kind, but not through one author's records.
  const reading = author
    ? readForward("records", { ...selection, author }, feed, signal).then((list) => ({
        list,
        controls: null,
      }))
    : readNewest(selection, feed, signal);
  // A mistyped filter must stay on show, to be mended.
  const { list, controls } = await reading.catch((error) => ({
    list: h("p", { class: "problem", role: "alert" }, sentence(error)),
    controls: null,
  }));
  const aside = h(
    "aside",
    { "aria-label": "About this topic" },
    filterPanel(topic, query),
    retentionPanel(retention),
  );
  return [
    heading(topic, author ? "One author's records, oldest first." : "The newest first.", controls),
    h("div", { class: "columns" }, list, aside),
  ];
}
