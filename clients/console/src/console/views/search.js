// Looking through every topic: for words, tags, an author, a subject or an id.

import { to } from "../../ui/addresses.js";
import { field, form } from "../../ui/controls.js";
import { h, isolated } from "../../ui/dom.js";
import { recordList } from "../lists.js";
import { session } from "../session.js";
import { go } from "../stage.js";
import { heading, panel, remark } from "../widgets.js";
import { filterForm, filtersIn } from "./filters.js";

/** @import { View } from "../stage.js" */

function lookUps() {
  const subject = form(
    (value) => go(to("subject", { kind: value("kind"), id: value("id") })),
    field("Subject kind", { name: "kind", required: true, value: "url" }),
    field("Subject id", { name: "id", required: true, placeholder: "https://example.org/article" }),
    h("button", {}, "Show records"),
  );
  const record = form(
    (value) => go(to("record", { id: value("id") })),
    field("Record id", { name: "id", required: true, placeholder: "sha256:…" }),
    h("button", {}, "Open record"),
  );
  return h(
    "div",
    { class: "pair" },
    panel("About a subject", remark("What every topic says about one thing."), subject),
    panel("By id", remark("One record, with its thread and its proof."), record),
  );
}

/** @type {View} */
export async function searchView(query) {
  const { selection, isNarrowed } = filtersIn(query);
  const filters = filterForm({
    view: "search",
    query,
    label: "Words",
    // Only the operator may gather somebody's records.
    more: session.isOperator ? ["tag", "kind", "author", "flagged"] : ["tag", "kind", "flagged"],
  });
  const list = recordList({
    selection: { prefix: "", ...selection },
    whyEmpty: async () => "No record matches. A search finds whole words only.",
  });
  const children = [
    heading("Search", "Records in every topic, the newest first.", isNarrowed && list.state),
    h("div", { class: "stack" }, filters, isNarrowed ? list.element : lookUps()),
  ];
  return { children, parts: isNarrowed ? [list] : [] };
}

/** @type {View} */
export async function subjectView(query) {
  const about = { kind: query.get("kind") ?? "", id: query.get("id") ?? "" };
  // Here it is the subject's, and no filter.
  query.delete("kind");
  const { selection, isNarrowed } = filtersIn(query);
  const list = recordList({
    selection: { about, ...selection },
    threaded: !isNarrowed && !query.has("flat"),
    whyEmpty: async () => "No record to show is about this.",
  });
  const filters = filterForm({
    view: "subject",
    scope: about,
    query,
    label: "Search these records",
    more: ["tag", "flagged", "flat"],
  });
  const words = h("span", {}, "Records about this ", isolated(about.kind), ", from every topic.");
  const children = [
    heading(about.id, words, list.state, list.pauseButton),
    h("div", { class: "stack" }, filters, list.element),
  ];
  return { children, parts: [list] };
}
