// The relays that cosign this one's logs.

import { action, badge, confirmed, when } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { count, sentence } from "../../ui/format.js";
import { post, session } from "../session.js";
import { lines, panel, polled, table, topicLink } from "../widgets.js";

const TONES = { "in-step": "good", "catching-up": "warn", failing: "bad", conflict: "bad" };

/** @param {string} topic */
function resetButton(topic) {
  async function reset() {
    const text =
      "A new log begins, from the records that the relay holds. Whoever audits this topic will be told of a reset.";
    const question = { title: `Reset the log of ${topic}?`, text, verb: "Reset the log" };
    if (!(await confirmed(document, question))) return;
    await post("operator/reset-log", { query: { topic } });
    await session.refresh();
    return "A new log has begun.";
  }
  return action("Reset log…", reset, { class: "danger", "data-key": `reset ${topic}` });
}

/** @param {Witness} witness */
const row = ({ url, vkey, state, cosignatures, cosigned_at: at, error, conflicts }) => [
  h("span", { title: vkey }, url),
  badge(state, TONES[state]),
  lines(
    at && [`${count(cosignatures, "cosignature")}, the last `, when(at)],
    error && [sentence(error)],
    conflicts.length > 0 && ["It has seen another history of these topics."],
  ),
  lines(...conflicts.map((topic) => [topicLink(topic), " ", resetButton(topic)])),
];

export const witnessesSection = () =>
  polled(
    ({ witnesses = [] }) => witnesses,
    (witnesses) => [
      witnesses.length > 0 &&
        panel("Witnesses", table(["Witness", "State", "Notes", "Actions"], witnesses.map(row))),
    ],
  );
