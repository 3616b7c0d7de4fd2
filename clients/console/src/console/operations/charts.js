// Charts of the recent past, and of shares.

import { h, svg } from "../../ui/dom.js";
import { duration, number } from "../../ui/format.js";

/** @typedef {{ name: string, tone: string, points: [number, number][] }} Series Points are milliseconds and values. */

const LEAST_SPAN_MS = 30_000;

/**
 * A round figure that `value` fits under.
 * @param {number} value
 * @param {number} base Of the units: 1000, or 1024 for bytes.
 */
function roundUp(value, base) {
  const unit = base ** Math.floor(Math.log(Math.max(1, value)) / Math.log(base));
  return unit * ([1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => step * unit >= value) ?? base);
}

/**
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
export function timeChart(series, format = number, base = 1000) {
  const points = series.flatMap((one) => one.points);
  const times = points.map(([time]) => time);
  const end = Math.max(0, ...times);
  const span = Math.max(LEAST_SPAN_MS, end - Math.min(end, ...times));
  const top = roundUp(Math.max(0, ...points.map(([, value]) => value)), base);
  /** @param {number} time */
  const x = (time) => 100 - (100 * (end - time)) / span;
  const shapes = series.toReversed().flatMap(({ tone, points: own }) => {
    if (!own[0]) return [];
    const line = `M${own.map(([time, value]) => `${x(time)} ${100 - (100 * value) / top}`).join("L")}`;
    return [
      svg("path", { class: `area ${tone}`, d: `${line}V100H${x(own[0][0])}z` }),
      svg("path", { class: `line ${tone}`, d: line }),
    ];
  });
  const peaks = series.map(({ name, points: own }) => {
    return `${name}: at most ${format(Math.max(0, ...own.map(([, value]) => value)))}`;
  });
  const legend = series.map(({ name, tone, points: own }) =>
    h("span", { class: `key ${tone}` }, `${name} `, h("b", {}, format(own.at(-1)?.[1] ?? 0))),
  );
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  const grid = svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" });
  return h(
    "div",
    { class: "chart" },
    h(
      "div",
      { class: "axis" },
      h("span", {}, format(top)),
      series.length > 1 && h("span", { class: "row" }, ...legend),
    ),
    svg("svg", { ...frame, "aria-label": peaks.join("; ") }, grid, ...shapes),
    h(
      "div",
      { class: "axis" },
      h("span", {}, `${duration(Math.round(span / 1000))} ago`),
      h("span", {}, "now"),
    ),
  );
}

/** @param {[string, number][]} counts */
export function barChart(counts) {
  const most = Math.max(...counts.map(([, value]) => value));
  const bars = counts
    .toSorted(([, one], [, other]) => other - one)
    .map(([name, value]) => {
      const bar = h("li", {}, h("code", {}, name), h("b", {}, number(value)));
      bar.style.setProperty("--share", `${(100 * value) / most}%`);
      return bar;
    });
  return h("ul", { class: "bars" }, ...bars);
}
