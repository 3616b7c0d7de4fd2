// What needs the operator, in the relay's words, and what to do about each cause.

import { h } from "../../ui/dom.js";
import { sentence } from "../../ui/format.js";
import { session } from "../session.js";
import { code, polled } from "../widgets.js";

const MEND_DISK = "Mend the disk, run agora check, and restart the relay or restore a backup.";

/** @type {Record<string, string | undefined>} For any other cause, the relay's sentence says it. */
const REMEDIES = {
  disk_full: "Free some space, erase what is not wanted, or lower retention.max_bytes.",
  store_failing: MEND_DISK,
  vault_failing: MEND_DISK,
  erasure_pending: "Let the backup or the check end. The relay then removes the bytes by itself.",
  sweep_failed: "Mend the cause. The relay tries again by itself.",
  review_failed: "Mend the cause. The relay tries again by itself.",
  reload_failed: "Mend the file, and send SIGHUP. The old settings hold until then.",
  task_failed: "Report it, with the relay's log.",
  claims_waiting: "Update the revocations, and send SIGHUP.",
  publications_blocked: "Mend what the other side objects to, and press Retry below.",
  publications_refused: "Read the causes below. Then retry them, or give them up.",
  publications_overdue: "Check that the homeserver or the upstream takes records.",
  transport_unreachable: "Check the other side, and this relay's address and token for it.",
  node_unreachable: "Check that the Node's daemon runs.",
  replication_incomplete: "See the rooms and peers below.",
  transport_at_limit: "Raise the limit that is named above.",
  peer_unreachable: "Check the peer, and this relay's address and token for it.",
  peer_differs: "Mend what is named under Peers. Each comparison offers the records again.",
  records_missing: "Publish each topic below, or have the relay forget it.",
  damaged: MEND_DISK,
  witness_conflict: "If this relay's files were rolled back, reset the topic's log below.",
  witness_failing: "Check that the witness runs, and has this relay's key in witness_for.",
};

/** @param {{ attention: string[], causes: string[], isSilent: boolean }} state */
function notice({ attention, causes, isSilent }) {
  if (!attention.length && !isSilent) {
    return h("p", { class: "notice good" }, "Nothing needs your attention.");
  }
  const silence = "The relay does not answer. All else on this page is the last that it said.";
  const concerns = [isSilent && silence, ...attention.map(sentence)];
  const remedies = causes.flatMap((cause) =>
    REMEDIES[cause] ? [h("li", {}, code(cause), " ", REMEDIES[cause])] : [],
  );
  return h(
    "div",
    { class: "notice warn" },
    h("h2", {}, "Needs your attention"),
    h("ul", { class: "concerns" }, ...concerns.map((words) => words && h("li", {}, words))),
    remedies.length > 0 && h("h3", {}, "What to do"),
    remedies.length > 0 && h("ul", { class: "remedies" }, ...remedies),
  );
}

export function attentionSection() {
  const section = polled(
    ({ attention, causes }) => ({ attention, causes, isSilent: session.contact === "silent" }),
    (state) => [notice(state)],
  );
  section.element.role = "status";
  return section;
}
