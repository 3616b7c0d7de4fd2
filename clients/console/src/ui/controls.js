// Buttons, forms and messages, for the console and the comment section alike.

import { BadAnswerError, UnreachableError } from "agora-relay";
import { fill, h, rootOf } from "./dom.js";
import { ago, sentence, undirected } from "./format.js";

/** @import { Attributes, Child, Root } from "./dom.js" */

const TOAST_MS = 8000;
const TIMES_REFRESH_MS = 20_000;

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof UnreachableError) return "The relay does not answer.";
  const message = sentence(error instanceof Error ? error.message : String(error));
  return error instanceof BadAnswerError
    ? `The relay's answer failed this browser's checks. ${message}`
    : message;
}

/**
 * @param {Root} root
 * @param {string} text
 */
export function toast(root, text) {
  const words = new Text(undirected(text));
  root.getElementById("toast")?.replaceChildren(words);
  setTimeout(() => words.remove(), TOAST_MS);
}

/**
 * A button that ignores further presses until its work is done, and reports a failure. It is not
 * disabled meanwhile, since that would drop the keyboard's focus.
 * @param {string} label
 * @param {(root: Root) => Promise<string | void> | string | void} work It may give its outcome.
 * @param {Attributes} attributes
 */
export function action(label, work, attributes = {}) {
  const onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    const root = rootOf(button);
    try {
      const outcome = await work(root);
      if (outcome) toast(root, outcome);
    } catch (error) {
      toast(root, explain(error));
    }
    button.ariaDisabled = null;
  };
  const button = h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
  return button;
}

/**
 * @param {string} label
 * @param {string} text
 * @param {Attributes} [attributes]
 */
export const copyButton = (label, text, attributes) =>
  isSecureContext &&
  action(label, () => navigator.clipboard.writeText(text).then(() => "Copied."), attributes);

/**
 * Hands `text` to the browser's downloads.
 * @param {string} name
 * @param {string} text
 */
export function saveFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/**
 * A button that asks for a file.
 * @param {string} label
 * @param {number} mostBytes
 * @param {(text: string, root: Root) => Promise<string | void>} read It may give its outcome.
 */
export function fileButton(label, mostBytes, read) {
  async function onchange() {
    const [root, file] = [rootOf(input), input.files?.[0]];
    if (!file) return;
    try {
      if (file.size > mostBytes) throw new Error("it is too large");
      const outcome = await read(await file.text(), root);
      if (outcome) toast(root, outcome);
    } catch (error) {
      toast(root, `${file.name} cannot be used. ${explain(error)}`);
    }
    input.value = "";
  }
  const input = h("input", { type: "file", hidden: true, onchange });
  const button = action(label, () => input.click());
  return h("span", {}, button, input);
}

/**
 * @param {Child} text
 * @param {string} tone `good`, `warn`, `bad` or nothing.
 */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: time }, ago(time));

/**
 * Keeps every "5 minutes ago" true, until `signal` aborts.
 * @param {Root} root
 * @param {AbortSignal} [signal]
 */
export function keepTimesTrue(root, signal) {
  const timer = setInterval(() => {
    for (const time of root.querySelectorAll("time")) {
      if (time.textContent !== ago(time.dateTime)) fill(time, ago(time.dateTime));
    }
  }, TIMES_REFRESH_MS);
  signal?.addEventListener("abort", () => clearInterval(timer));
}

/**
 * @param {Child} label
 * @param {Attributes} attributes
 */
export function field(label, attributes) {
  const plain = { spellcheck: "false", autocapitalize: "off", "data-key": attributes.name };
  const input = h("input", { ...plain, ...attributes });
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
 * @param {Root} root
 * @param {{ title: string, text: string, verb: string, needsReason?: boolean }} question
 * @returns {Promise<{ reason: string } | undefined>} Nothing if it was cancelled.
 */
export function confirmed(root, { title, text, verb, needsReason }) {
  return new Promise((resolve) => {
    const reason = { name: "reason", required: true, maxlength: 500, pattern: ".*\\S.*" };
    const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
    const body = form(
      (value) => {
        resolve({ reason: value("reason") });
        dialog.close();
      },
      h("h2", { id: "question" }, undirected(title)),
      h("p", {}, text),
      needsReason && field("Reason, for the audit trail", reason),
      h("div", { class: "row end" }, cancel, h("button", { class: "danger solid" }, verb)),
    );
    const dialog = h("dialog", { "aria-labelledby": "question" }, body);
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(undefined);
    });
    (root instanceof Document ? root.body : root).append(dialog);
    dialog.showModal();
  });
}
