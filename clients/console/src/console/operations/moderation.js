// Hiding, showing and erasing one record.

import { RefusedError } from "agora-relay";
import { to } from "../../ui/addresses.js";
import { action, confirmed } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { post } from "../session.js";
import { go } from "../stage.js";
import { panel, remark } from "../widgets.js";

export const ERASURE =
  "The bytes leave this relay for good, and cannot be submitted again. Other relays, Matrix rooms and backups keep their copies.";
export const UNFINISHED =
  "A backup or another reader still holds the bytes. They go when that ends, and Operations says so until then.";

/** @param {unknown} error */
export const isUnfinished = (error) =>
  error instanceof RefusedError && error.code === "erasure_pending";

/**
 * @param {AgoraRecord} record
 * @param {string[]} flags
 */
export function operatorPanel(record, flags) {
  const { "record/id": id, "author/participant-id": author, "record/supersedes": older } = record;
  /**
   * @param {string} verb
   * @param {string} outcome
   */
  async function apply(verb, outcome) {
    try {
      await post(`operator/records/${id}/${verb}`);
    } catch (error) {
      if (!isUnfinished(error)) throw error;
      outcome = `The record is no longer served. ${UNFINISHED}`;
    }
    go();
    return outcome;
  }
  async function erase() {
    const question = { title: "Erase this record?", text: ERASURE, verb: "Erase for good" };
    if (await confirmed(document, question)) return apply("erase", "The record is erased.");
  }
  const key = { "data-key": "visibility" };
  const visibility = flags.includes("hidden")
    ? action("Unhide", () => apply("unhide", "The record is no longer hidden."), key)
    : action("Hide", () => apply("hide", "The record is hidden."), key);
  return panel(
    "Operator",
    remark("A hidden record leaves pages and streams. Its id still fetches it."),
    older &&
      remark("Each version is a record of its own. Erasing the last brings back the one before."),
    h("div", { class: "row" }, visibility, action("Erase…", erase, { class: "danger" })),
    h("a", { href: to("search", { author, flagged: true }) }, "All by this author"),
    h("a", { href: to("spam", { author }) }, "Hide or erase all by this author"),
  );
}
