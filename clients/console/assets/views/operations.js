// The operator's page: what needs attention, then the figures, then replication.

import { barChart, timeChart } from "../charts.js";
import { fill, h, redraw } from "../dom.js";
import { bytes, count, duration, number } from "../format.js";
import { session } from "../session.js";
import { facts, heading, panel, sentence } from "../widgets.js";
import { matrixSection } from "./matrix.js";
import { mirrorPanel } from "./mirror.js";
import { rulesPanel } from "./rules.js";
import { signInView } from "./sign-in.js";

/** @import { Series } from "../charts.js" */
/** @import { Child } from "../dom.js" */
/** @import { View } from "../main.js" */
/** @typedef {(status: Status) => number} Reading */

/**
 * @param {string} name
 * @param {string} tone
 * @param {Reading} read
 * @returns {Series}
 */
const level = (name, tone, read) => ({
  name,
  tone,
  // Polls from before the sign-in may have no totals.
  points: session.history
    .filter((status) => status.storage)
    .map((status) => [Date.parse(status.time), read(status)]),
});

/**
 * How fast a counter rose between polls.
 * @param {string} name
 * @param {string} tone
 * @param {Reading} read
 */
function rate(name, tone, read) {
  /** @type {Series["points"]} */
  const points = [];
  let before;
  for (const [time, value] of level(name, tone, read).points) {
    // Over a shorter time, one record would look like a burst.
    if (before && time - before.time < 1000) continue;
    if (before)
      points.push([time, Math.max(0, (1000 * (value - before.value)) / (time - before.time))]);
    before = { time, value };
  }
  return { name, tone, points };
}

/** @type {Reading} */
const refusals = ({ activity }) => Object.values(activity.refused).reduce((sum, n) => sum + n, 0);

/** @type {Reading} */
const outboxAge = ({ time, outbox }) =>
  Math.max(0, Math.round((Date.parse(time) - Date.parse(outbox.oldest_pending_at ?? time)) / 1000));

/**
 * @param {string} title
 * @param {string} figure
 * @param {string} remark
 * @param {Child} chart
 */
const gauge = (title, figure, remark, chart) =>
  panel(title, h("p", { class: "figure" }, h("b", {}, figure), " ", h("span", {}, remark)), chart);

/** @param {Status} status */
function ingestPanels(status) {
  const { stored, duplicates, refused } = status.activity;
  const series = [
    rate("New", "first", ({ activity }) => activity.stored),
    rate("Duplicate", "second", ({ activity }) => activity.duplicates),
    rate("Refused", "third", refusals),
  ];
  const ingest = timeChart(series, (value) => `${number(value)}/s`);
  const reasons = Object.entries(refused);
  return [
    gauge(
      "Ingest",
      number(stored),
      `stored since the start, and ${count(duplicates, "duplicate")}`,
      ingest,
    ),
    gauge(
      "Refusals by reason",
      number(refusals(status)),
      "since the start",
      reasons.length ? barChart(reasons) : h("p", { class: "calm" }, "No record has been refused."),
    ),
  ];
}

/** @param {Status} status */
function levelPanels(status) {
  const {
    storage,
    activity,
    outbox,
    operator_visibility: { retention },
  } = status;
  const sweep = activity.last_sweep;
  const bound = retention.max_bytes === null ? "" : ` of ${bytes(retention.max_bytes)} allowed`;
  const sizes = [
    level("Disk", "first", (past) => past.storage.disk_bytes),
    level("Records", "second", (past) => past.storage.bytes),
  ];
  const panels = [
    gauge(
      "Storage",
      count(storage.records, "record"),
      `${bytes(storage.bytes)}${bound}`,
      timeChart(sizes, bytes, 1024),
    ),
    gauge(
      "Subscribers",
      number(activity.subscribers),
      "on open streams",
      timeChart([level("Subscribers", "first", (past) => past.activity.subscribers)]),
    ),
    gauge(
      "Retention sweeps",
      `${number(activity.evicted.records)} evicted`,
      `in ${count(activity.sweeps, "sweep")}${sweep ? `, the last of ${number(sweep.seconds * 1000)} ms` : ""}`,
      timeChart(
        [rate("Evicted", "first", (past) => past.activity.evicted.records)],
        (value) => `${number(value)}/s`,
      ),
    ),
  ];
  if (!status.transport && !outbox.pending && !outbox.blocked) return panels;
  const backlog = [
    level("Pending", "first", (past) => past.outbox.pending),
    level("Blocked", "third", (past) => past.outbox.blocked),
  ];
  const settled = `${number(outbox.forwarded)} forwarded, ${number(outbox.rejected_permanent)} refused for good`;
  return [
    ...panels,
    gauge(
      "Outbox backlog",
      `${number(outbox.pending + outbox.blocked)} unsent`,
      settled,
      timeChart(backlog),
    ),
    gauge(
      "Outbox age",
      duration(outboxAge(status)),
      "for the oldest pending record",
      timeChart([level("Age", "first", outboxAge)], (value) => `${number(value)} s`),
    ),
  ];
}

/** @param {string[]} concerns */
function attentionPanel(concerns) {
  if (!concerns.length) return h("p", { class: "notice good" }, "Nothing needs your attention.");
  const items = concerns.map((concern) => h("li", {}, sentence(concern)));
  return h(
    "div",
    { class: "notice warn" },
    h("h2", {}, "Needs your attention"),
    h("ul", {}, ...items),
  );
}

/** @param {Status} status */
function relayPanel({ relay_id, relay_key, role, backend, version, vault, passport }) {
  return panel(
    "Relay",
    facts([
      ["Id", relay_id],
      ["Key", h("code", {}, relay_key)],
      ["Role", `${role}, on ${backend}`],
      ["Version", version],
      ["Vault", `${bytes(vault.bytes)} in ${count(vault.entries, "artifact")}`],
      ["Node passport", passport.state !== "standalone" && passport.state],
    ]),
  );
}

/** @type {View} */
export async function operationsView(_, signal) {
  await session.refresh();
  if (!session.status || !session.isOperator)
    return signInView("Operations need the operator token.");
  const { transport } = session.status;
  const attention = h("div", { role: "status" });
  const [about, mirror, settings] = [h("span"), h("div"), h("div", { class: "pair" })];
  const [ingest, levels] = [h("div", { class: "ingest" }), h("div", { class: "levels" })];

  function draw() {
    const { status, contact } = session;
    if (!status || !session.isOperator) return;
    const concerns = Array.isArray(status.attention) ? [...status.attention] : [];
    if (contact === "silent")
      concerns.unshift("The relay does not answer. These figures are the last that it gave.");
    redraw(attention, concerns, () => [attentionPanel(concerns)]);
    fill(
      about,
      `Running for ${duration(status.uptime_secs)}. The charts begin when this tab was opened.`,
    );
    fill(ingest, ...ingestPanels(status));
    fill(levels, ...levelPanels(status));
    const link = status.transport;
    redraw(mirror, link, () => [
      link?.name === "mirror" && mirrorPanel(link.connected, link.details),
    ]);
    const { relay_id, version, vault, passport, operator_visibility: rules } = status;
    redraw(settings, [relay_id, version, vault, passport, rules], () => [
      relayPanel(status),
      rulesPanel(rules),
    ]);
  }

  draw();
  session.addEventListener("change", draw, { signal });
  const { troubles = [], overview = [] } =
    transport?.name === "matrix" ? await matrixSection(signal) : {};
  return [
    heading("Operations", about),
    h(
      "div",
      { class: "stack" },
      attention,
      ...troubles,
      ingest,
      levels,
      mirror,
      ...overview,
      settings,
    ),
  ];
}
