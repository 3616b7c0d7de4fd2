// The front page: the topics that the reader may see.

import { to } from "../../ui/addresses.js";
import { action, badge, explain, field, form } from "../../ui/controls.js";
import { fill, h, isolated, redraw } from "../../ui/dom.js";
import { bytes, count } from "../../ui/format.js";
import { get, session } from "../session.js";
import { go } from "../stage.js";
import { heading } from "../widgets.js";
import { firstSteps } from "./first-steps.js";

/** @import { TopicSummary } from "agora-relay" */

const TOPICS_AT_ONCE = 200;
const EMPTY_POLL_MS = 2000;
const FIRST_TOPIC = "demo/hello";

/**
 * @param {{ since?: string, prefix?: string }} [query]
 * @returns {Promise<TopicList>}
 */
export const listTopics = (query) => get("topics", { ...query, limit: TOPICS_AT_ONCE });

/** @param {TopicSummary} summary */
const tile = ({ "topic/key": key, count: records, bytes: size, protected: isProtected }) =>
  h(
    "li",
    {},
    h("a", { href: to("topic", { key }), "data-key": `topic ${key}` }, isolated(key)),
    h(
      "span",
      { class: "muted" },
      `${count(records, "record")} · ${bytes(size)} `,
      isProtected && badge("protected"),
    ),
  );

/** @returns {import("../stage.js").Scene} */
function welcome() {
  const name = { name: "key", required: true, value: FIRST_TOPIC, pattern: ".*\\S.*" };
  const start = form(
    (value) => go(to("topic", { key: value("key") })),
    field("Name a topic", name),
    h("button", { class: "solid" }, "Write in it"),
  );
  start.className = "bar";
  /** @param {AbortSignal} signal */
  function run(signal) {
    const timer = setInterval(async () => {
      const list = document.hidden ? undefined : await listTopics().catch(() => undefined);
      if (list?.topics.length && !signal.aborted) go();
    }, EMPTY_POLL_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }
  const title = h("h2", {}, "No topics to show yet");
  const children = [
    heading("Topics", "A topic exists from its first record on."),
    h("section", { class: "panel welcome" }, title, start, firstSteps(FIRST_TOPIC)),
  ];
  return { children, parts: [{ run }], isFleeting: true };
}

/** @type {import("../stage.js").View} */
export async function topicsView() {
  let { topics, next_cursor: cursor } = await listTopics();
  if (!topics.length && !cursor) return welcome();
  let typed = "";
  /** @type {TopicSummary[]} Those past the list in hand whose keys begin with what was typed. */
  let beyond = [];
  let seeking = Promise.resolve();

  const list = h("ul", { class: "tiles" });
  const note = h("div", { class: "stack tight muted", role: "status" });
  const more = action("Show more topics", async () => {
    const page = await listTopics({ since: cursor });
    topics = [...topics, ...page.topics];
    cursor = page.next_cursor;
    draw();
  });

  /** The one that was typed in full comes first. */
  function matches() {
    const all = new Map([...topics, ...beyond].map((topic) => [topic["topic/key"], topic]));
    return [...all.values()]
      .filter((topic) => topic["topic/key"].toLowerCase().includes(typed.toLowerCase()))
      .sort(
        (one, other) => Number(other["topic/key"] === typed) - Number(one["topic/key"] === typed),
      );
  }

  function draw() {
    const found = matches();
    redraw(list, found, () => found.map(tile));
    const isNew = typed !== "" && found[0]?.["topic/key"] !== typed;
    redraw(note, [found.length, isNew && typed], () => [
      !found.length && h("p", {}, cursor ? "No topic so far matches." : "No topic matches."),
      isNew &&
        h("a", { href: to("topic", { key: typed }) }, "Start the topic “", isolated(typed), "”"),
    ]);
    more.hidden = !cursor;
  }

  /** @param {string} prefix */
  async function seek(prefix) {
    if (prefix !== typed) return;
    try {
      beyond = (await listTopics({ prefix })).topics;
      draw();
    } catch (error) {
      redraw(note, explain(error), () => [explain(error)]);
    }
  }

  /** @type {EventListener} */
  const oninput = ({ target }) => {
    const prefix = (typed = /** @type {HTMLInputElement} */ (target).value.trim().normalize());
    beyond = [];
    draw();
    if (cursor && prefix) seeking = seeking.then(() => seek(prefix));
  };
  async function openMatch() {
    await seeking;
    const [first] = typed ? matches() : [];
    if (first) go(to("topic", { key: first["topic/key"] }));
  }
  const finder = form(
    () => void openMatch(),
    field("Find or start a topic", { name: "key", type: "search", autocomplete: "off", oninput }),
  );

  const about = h("span");
  // Only a list of one page is kept current: paging anew would move what the reader has opened.
  async function update() {
    const held = session.status?.storage;
    const total =
      held && `${count(held.records, "signed record")} in ${count(held.topics, "topic")}`;
    fill(about, total && `This relay holds ${total}.`);
    if (topics.length > TOPICS_AT_ONCE) return;
    const page = await listTopics();
    if (topics.length > TOPICS_AT_ONCE) return;
    ({ topics, next_cursor: cursor } = page);
    draw();
  }
  /** @param {AbortSignal} signal */
  function run(signal) {
    // The frame tells of a relay that does not answer.
    session.addEventListener("change", () => void update().catch(() => {}), { signal });
    void session.refresh();
  }

  draw();
  const children = [
    heading("Topics", about, finder),
    list,
    h("div", { class: "more" }, note, more),
  ];
  return { children, parts: [{ run }] };
}
