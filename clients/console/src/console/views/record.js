// One record: its thread, its proof, its publication, and what the operator can do to it.

import { RefusedError } from "agora-relay";
import { FLAGS, whyMissing } from "../../records/card.js";
import { contentOf } from "../../records/content.js";
import { CANNOT_SIGN, CAN_SIGN } from "../../records/identity.js";
import { to } from "../../ui/addresses.js";
import { action, badge, explain, saveFile } from "../../ui/controls.js";
import { fill, h, redraw } from "../../ui/dom.js";
import { count, number, shortId } from "../../ui/format.js";
import { operatorPanel } from "../operations/moderation.js";
import { publicationPanel } from "../operations/publications.js";
import { recordList } from "../lists.js";
import { client, get, session } from "../session.js";
import { go } from "../stage.js";
import {
  code,
  codeBlock,
  facts,
  heading,
  panel,
  recordLink,
  remark,
  topicLink,
} from "../widgets.js";

/** @import { Scene, View } from "../stage.js" */

/** @type {Record<string, string | undefined>} */
const WHY_GONE = {
  removed_by_policy: "The operator erased it.",
  retention_expired: "Retention removed it.",
  superseded: "Its author withdrew it.",
};

/** @param {string[]} flags */
const keptOut = (flags) => flags.filter((flag) => FLAGS[flag] ?? flag === "gone").sort();

/** @param {AgoraRecord} record */
function proofPanel(record) {
  const outcome = h("div", { class: "stack", role: "status" }, remark("Checking…"));
  async function check() {
    if (!CAN_SIGN) return [remark(CANNOT_SIGN)];
    const { index, size, proof } = await client.proof(record);
    const name = `agora-${record["record/id"].slice("sha256:".length).slice(0, 10)}`;
    return [
      h("p", {}, badge("proven", "good"), ` Entry ${number(index + 1)} of ${number(size)}.`),
      remark(
        "This browser checked the author's signature, and the relay's signed proof that it logged the record.",
      ),
      h(
        "div",
        { class: "row" },
        action("Save record", () => saveFile(`${name}.json`, `${JSON.stringify(record)}\n`)),
        action("Save proof", () => saveFile(`${name}.proof`, proof)),
      ),
    ];
  }
  void check()
    .catch((error) => [h("p", {}, badge("not proven", "bad"), " ", explain(error))])
    .then((children) => fill(outcome, ...children));
  return panel("In the topic's log", outcome);
}

/** @param {AgoraRecord} record */
function envelopePanel(record) {
  const { "key/public": signer, "key/delegation": delegation } = record.signature;
  const { "record/policy": policy, "record/supersedes": older } = record;
  const hops = count(record["relay/hops"] ?? 0, "hop");
  const json = codeBlock(JSON.stringify(record, null, 2), "the record");
  return panel(
    "Envelope",
    facts([
      ["Id", code(record["record/id"])],
      ["Kind", code(record["record/kind"])],
      ["Schema", code(record["content/schema"])],
      ["Author", code(record["author/participant-id"])],
      ["Signed by", delegation && code(signer)],
      ["Delegation", code(delegation?.delegation_id)],
      ["Supersedes", older && recordLink(older)],
      ["Policy", policy && recordLink(policy)],
      ["Authored", record["authored/at"]],
      ["Received", `${record["relay/received-at"]}, after ${hops}`],
    ]),
    h("details", {}, h("summary", {}, "JSON"), json),
  );
}

/**
 * @param {AgoraRecord} record
 * @param {string} current
 */
function earlierVersion(record, current) {
  return panel(
    "This page is about an earlier version",
    ...contentOf(record, true),
    remark("Its author has replaced it with ", recordLink(current), ", which is shown below."),
  );
}

/**
 * @param {string} id
 * @param {boolean} showsFlagged
 * @returns {Promise<Scene>}
 */
async function recordScene(id, showsFlagged) {
  const record = await client.get(id);
  /** @type {[{ flags: string[] }, Publication]} */
  const [{ flags }, publication] = await Promise.all([
    get(`records/${id}/flags`),
    get(`records/${id}/publication`),
  ]);
  const [topic, reasons] = [record["topic/key"], keptOut(flags)];
  const isShown = showsFlagged || !reasons.length;
  const list = recordList({
    selection: { topic, includeFlagged: showsFlagged },
    threaded: true,
    root: record,
    whyEmpty: async () => isShown && "Its latest version is not shown on this relay.",
  });

  const earlier = h("div");
  /** @param {AbortSignal} signal */
  function run(signal) {
    function compare() {
      const now = list.feed.flagsOf(id);
      if (now && keptOut(now).join() !== reasons.join()) return go();
      const post = list.feed.rows?.find((row) => row.post.ids.includes(id))?.post;
      const current = isShown && post?.id !== id && post?.id;
      redraw(earlier, current, () => [current && earlierVersion(record, current)]);
    }
    list.feed.addEventListener("change", compare, { signal });
  }

  const anyway = h("a", { href: to("record", { id, flagged: true }) }, "Show it anyway");
  const notice = h("p", { class: "notice warn" }, whyMissing(reasons), " ", !isShown && anyway);
  const children = [
    heading(`Record ${shortId(id)}`, h("span", {}, "In ", topicLink(topic)), list.state),
    h(
      "div",
      { class: "columns" },
      h("div", { class: "stack" }, reasons.length > 0 && notice, earlier, list.element),
      h(
        "aside",
        { "aria-label": "How this record stands" },
        session.isOperator && operatorPanel(record, flags),
        proofPanel(record),
        publicationPanel(id, publication),
      ),
      isShown && envelopePanel(record),
    ),
  ];
  return { children, parts: [{ run }, list] };
}

/** @type {View} */
export async function recordView(query) {
  const id = query.get("id") ?? "";
  try {
    return await recordScene(id, query.has("flagged") || session.isOperator);
  } catch (error) {
    if (!(error instanceof RefusedError) || ![404, 410].includes(error.status)) throw error;
    const words =
      error.status === 404
        ? heading("No such record", explain(error))
        : heading("This record is gone", WHY_GONE[error.reason ?? ""] ?? explain(error));
    return { children: [words, h("p", {}, code(id))], isFleeting: true };
  }
}
