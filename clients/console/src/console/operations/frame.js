// What the operator's views share.

import { to } from "../../ui/addresses.js";
import { h } from "../../ui/dom.js";
import { whereabouts } from "../stage.js";
import { heading } from "../widgets.js";

/**
 * @param {string} view
 * @param {string} label
 */
const tab = (view, label) =>
  h("a", { href: to(view), "aria-current": whereabouts().name === view && "page" }, label);

/**
 * @param {import("../../ui/dom.js").Child} about
 * @param {(Element | ReturnType<typeof import("../widgets.js").polled>)[]} sections
 * @returns {import("../stage.js").Scene}
 */
export function operationsScene(about, sections) {
  const look = { class: "tabs", "aria-label": "Operations" };
  const tabs = h("nav", look, tab("operations", "Health"), tab("spam", "Spam"));
  const elements = sections.map((one) => (one instanceof Element ? one : one.element));
  return {
    children: [heading("Operations", about, tabs), h("div", { class: "stack" }, ...elements)],
    parts: sections.flatMap((one) => (one instanceof Element ? [] : [one])),
  };
}
