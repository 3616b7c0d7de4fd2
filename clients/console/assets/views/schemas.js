// The content schemas that the relay checks.

import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, codeBlock, heading } from "../widgets.js";

/** @import { View } from "../main.js" */

/** @param {ContentSchema} entry */
function item({ "content/schema": name, source, schema }) {
  const label = [h("code", {}, name), " ", badge(source, source === "operator" ? "good" : "")];
  if (!schema) return h("li", {}, ...label);
  const text = codeBlock(JSON.stringify(schema, null, 2), name);
  return h("li", {}, h("details", {}, h("summary", {}, ...label), text));
}

/** @type {View} */
export async function schemasView(_, signal) {
  /** @type {{ schemas: ContentSchema[] }} */
  const { schemas } = await get("schemas", { signal });
  return [
    heading("Schemas", "Content is checked against these. Any other schema is stored unchecked."),
    h("ul", { class: "panel lines" }, ...schemas.map(item)),
  ];
}
