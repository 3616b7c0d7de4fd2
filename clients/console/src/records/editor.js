// Writing a post, a reply or a revision, and signing it.

import { UnreachableError } from "agora-relay";
import { explain, form, toast } from "../ui/controls.js";
import { fill, h, redraw, rootOf } from "../ui/dom.js";
import { authorName } from "./author.js";
import { CANNOT_SIGN, CAN_SIGN, identity } from "./identity.js";
import { saveKeyButton } from "./key-panel.js";

/** @import { Client, Draft } from "agora-relay" */
/** @import { Child } from "../ui/dom.js" */

/** The limit of `plain-comment.v1`. */
const MOST_CHARACTERS = 16_384;

/**
 * @typedef {object} EditorOptions
 * @property {Client} client
 * @property {string} label
 * @property {string} verb
 * @property {(value: (name: string) => string) => Draft} draft From the fields; the text is `body`.
 * @property {(record: AgoraRecord) => Promise<void>} sent
 * @property {string} [text] To begin with.
 * @property {Child} [extras] More fields.
 * @property {Child} [aside] Beside the button.
 * @property {() => void} [cancel]
 */

/** @param {EditorOptions} options */
export function editor({ client, label, verb, draft, sent, text, extras, aside, cancel }) {
  /** @type {{ from: string, record: AgoraRecord } | undefined} */
  let signed;

  /**
   * An unchanged text goes again as the same record, in case only the relay's answer was lost.
   * @param {Draft} wanted
   */
  async function publish(wanted) {
    const key = await identity.ensure();
    const from = JSON.stringify([key.author, { ...wanted, "authored/at": undefined }]);
    if (signed?.from !== from) signed = { from, record: await key.sign(wanted) };
    const { record } = signed;
    await client.publish(record);
    signed = undefined;
    return record;
  }

  /** @param {(name: string) => string} value */
  async function submit(value) {
    if (button.ariaDisabled) return;
    if (!value("body")) return fill(problem, "Write something first.");
    button.ariaDisabled = "true";
    area.readOnly = true;
    fill(problem);
    const root = rootOf(element);
    try {
      const record = await publish(draft(value));
      element.reset();
      toast(root, "Signed and posted.");
      // It is stored. If it cannot be shown just now, the stream will bring it.
      await sent(record).catch(() => {});
    } catch (error) {
      const doubt = "It may not have your text yet. Send it again: it will not appear twice.";
      fill(problem, explain(error), error instanceof UnreachableError && ` ${doubt}`);
    }
    button.ariaDisabled = null;
    area.readOnly = false;
  }

  const limits = { name: "body", rows: 3, maxlength: MOST_CHARACTERS, dir: "auto" };
  const area = h("textarea", limits, text);
  area.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) element.requestSubmit();
    if (key === "Escape" && area.value === area.defaultValue) cancel?.();
  });
  const problem = h("p", { class: "problem", role: "alert" });
  const button = h("button", { class: "solid" }, verb);
  const leave = cancel && h("button", { type: "button", onclick: cancel }, "Cancel");
  const element = form(
    (value) => void submit(value),
    h("label", {}, label, area),
    extras,
    problem,
    h("div", { class: "row" }, button, leave, aside),
  );
  element.className = "editor";
  return element;
}

/**
 * The editor above a list, which also says who is writing.
 * @param {EditorOptions} options
 */
export function composer(options) {
  const signer = h("span", { class: "row muted signer" });
  function draw() {
    const { key, isSaved } = identity;
    redraw(signer, [key?.author, isSaved], () =>
      key
        ? ["as", authorName(key.author), !isSaved && saveKeyButton(key, "quiet nudge")]
        : ["No account needed. What you post is signed, and others may copy it."],
    );
  }
  /** @param {AbortSignal} signal */
  function run(signal) {
    draw();
    identity.addEventListener("change", draw, { signal });
  }
  const element = CAN_SIGN
    ? editor({ ...options, aside: signer })
    : h("p", { class: "muted" }, CANNOT_SIGN);
  return { element, run };
}
