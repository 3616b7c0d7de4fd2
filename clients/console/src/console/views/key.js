// The visitor's key.

import { keyPanel } from "../../records/key-panel.js";
import { h } from "../../ui/dom.js";
import { heading } from "../widgets.js";

/** @type {import("../stage.js").View} */
export async function keyView() {
  const key = keyPanel();
  const children = [
    heading("Your key", "It signs what you post, and never leaves this browser."),
    h("div", { class: "panel" }, key.element),
  ];
  return { children, parts: [key] };
}
