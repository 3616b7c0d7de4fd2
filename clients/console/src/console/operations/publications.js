// Whether records were passed on, and sending again those that are stuck.

import { action, badge, confirmed } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { count, sentence } from "../../ui/format.js";
import { get, post, session } from "../session.js";
import { go } from "../stage.js";
import { facts, panel, polled, recordLink, table, topicLink } from "../widgets.js";

const STUCK_SHOWN = 10;

/** @type {Record<Publication["state"], [tone: string, meaning: string]>} */
const STATES = {
  "not-requested": ["", "This relay has not been asked to pass it on."],
  pending: ["warn", "It waits to be passed on."],
  blocked: ["bad", "It waits for a retry."],
  forwarded: ["good", "It has been passed on."],
  "rejected-permanent": ["bad", "It cannot be passed on."],
};

/**
 * @param {string} id
 * @param {() => unknown} then
 */
function retryButton(id, then) {
  async function retry() {
    await post(`records/${id}/publication/retry`);
    then();
    return "The record is queued again.";
  }
  return action("Retry", retry, { "data-key": `retry ${id}` });
}

/**
 * @param {string} id
 * @param {Publication} publication
 */
export function publicationPanel(id, { state, reason, message, attempts }) {
  const [tone, meaning] = STATES[state];
  return panel(
    "Publication",
    h("p", {}, badge(state, tone), " ", meaning),
    facts([
      ["Reason", reason],
      ["Cause", message && sentence(message)],
      ["Tried", attempts > 0 && count(attempts, "time")],
    ]),
    state === "blocked" && session.rights !== "anonymous" && retryButton(id, () => go()),
  );
}

/** @param {StuckPublication} publication */
const row = ({ "record/id": id, "topic/key": topic, state, reason, message }) => [
  h("span", {}, recordLink(id), " in ", topicLink(topic)),
  badge(state, STATES[state][0]),
  message ? sentence(message) : reason,
  state === "blocked" && retryButton(id, () => session.refresh()),
];

function forAll() {
  /**
   * @param {string} verb
   * @param {string} outcome
   */
  async function apply(verb, outcome) {
    await post(`operator/publications/${verb}`);
    await session.refresh();
    return outcome;
  }
  async function dismiss() {
    const text = "The relay stops reporting them. The records stay here.";
    const question = { title: "Give up every stuck publication?", text, verb: "Give them up" };
    if (await confirmed(document, question)) return apply("dismiss", "They are given up.");
  }
  return h(
    "div",
    { class: "row" },
    action("Retry all", () => apply("retry", "They are queued again.")),
    action("Give up all…", dismiss, { class: "danger" }),
  );
}

export const stuckPublications = () =>
  polled(
    /** @returns {Promise<StuckPublication[]>} */
    async ({ outbox }) =>
      outbox.blocked + outbox.rejected_permanent
        ? (await get("operator/publications", { limit: STUCK_SHOWN })).publications
        : [],
    (stuck) => [
      stuck.length > 0 &&
        panel(
          "Oldest stuck publications",
          table(["Record", "State", "Cause", "Actions"], stuck.map(row)),
          forAll(),
        ),
    ],
  );
