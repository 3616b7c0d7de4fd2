// The relays with which this one keeps in step. A mirror's upstream is one of them.

import { badge, when } from "../../ui/controls.js";
import { number, sentence } from "../../ui/format.js";
import { code, lines, panel, polled, table } from "../widgets.js";

const TONES = { "in-step": "good", "catching-up": "warn", differs: "bad", unreachable: "bad" };
const DIRECTIONS = { both: "Both ways", pull: "From it", push: "To it" };

/** @param {Peer} peer */
const tally = ({ pulled, pushed, withheld, gone, refused }) =>
  Object.entries({ pulled, pushed, withheld, gone, refused })
    .map(([fate, records]) => records > 0 && `${number(records)} ${fate}`)
    .filter(Boolean)
    .join(", ");

/** @param {Peer} peer */
function row(peer) {
  const { url, upstream, direction, topics, state, compared_at: at, reasons } = peer;
  return [
    lines([url, " ", upstream && badge("upstream")]),
    badge(state, TONES[state]),
    lines(
      ...reasons.map((reason) => [sentence(reason)]),
      at ? ["Compared ", when(at)] : ["Not compared yet"],
      [tally(peer)],
    ),
    lines([DIRECTIONS[direction]], topics.length > 0 && [code(topics.join(", "))]),
  ];
}

export const peersSection = () =>
  polled(
    ({ peers = [] }) => peers,
    (peers) => [
      peers.length > 0 &&
        panel("Peers", table(["Relay", "State", "Notes", "Carries"], peers.map(row))),
    ],
  );
