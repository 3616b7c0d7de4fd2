// Looking up a subject, a record or an author.

import { h } from "../dom.js";
import { Feed, readForward } from "../feed.js";
import { go, to } from "../links.js";
import { session } from "../session.js";
import { field, form, heading, panel } from "../widgets.js";

/** @import { View } from "../main.js" */

/** @type {View} */
export async function findView() {
  const subject = form(
    (value) => go(to("subject", { kind: value("kind"), id: value("id") })),
    field("Subject kind", { name: "kind", required: true, value: "url" }),
    field("Subject id", { name: "id", required: true, placeholder: "https://example.org/article" }),
    h("button", { class: "solid" }, "Show records"),
  );
  const record = form(
    (value) => go(to("record", { id: value("id") })),
    field("Record id", { name: "id", required: true, placeholder: "sha256:…" }),
    h("button", { class: "solid" }, "Open record"),
  );
  const author = form(
    (value) => go(to("author", { id: value("id") })),
    field("Author id", { name: "id", required: true, placeholder: "participant:did:key:z…" }),
    h("button", { class: "solid" }, "List records"),
  );
  return [
    heading("Find", "Records are indexed by their subjects and by their ids."),
    h(
      "div",
      { class: "pair" },
      panel(
        "About a subject",
        h("p", { class: "muted" }, "What every topic says about one thing."),
        subject,
      ),
      panel(
        "By id",
        h("p", { class: "muted" }, "One record, with its flags and its publication."),
        record,
      ),
      session.isOperator &&
        panel(
          "By author",
          h("p", { class: "muted" }, "All that one author wrote. For the operator only."),
          author,
        ),
    ),
  ];
}

/** @type {View} */
export async function subjectView(query, signal) {
  const [kind, id, flagged] = [query.get("kind"), query.get("id"), query.has("flagged")];
  const selection = { about_kind: kind, about_id: id, include_flagged: flagged };
  const list = await readForward(
    "records",
    selection,
    new Feed({ threaded: true, withTopic: true }),
    signal,
  );
  const onchange = () => go(to("subject", { kind, id, flagged: !flagged }));
  const box = field("Show flagged", {
    type: "checkbox",
    checked: flagged,
    onchange,
    "data-key": "flagged",
  });
  return [heading(id ?? "", `Records about this ${kind}, from every topic.`, box), list];
}

/** @type {View} */
export async function authorView(query, signal) {
  const id = query.get("id") ?? "";
  const path = `authors/${encodeURIComponent(id)}/records`;
  const list = await readForward(
    path,
    { include_flagged: true },
    new Feed({ withTopic: true }),
    signal,
  );
  return [heading("One author's records", h("code", {}, id)), list];
}
