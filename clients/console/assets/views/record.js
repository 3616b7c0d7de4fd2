// One record: its flags, its publication, and what the operator can do to it.

import { Refusal, get, post, recordPath } from "../api.js";
import { FLAGS, card } from "../card.js";
import { h } from "../dom.js";
import { count, shortId } from "../format.js";
import { go } from "../links.js";
import { session } from "../session.js";
import {
  action,
  badge,
  codeBlock,
  confirmed,
  facts,
  heading,
  panel,
  recordLink,
  sentence,
  toast,
  topicLink,
} from "../widgets.js";

/** @import { View } from "../main.js" */

/** @type {Record<Publication["state"], [string, string]>} A tone and a meaning. */
export const PUBLICATION = {
  "not-requested": ["", "It came from another relay, or this one passes nothing on."],
  pending: ["warn", "It waits to be passed on."],
  blocked: ["bad", "It waits for a retry."],
  forwarded: ["good", "It has been passed on."],
  "rejected-permanent": ["bad", "It cannot be passed on."],
};

/**
 * @param {string} id
 * @param {() => unknown} then
 */
export function retryButton(id, then) {
  const retry = async () => {
    await post(`${recordPath(id)}/publication/retry`);
    toast("The record is queued again.");
    then();
  };
  return action("Retry", retry, { "data-key": `retry ${id}` });
}

/**
 * @param {string} id
 * @param {Publication} publication
 */
function publicationPanel(id, { state, reason, message, attempts }) {
  const [tone, meaning] = PUBLICATION[state];
  return panel(
    "Publication",
    h("p", {}, badge(state, tone), " ", meaning),
    facts([
      ["Reason", reason],
      ["Cause", message],
      ["Tried", attempts > 0 && count(attempts, "time")],
    ]),
    state === "blocked" && session.rights !== "anonymous" && retryButton(id, go),
  );
}

/** @param {Flag[]} flags */
function flagsPanel(flags) {
  const lines = flags
    .map((flag) => FLAGS[flag])
    .map(({ label, tone, meaning }) => h("p", {}, badge(label, tone), " ", meaning));
  return panel("Flags", ...lines, !flags.length && h("p", { class: "muted" }, "None."));
}

/**
 * @param {string} id
 * @param {Flag[]} flags
 */
function operatorPanel(id, flags) {
  /**
   * @param {string} verb
   * @param {string} outcome
   */
  async function apply(verb, outcome) {
    await post(`operator/${recordPath(id)}/${verb}`);
    toast(outcome);
    go();
  }
  async function erase() {
    const text =
      "Its bytes leave this relay for good, and its id is refused from then on. Other relays, Matrix rooms and backups keep their copies.";
    if (await confirmed({ title: "Erase this record?", text, verb: "Erase for good" })) {
      await apply("erase", "The record is erased.");
    }
  }
  const key = { "data-key": "visibility" };
  const visibility = flags.includes("hidden")
    ? action("Unhide", () => apply("unhide", "The record is shown again."), key)
    : action("Hide", () => apply("hide", "The record is hidden."), key);
  return panel(
    "Operator",
    h(
      "p",
      { class: "muted" },
      "A hidden record leaves pages and streams. Its id still fetches it.",
    ),
    h("div", { class: "row" }, visibility, action("Erase…", erase, { class: "danger" })),
  );
}

/** @param {AgoraRecord} record */
function envelopePanel(record) {
  /** @param {string | undefined} text */
  const code = (text) => text && h("code", {}, text);
  const { "key/public": signer, "key/delegation": delegation } = record.signature;
  const policy = record["record/policy"];
  return panel(
    "Envelope",
    facts([
      ["Id", code(record["record/id"])],
      ["Topic", topicLink(record["topic/key"])],
      ["Kind", code(record["record/kind"])],
      ["Schema", code(record["content/schema"])],
      ["Author", code(record["author/participant-id"])],
      ["Signed by", delegation && code(signer)],
      ["Delegation", code(delegation?.delegation_id)],
      ["Policy", policy && recordLink(policy)],
      ["Authored", record["authored/at"]],
      ["Received", `${record["relay/received-at"]}, after ${count(record["relay/hops"], "hop")}`],
    ]),
    h(
      "details",
      {},
      h("summary", {}, "JSON"),
      codeBlock(JSON.stringify(record, null, 2), "the record"),
    ),
  );
}

/** @type {View} */
export async function recordView(query, signal) {
  const id = query.get("id") ?? "";
  try {
    /** @param {string} leaf */
    const read = (leaf) => get(recordPath(id) + leaf, { signal });
    /** @type {AgoraRecord} */
    const record = await read("");
    /** @type {[{ flags: Flag[] }, Publication]} */
    const [{ flags }, publication] = await Promise.all([read("/flags"), read("/publication")]);
    const standing = [
      flagsPanel(flags),
      publicationPanel(id, publication),
      session.isOperator && operatorPanel(id, flags),
    ];
    return [
      heading(`Record ${shortId(id)}`, h("span", {}, "In ", topicLink(record["topic/key"]))),
      h(
        "div",
        { class: "columns" },
        h("div", { class: "stack" }, card(record, { flags, whole: true }), envelopePanel(record)),
        h("aside", { "aria-label": "How this record stands" }, ...standing),
      ),
    ];
  } catch (error) {
    if (!(error instanceof Refusal) || ![404, 410].includes(error.status)) throw error;
    if (error.status === 404) return [heading("No such record", sentence(error))];
    const why =
      error.reason === "removed_by_policy" ? "The operator erased it." : "Retention removed it.";
    return [heading("This record is gone", why), h("p", {}, h("code", {}, id))];
  }
}
