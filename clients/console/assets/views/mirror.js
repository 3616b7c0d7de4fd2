// How a mirror's copy of its upstream stands.

import { h } from "../dom.js";
import { count, number } from "../format.js";
import { badge, facts, panel, table, topicLink } from "../widgets.js";

/** @param {[string, Following]} entry */
function row([topic, { live, trouble, pruned, started_over, refused, last_refusal }]) {
  const state = trouble
    ? badge("failing", "bad")
    : live
      ? badge("live", "good")
      : badge("catching up", "warn");
  const notes = [
    trouble,
    pruned > 0 && `The upstream evicted uncopied records ${count(pruned, "time")}.`,
    started_over > 0 && `Started over ${count(started_over, "time")}.`,
    refused > 0 && `Refused ${count(refused, "record")}, the last for: ${last_refusal}`,
  ];
  return [topicLink(topic), state, h("div", {}, ...notes.map((note) => note && h("p", {}, note)))];
}

/**
 * @param {boolean} connected
 * @param {MirrorStatus} mirror
 */
export function mirrorPanel(connected, { upstream, max_topics, topics }) {
  const followed = Object.entries(topics).sort(
    ([, one], [, other]) => Number(one.live) - Number(other.live),
  );
  return panel(
    "Mirror",
    facts([
      [
        "Upstream",
        h(
          "span",
          {},
          upstream,
          " ",
          connected ? badge("connected", "good") : badge("not connected", "bad"),
        ),
      ],
      ["Follows", `${count(followed.length, "topic")} of ${number(max_topics)} at most`],
    ]),
    followed.length > 0 && table(["Topic", "State", "Notes"], followed.map(row)),
  );
}
