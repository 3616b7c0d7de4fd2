// Several topics on one stream.

import { fill, h } from "../dom.js";
import { Feed } from "../feed.js";
import { count } from "../format.js";
import { go, to } from "../links.js";
import { follow } from "../stream.js";
import { field, form, heading, panel, toast } from "../widgets.js";
import { listTopics } from "./topics.js";

/** @import { View } from "../main.js" */

/** The relay's limit for one stream. */
const MOST_TOPICS = 32;
/** How many are watched until the reader chooses. */
const TOPICS_UNASKED = 8;

/**
 * @param {string[]} known
 * @param {string[]} chosen
 */
function picker(known, chosen) {
  /** @param {string[]} topic */
  function choose(topic) {
    if (topic.length <= MOST_TOPICS) return go(to("live", { topic, none: !topic.length }));
    toast(`One stream carries ${MOST_TOPICS} topics at most.`);
    go();
  }
  const boxes = [...new Set([...known, ...chosen])].map((key) => {
    const checked = chosen.includes(key);
    const onchange = () =>
      choose(checked ? chosen.filter((other) => other !== key) : [...chosen, key]);
    return field(key, { type: "checkbox", checked, onchange, "data-key": `topic ${key}` });
  });
  const other = form(
    (value) => choose([...new Set([...chosen, value("key")])]),
    field("Add a key", { name: "key", required: true, "data-key": "key" }),
  );
  return panel("Topics", h("div", { class: "choices" }, ...boxes), other);
}

/** @type {View} */
export async function liveView(query, signal) {
  const known = (await listTopics(signal)).topics.map((topic) => topic["topic/key"]);
  const topics = query.size ? query.getAll("topic") : known.slice(0, TOPICS_UNASKED);
  const feed = new Feed({ newestFirst: true, withTopic: true });
  const hint = topics.length ? "Waiting for the next record." : "Choose the topics to watch.";
  const empty = h("div", {}, h("p", { class: "panel waiting" }, hint));
  /** @param {AgoraRecord[]} records */
  const receive = (records) => {
    fill(empty);
    feed.addLive(records);
  };
  const aside = h("aside", { "aria-label": "Choice of topics" }, picker(known, topics));
  return [
    heading(
      "Live",
      `New records in ${count(topics.length, "topic")}, as they arrive.`,
      topics.length > 0 && follow({ topics, signal, receive }),
    ),
    h("div", { class: "columns" }, h("div", {}, empty, feed.element), aside),
  ];
}
