// The tools against spam: deciding in bulk, carrying decisions to other relays, and what was refused.

import { to } from "../../ui/addresses.js";
import {
  action,
  badge,
  confirmed,
  explain,
  field,
  fileButton,
  saveFile,
  when,
} from "../../ui/controls.js";
import { fill, h } from "../../ui/dom.js";
import { bytes, count, number, sentence, shortAuthor } from "../../ui/format.js";
import { get, post } from "../session.js";
import { code, lines, panel, polled, remark, table, topicLink } from "../widgets.js";
import { operationsScene } from "./frame.js";
import { ERASURE, UNFINISHED, isUnfinished } from "./moderation.js";

const REJECTIONS_SHOWN = 50;
const MOST_DECISIONS_BYTES = 64 << 20;
/** With the longest topic keys, these still fit one request. */
const DECISIONS_AT_ONCE = 500;

const VERBS = {
  hide: {
    label: "Hide",
    done: "Hid",
    text: "They leave pages and streams, until you unhide them.",
  },
  unhide: { label: "Unhide", done: "Unhid", text: "They are shown, whatever moderators say." },
  erase: { label: "Erase", done: "Erased", text: ERASURE },
};

/**
 * Gives the running total after each part.
 * @param {string} verb
 * @param {Record<string, string | boolean | undefined>} target
 */
async function* inParts(verb, target) {
  for (let [since, total] = [/** @type {string | undefined} */ (undefined), 0]; ;) {
    /** @type {{ records: number, next_cursor?: string }} */
    const part = await post(`operator/records/${verb}`, { query: { ...target, since } });
    yield (total += part.records);
    if (!(since = part.next_cursor)) return;
  }
}

/** @param {URLSearchParams} query */
function bulkPanel(query) {
  const fields = h(
    "div",
    { class: "fields" },
    field("An author's id", {
      name: "author",
      value: query.get("author") ?? "",
      placeholder: "participant:did:key:z…",
    }),
    field("Or a topic, or a prefix and *", {
      name: "topic",
      value: query.get("topic") ?? "",
      placeholder: "junk/*",
    }),
  );
  const outcome = h("p", { role: "status" });

  /** @param {keyof typeof VERBS} verb */
  async function decide(verb) {
    const { label, done, text } = VERBS[verb];
    const inputs = [...fields.querySelectorAll("input")];
    const target = Object.fromEntries(
      inputs.map(({ name, value }) => [name, value.trim() || undefined]),
    );
    let [found, decided] = [0, 0];
    try {
      fill(outcome, "Counting…");
      for await (found of inParts(verb, { ...target, dry_run: true }));
      fill(outcome, !found && "The relay holds no such record.");
      const title = `${label} ${count(found, "record")}?`;
      if (!found || !(await confirmed(document, { title, text, verb: `${label} them` }))) return;
      for await (decided of inParts(verb, target)) fill(outcome, `${decided} of ${found} so far…`);
      fill(outcome, `${done} ${count(decided, "record")}.`);
    } catch (error) {
      const why = isUnfinished(error) ? `Some are no longer served. ${UNFINISHED}` : explain(error);
      fill(outcome, why, found > 0 && " This stopped before the end, and is safe to repeat.");
    }
  }

  return panel(
    "Clear away records",
    remark("You are told how many there are before anything is changed."),
    fields,
    h(
      "div",
      { class: "row" },
      action("Hide all…", () => decide("hide")),
      action("Unhide all…", () => decide("unhide")),
      action("Erase all…", () => decide("erase"), { class: "danger" }),
    ),
    outcome,
    remark(
      "To refuse an author's new records, add the id to ",
      code("blocked_authors"),
      " in the configuration, and send SIGHUP. Keys cost nothing, so against many use an access rule that names the authors whom you want.",
    ),
  );
}

async function exportDecisions() {
  const all = [];
  for (let since; ;) {
    /** @type {{ decisions: object[], next_cursor?: string }} */
    const part = await get("operator/decisions", { since });
    all.push(...part.decisions.map((decision) => `${JSON.stringify(decision)}\n`));
    if (!(since = part.next_cursor)) break;
  }
  saveFile("decisions.jsonl", all.join(""));
  return `${count(all.length, "decision")} went to your downloads.`;
}

/** @param {string} text */
async function importDecisions(text) {
  const decisions = text.split("\n").flatMap((line, index) => {
    try {
      return line.trim() ? [Object(JSON.parse(line))] : [];
    } catch {
      throw new Error(`line ${index + 1} is not JSON`);
    }
  });
  const erasures = count(
    decisions.filter(({ action: verb }) => verb === "erase").length,
    "erasure",
  );
  const total = count(decisions.length, "decision");
  const question = {
    title: `Take ${total}?`,
    text: `The file has ${erasures}, which cannot be undone.`,
  };
  if (!(await confirmed(document, { ...question, verb: "Take them" }))) return;
  let isPending = false;
  while (decisions.length) {
    const body = { decisions: decisions.splice(0, DECISIONS_AT_ONCE) };
    await post("operator/decisions", { body }).catch((error) => {
      if (!isUnfinished(error)) throw error;
      isPending = true;
    });
  }
  return `Took ${total}. ${isPending ? UNFINISHED : ""}`;
}

const decisionsPanel = () =>
  panel(
    "Do the same on another relay",
    remark(
      "Save this relay's hides and erasures, and import the file there. They also hold for records that arrive later.",
    ),
    h(
      "div",
      { class: "row" },
      action("Save decisions", exportDecisions),
      fileButton("Import decisions…", MOST_DECISIONS_BYTES, importDecisions),
    ),
  );

/** @param {Rejection} rejection */
const rejectionRow = ({ at, reason, message, source, address, author, "topic/key": topic }) => [
  lines([badge(reason, "bad")], topic && [topicLink(topic)]),
  when(at),
  sentence(message),
  lines(
    [address ?? source],
    author && [h("a", { href: to("spam", { author }), class: "mono" }, shortAuthor(author))],
  ),
];

const rejections = () =>
  polled(
    /** @returns {Promise<{ rejections: Rejection[] }>} */
    () => get("operator/rejections", { limit: REJECTIONS_SHOWN }),
    ({ rejections: latest }) => [
      panel(
        "Latest rejections",
        latest.length
          ? table(["Reason", "When", "Cause", "From"], latest.map(rejectionRow))
          : remark("No record has been refused since the relay started."),
      ),
    ],
  );

/** @param {import("agora-relay").TopicSummary} summary */
const topicRow = ({ "topic/key": topic, count: records, bytes: size }) => [
  topicLink(topic),
  number(records),
  bytes(size),
  h("a", { href: to("spam", { topic }) }, "Clear away…"),
];

const largestTopics = () =>
  polled(
    ({ storage }) => storage.largest_topics ?? [],
    (topics) => [
      topics.length > 0 &&
        panel(
          "Largest topics",
          table(["Topic", "Records", "Size", "Actions"], topics.map(topicRow)),
        ),
    ],
  );

/** @type {import("../stage.js").View} */
export async function spamView(query) {
  const sections = [bulkPanel(query), largestTopics(), rejections(), decisionsPanel()];
  return operationsScene("These decisions hold on this relay only.", sections);
}
