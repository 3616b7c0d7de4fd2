// The newest records of several topics, on one stream.

import { action, field, toast } from "../../ui/controls.js";
import { fill, h, isolated, redraw } from "../../ui/dom.js";
import { count } from "../../ui/format.js";
import { recordList } from "../lists.js";
import { RELAY } from "../session.js";
import { heading, remark } from "../widgets.js";
import { listTopics } from "./topics.js";

/** The relay's limit for one stream. */
const MOST_TOPICS = 32;
const TICKS = `agora live ${RELAY.pathname}`;

/** @returns {string[]} */
const ticked = () => JSON.parse(sessionStorage.getItem(TICKS) ?? "[]");

/**
 * @param {string[]} known
 * @param {(topics: string[]) => void} choose
 */
function picker(known, choose) {
  const choices = h("div", { class: "choices" });
  let typed = "";

  /** @param {string} key */
  function box(key) {
    /** @type {EventListener} */
    const onclick = (event) => {
      const others = ticked().filter((other) => other !== key);
      if (others.length < ticked().length) return choose(others);
      if (others.length < MOST_TOPICS) return choose([...others, key]);
      event.preventDefault();
      toast(document, `One stream carries ${MOST_TOPICS} topics at most.`);
    };
    const checked = ticked().includes(key);
    return field(isolated(key), { type: "checkbox", checked, onclick, "data-key": `topic ${key}` });
  }

  function draw() {
    const matches = [...new Set([...known, ...ticked()])].filter((key) =>
      key.toLowerCase().includes(typed.toLowerCase()),
    );
    // A topic that has no record yet, or that is past the list in hand, can be watched too.
    const keys = matches.length || !typed ? matches : [typed];
    redraw(choices, [keys, ticked()], () => keys.map(box));
  }

  /** @type {EventListener} */
  const oninput = ({ target }) => {
    typed = /** @type {HTMLInputElement} */ (target).value.trim().normalize();
    draw();
  };
  const body = h(
    "div",
    { class: "stack" },
    field("Find a topic", { name: "key", type: "search", oninput }),
    choices,
    h(
      "div",
      { class: "row" },
      action("Untick all", () => choose([])),
      remark("With none ticked, all are shown."),
    ),
  );
  const element = h("details", { class: "panel" }, h("summary", {}, "Choose topics"), body);
  return { element, draw };
}

/** @type {import("../stage.js").View} */
export async function liveView() {
  const known = (await listTopics()).topics.map((topic) => topic["topic/key"]);
  const [about, controls, records] = [h("span"), h("div", { class: "row" }), h("div")];
  /** @type {{ topics: string[], list: ReturnType<typeof recordList> } | undefined} */
  let watched;
  let [shown, running] = [AbortSignal.abort(), new AbortController()];

  /** What came before the reader did is read from the relay, so no change of topics loses any. */
  function watch() {
    const topics = ticked();
    if (!watched || JSON.stringify(watched.topics) !== JSON.stringify(topics)) {
      const list = recordList({
        selection: topics.length ? { topic: topics } : { prefix: "" },
        whyEmpty: async () => "Nothing to show so far. The next record will appear here.",
      });
      watched = { topics, list };
      const scope = topics.length ? count(topics.length, "topic") : "every topic";
      fill(about, `The newest records in ${scope}, as they arrive.`);
      fill(controls, list.state, list.pauseButton);
      fill(records, list.element);
    }
    running.abort();
    running = new AbortController();
    watched.list.run(AbortSignal.any([shown, running.signal]));
    choice.draw();
  }

  const choice = picker(known, (topics) => {
    sessionStorage.setItem(TICKS, JSON.stringify(topics));
    watch();
  });
  /** @param {AbortSignal} signal */
  function run(signal) {
    shown = signal;
    watch();
  }
  const children = [
    heading("Live", about, controls),
    h("div", { class: "stack" }, choice.element, records),
  ];
  return { children, parts: [{ run }] };
}
