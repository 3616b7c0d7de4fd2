// The content schemas that the relay checks.

import { badge } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { get } from "../session.js";
import { code, codeBlock, heading } from "../widgets.js";

/** @param {ContentSchema} entry */
function item({ "content/schema": name, source, schema }) {
  const label = [code(name), " ", badge(source, source === "operator" ? "good" : "")];
  if (!schema) return h("li", {}, ...label);
  const text = codeBlock(JSON.stringify(schema, null, 2), name);
  return h("li", {}, h("details", {}, h("summary", {}, ...label), text));
}

/** @type {import("../stage.js").View} */
export async function schemasView() {
  /** @type {{ schemas: ContentSchema[] }} */
  const { schemas } = await get("schemas");
  const children = [
    heading("Schemas", "Content is checked against these. Any other schema is stored unchecked."),
    h("ul", { class: "panel lines" }, ...schemas.map(item)),
  ];
  return { children };
}
