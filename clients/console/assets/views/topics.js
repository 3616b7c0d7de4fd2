// The front page: the topics that the reader may see.

import { get, pause } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { bytes, count, number } from "../format.js";
import { go, to } from "../links.js";
import { session } from "../session.js";
import { action, field, form, heading } from "../widgets.js";
import { firstSteps } from "./first-steps.js";

/** @import { View } from "../main.js" */

const TOPICS_AT_ONCE = 200;
const EMPTY_POLL_MS = 2000;

/**
 * @param {AbortSignal} signal
 * @param {string} [since]
 * @returns {Promise<{ topics: TopicSummary[], next_cursor?: string }>}
 */
export const listTopics = (signal, since) =>
  get("topics", { query: { since, limit: TOPICS_AT_ONCE }, signal });

/** @param {AbortSignal} signal */
async function awaitFirstTopic(signal) {
  while (!signal.aborted) {
    await pause(EMPTY_POLL_MS);
    const list = document.hidden ? undefined : await listTopics(signal).catch(() => undefined);
    if (list?.topics.length) return go();
  }
}

/** @param {TopicSummary} summary */
const tile = ({ "topic/key": key, count: records, bytes: size }) =>
  h(
    "li",
    {},
    h("a", { href: to("topic", { key }), dir: "auto", "data-key": `topic ${key}` }, key),
    h("span", { class: "muted" }, `${count(records, "record")} · ${bytes(size)}`),
  );

/** @type {View} */
export async function topicsView(_, signal) {
  let [{ topics, next_cursor: cursor }] = await Promise.all([
    listTopics(signal),
    session.refresh(),
  ]);
  if (!topics.length && !cursor) {
    void awaitFirstTopic(signal);
    return [
      heading("Topics", "A topic exists from its first record on."),
      firstSteps("No topics to show yet", "demo/hello"),
    ];
  }

  const list = h("ul", { class: "tiles" });
  const note = h("p", { class: "muted", role: "status" });
  const more = action("Show more topics", async () => {
    const page = await listTopics(signal, cursor);
    topics = [...topics, ...page.topics];
    cursor = page.next_cursor;
    draw();
  });
  const about = h("span");
  let wanted = "";
  let listedAt = "";

  function draw() {
    const matching = topics.filter((topic) => topic["topic/key"].toLowerCase().includes(wanted));
    redraw(list, matching, () => matching.map(tile));
    const among = cursor ? `None of the first ${number(topics.length)} topics` : "No topic";
    fill(note, !matching.length && `${among} matches. Enter opens the key as you typed it.`);
    more.hidden = !cursor;
    const held = session.status?.storage;
    fill(
      about,
      held &&
        `This relay holds ${count(held.records, "signed record")} in ${count(held.topics, "topic")}.`,
    );
  }

  /** @type {EventListener} */
  const oninput = ({ target }) => {
    wanted = /** @type {HTMLInputElement} */ (target).value.trim().normalize().toLowerCase();
    draw();
  };
  const finder = form(
    (value) => value("key") && go(to("topic", { key: value("key") })),
    field("Filter, or open a key", { name: "key", type: "search", autocomplete: "off", oninput }),
  );
  // Only a list of one page is kept current: paging anew would move what the reader has opened.
  async function update() {
    // Without the totals, which strangers do not get, any poll may have brought news.
    const held = JSON.stringify(session.status?.storage ?? session.status?.time);
    if (held === listedAt || topics.length > TOPICS_AT_ONCE) return;
    ({ topics, next_cursor: cursor } = await listTopics(signal));
    listedAt = held;
    draw();
  }

  draw();
  session.addEventListener("change", () => void update().catch(() => {}), { signal });
  return [heading("Topics", about, finder), list, h("div", { class: "more" }, note, more)];
}
