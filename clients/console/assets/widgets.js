// Small parts that several views share.

import { fill, h, svg } from "./dom.js";
import { ago, shortAuthor, shortId } from "./format.js";
import { to } from "./links.js";

/** @import { Attributes, Child } from "./dom.js" */

const TOAST_MS = 6000;
let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const element = document.getElementById("toast");
  element?.replaceChildren(text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element?.replaceChildren(), TOAST_MS);
}

/** @param {unknown} problem An error, or one of the relay's messages. */
export function sentence(problem) {
  const text = problem instanceof Error ? problem.message : String(problem);
  // The first word may be the name of a setting or of a parameter.
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/\.?$/, ".");
}

/**
 * A button that ignores further presses until its work is done, and reports a failure. It is not
 * disabled meanwhile, since that would drop the keyboard's focus.
 * @param {string} label
 * @param {() => Promise<unknown>} work
 * @param {Attributes} attributes
 */
export function action(label, work, attributes = {}) {
  const onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await work().catch((error) => error.name === "AbortError" || toast(sentence(error)));
    button.ariaDisabled = null;
  };
  const button = h("button", { type: "button", onclick, ...attributes }, label);
  return button;
}

/**
 * @param {string} text
 * @param {string} tone `good`, `warn`, `bad` or nothing.
 */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: time }, ago(time));

/**
 * @param {string} title
 * @param {Child} about
 * @param {Child} [controls]
 */
export function heading(title, about, controls) {
  const words = h("div", {}, h("h1", { dir: "auto" }, title), about && h("p", {}, about));
  return h("div", { class: "heading" }, words, controls);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const panel = (title, ...children) =>
  h("section", { class: "panel" }, h("h2", {}, title), ...children);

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

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
export function field(label, attributes) {
  const input = h("input", { spellcheck: "false", autocapitalize: "off", ...attributes });
  return attributes.type === "checkbox"
    ? h("label", { class: "check" }, input, label)
    : h("label", {}, label, input);
}

/**
 * @param {(value: (name: string) => string) => void} submit Gets a reader of trimmed fields.
 * @param {Child[]} children
 */
export function form(submit, ...children) {
  const element = h("form", {}, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(element);
    submit((name) => String(data.get(name) ?? "").trim());
  });
  return element;
}

/**
 * Asks before something that cannot be undone.
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.text
 * @param {string} question.verb
 * @param {boolean} [question.needsReason]
 * @returns {Promise<{ reason: string } | undefined>} Nothing if it was cancelled.
 */
export function confirmed({ title, text, verb, needsReason }) {
  return new Promise((resolve) => {
    const reason = { name: "reason", required: true, maxlength: 500, pattern: ".*\\S.*" };
    const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
    const body = form(
      (value) => {
        resolve({ reason: value("reason") });
        dialog.close();
      },
      h("h2", { id: "question" }, title),
      h("p", {}, text),
      needsReason && field("Reason, for the audit trail", reason),
      h("div", { class: "row end" }, cancel, h("button", { class: "danger solid" }, verb)),
    );
    const dialog = h("dialog", { "aria-labelledby": "question" }, body);
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(undefined);
    });
    document.body.append(dialog);
    dialog.showModal();
  });
}

/**
 * @param {string} text
 * @param {string} name What it is, for the button that copies it.
 */
export function codeBlock(text, name) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  const button = isSecureContext && action("Copy", copy, { "aria-label": `Copy ${name}` });
  return h("div", { class: "code" }, button, h("pre", {}, text));
}

/** @param {string} topic */
export const topicLink = (topic) =>
  h("a", { href: to("topic", { key: topic }), dir: "auto" }, topic);

/** @param {string} id */
export const recordLink = (id) =>
  h("a", { href: to("record", { id }), class: "mono" }, shortId(id));

/**
 * An author's short name with a pattern drawn from the key. Both help the eye and prove nothing.
 * @param {string} author
 * @param {string} href
 */
export function authorLink(author, href) {
  let hash = 0x811c9dc5;
  for (const character of author)
    hash = Math.imul(hash ^ character.charCodeAt(0), 0x01000193) >>> 0;
  let d = "";
  for (let bit = 0; bit < 15; bit++) {
    const [x, y] = [bit % 3, Math.floor(bit / 3)];
    if ((hash >>> (bit + 12)) & 1) d += `M${1 + x} ${1 + y}h1v1h-1zM${5 - x} ${1 + y}h1v1h-1z`;
  }
  const pattern = svg("svg", { viewBox: "0 0 7 7", "aria-hidden": "true" }, svg("path", { d }));
  pattern.style.setProperty("--hue", String(hash % 360));
  return h("a", { href, title: author, class: "author mono" }, pattern, shortAuthor(author));
}

/** Keeps every "5 minutes ago" true. */
export function refreshTimes() {
  for (const time of document.querySelectorAll("time")) {
    if (time.textContent !== ago(time.dateTime)) fill(time, ago(time.dateTime));
  }
}
