// The relay's figures, and their charts.

import { h } from "../../ui/dom.js";
import { bytes, count, duration, number } from "../../ui/format.js";
import { session } from "../session.js";
import { panel } from "../widgets.js";
import { barChart, timeChart } from "./charts.js";

/** @import { Child } from "../../ui/dom.js" */
/** @import { Series } from "./charts.js" */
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
  points: session.history.map((status) => [Date.parse(status.time), read(status)]),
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
export function ingestPanels(status) {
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
export function levelPanels(status) {
  const {
    storage,
    activity,
    outbox,
    operator_visibility: { retention },
  } = status;
  const sweep = activity.last_sweep;
  const bound = retention.max_bytes === null ? "" : ` of ${bytes(retention.max_bytes)} allowed`;
  const free = storage.disk ? `; the disk has ${bytes(storage.disk.free_bytes)} free` : "";
  const sizes = [
    level("Disk", "first", (past) => past.storage.disk_bytes),
    level("Records", "second", (past) => past.storage.bytes),
  ];
  const panels = [
    gauge(
      "Storage",
      count(storage.records, "record"),
      `${bytes(storage.bytes)}${bound}${free}`,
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
