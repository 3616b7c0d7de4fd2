// Small parts that several views share.

import { to } from "../ui/addresses.js";
import { copyButton, explain } from "../ui/controls.js";
import { h, isolated, redraw } from "../ui/dom.js";
import { shortId } from "../ui/format.js";
import { session } from "./session.js";

/** @import { Child } from "../ui/dom.js" */

/**
 * @param {string} title
 * @param {Child} about
 * @param {Child[]} controls
 */
export function heading(title, about, ...controls) {
  const words = h("div", {}, h("h1", {}, isolated(title)), about && h("p", {}, about));
  return h("div", { class: "heading" }, words, h("div", { class: "row" }, ...controls));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const panel = (title, ...children) =>
  h("section", { class: "panel", "aria-label": title }, h("h2", {}, title), ...children);

/** @param {Child[]} children */
export const remark = (...children) => h("p", { class: "muted" }, ...children);

/** @param {string | null | undefined} text */
export const code = (text) => text && h("code", {}, isolated(text));

/** @param {[string, Child][]} pairs One without a value is left out. */
export function facts(pairs) {
  const rows = pairs.map(
    ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
  return h("dl", { class: "facts" }, ...rows);
}

/**
 * On a narrow screen each row becomes a block, whose cells carry their columns' names.
 * @param {string[]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  /** @param {Child[]} cells */
  const row = (cells) =>
    h("tr", {}, ...cells.map((cell, i) => h("td", { "data-column": columns[i] }, cell)));
  const head = h("thead", {}, h("tr", {}, ...columns.map((name) => h("th", {}, name))));
  return h("table", {}, head, h("tbody", {}, ...rows.map(row)));
}

/** @param {(Child[] | false | null | undefined | "")[]} all Those that are not lists are left out. */
export const lines = (...all) => h("div", {}, ...all.map((line) => line && h("p", {}, ...line)));

/**
 * @param {string} text
 * @param {string} name What it is, for the button that copies it.
 */
export function codeBlock(text, name) {
  const button = copyButton("Copy", text, { "aria-label": `Copy ${name}` });
  return h("div", { class: "code" }, button, h("pre", {}, text));
}

/** @param {string} key */
export const topicLink = (key) => h("a", { href: to("topic", { key }) }, isolated(key));

/** @param {string} id */
export const recordLink = (id) =>
  h("a", { href: to("record", { id }), class: "mono" }, isolated(shortId(id)));

/**
 * A part of a view that is read again at each poll of the status.
 * @template T
 * @param {(status: Status) => T | Promise<T>} read
 * @param {(data: T) => Child[]} draw It is called only when `read` gives something new.
 */
export function polled(read, draw, look = "stack") {
  const element = h("div", { class: look });
  let isReading = false;
  async function update() {
    const { status } = session;
    if (isReading || !status || !session.isOperator) return;
    isReading = true;
    try {
      const data = await read(status);
      redraw(element, data, () => draw(data));
    } catch (error) {
      // A relay that is silent altogether is reported once, at the top of the page.
      const words = `A part of this page cannot be read. ${explain(error)}`;
      if (session.contact !== "silent") {
        redraw(element, words, () => [h("p", { class: "problem" }, words)]);
      }
    }
    isReading = false;
  }
  /** @param {AbortSignal} signal */
  function run(signal) {
    session.addEventListener("change", () => void update(), { signal });
    void update();
  }
  return { element, run };
}
