// The form that narrows a list, and the selection that an address stands for.

import { to } from "../../ui/addresses.js";
import { field, form } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { go } from "../stage.js";

const LABELS = {
  tag: "Tag",
  kind: "Kind",
  author: "Author's id",
  flagged: "Show hidden and held-back records",
  flat: "List without threads",
};
const SWITCHES = ["flagged", "flat"];

/** @param {URLSearchParams} query */
export function filtersIn(query) {
  const [q, tag, kind, author] = ["q", "tag", "kind", "author"].map(
    (name) => query.get(name) || undefined,
  );
  const selection = { q, tag, kind, author, includeFlagged: query.has("flagged") };
  return { selection, isNarrowed: Boolean(q ?? tag ?? kind ?? author) };
}

/**
 * @param {object} options
 * @param {string} options.view
 * @param {Record<string, string>} [options.scope] What the address says besides the filters.
 * @param {URLSearchParams} options.query
 * @param {string} options.label Of the field for words.
 * @param {(keyof typeof LABELS)[]} options.more The other filters.
 */
export function filterForm({ view, scope, query, label, more }) {
  const names = ["q", ...more];
  /** @param {keyof typeof LABELS} name */
  const input = (name) =>
    field(
      LABELS[name],
      SWITCHES.includes(name)
        ? {
            name,
            type: "checkbox",
            checked: query.has(name),
            onchange: () => element.requestSubmit(),
          }
        : { name, value: query.get(name) ?? "" },
    );
  const element = form(
    (value) => {
      const given = Object.fromEntries(names.map((name) => [name, value(name)]));
      const address = to(view, { ...scope, ...given, tag: given.tag?.replace(/^#/, "") });
      // Back leads to this form again, which must then agree with its list.
      element.reset();
      go(address);
    },
    h(
      "div",
      { class: "bar" },
      field(label, { name: "q", type: "search", value: query.get("q") ?? "" }),
      h("button", { "data-key": "search" }, "Search"),
      names.some((name) => query.has(name)) && h("a", { href: to(view, scope) }, "Clear"),
    ),
    h(
      "details",
      { open: more.some((name) => query.has(name)) },
      h("summary", {}, "More filters"),
      h("div", { class: "fields" }, ...more.map(input)),
    ),
  );
  element.role = "search";
  return element;
}
