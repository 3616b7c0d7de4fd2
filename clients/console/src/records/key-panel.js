// Making, saving, importing and forgetting the visitor's key.

import { Key } from "agora-relay";
import { action, confirmed, fileButton, saveFile } from "../ui/controls.js";
import { h, redraw } from "../ui/dom.js";
import { authorName } from "./author.js";
import { CANNOT_SIGN, CAN_SIGN, identity } from "./identity.js";

/** @import { Root } from "../ui/dom.js" */

const MOST_KEY_BYTES = 16_384;
const LOSS =
  "Without its file, you can never again edit or withdraw what you posted with it. Nobody can recover it.";

/**
 * @param {Key} key
 * @param {string} look
 */
export function saveKeyButton(key, look) {
  async function save() {
    saveFile(`agora-key-${key.publicKey.slice(-8)}.pem`, await key.toPem());
    await identity.noteSaved(key);
    return "Your key is going to your downloads. Keep that file secret.";
  }
  return action("Save your key", save, { class: look, "data-key": "main" });
}

/**
 * @param {string} pem
 * @param {Root} root
 */
async function importKey(pem, root) {
  const key = await Key.fromPem(pem);
  const question = { title: "Replace this browser's key?", text: LOSS, verb: "Replace it" };
  const replaces = identity.key && identity.key.author !== key.author;
  if (replaces && !(await confirmed(root, question))) return;
  await identity.keep(key);
  await identity.noteSaved(key);
  return "You now post with this key.";
}

/** @param {Root} root */
async function forgetKey(root) {
  const question = { title: "Remove the key from this browser?", text: LOSS, verb: "Remove it" };
  if (await confirmed(root, question)) await identity.forget();
}

function contents() {
  const { key, isSaved } = identity;
  if (!CAN_SIGN) return [h("p", {}, CANNOT_SIGN)];
  const importer = fileButton("Import a key…", MOST_KEY_BYTES, importKey);
  if (!key) {
    const make = () =>
      identity.ensure().then(() => "You have a key. Save it, so as not to lose it.");
    return [
      h(
        "p",
        {},
        "There are no accounts here. A key signs what you write, so that anyone can tell that it is yours. It stays in this browser.",
      ),
      h(
        "div",
        { class: "row" },
        action("Make a key", make, { class: "solid", "data-key": "main" }),
        importer,
      ),
    ];
  }
  return [
    h("p", { class: "row" }, "You post as", authorName(key.author)),
    h("p", {}, h("code", { class: "muted" }, key.author)),
    h(
      "p",
      {},
      isSaved
        ? "To be the same author elsewhere, import the key's file there. Whoever has that file can write as you."
        : "This key is only in this browser. Save it: you need it to edit or withdraw what you wrote.",
    ),
    h(
      "div",
      { class: "row" },
      saveKeyButton(key, isSaved ? "" : "solid"),
      importer,
      action("Remove…", forgetKey, { class: "danger" }),
    ),
  ];
}

/** It is current while `run` has a live signal. */
export function keyPanel() {
  const element = h("div", { class: "stack key-panel" });
  const draw = () => redraw(element, [identity.key?.author, identity.isSaved], contents);
  /** @param {AbortSignal} signal */
  function run(signal) {
    draw();
    identity.addEventListener("change", draw, { signal });
  }
  return { element, run };
}
