// A list of records that grows at both ends, with replies under their parents.

import { get } from "./api.js";
import { card } from "./card.js";
import { fill, h } from "./dom.js";
import { action } from "./widgets.js";

/** @import { Query } from "./links.js" */
/** @typedef {{ record: AgoraRecord, item: HTMLElement }} Entry */

/** So many of the largest records still fit into one of the relay's pages. */
export const PAGE_SIZE = 40;
/** A live list lets go of its oldest records past this, so that a busy topic cannot fill the tab. */
const MOST_LIVE = 500;
const MOST_INDENTS = 4;

export class Feed {
  element = h("ol", { class: "feed" });
  /** @type {Map<string, Entry>} In the order of admission. */
  #entries = new Map();
  #options;

  /** @param {{ newestFirst?: boolean, threaded?: boolean, withTopic?: boolean }} options */
  constructor(options) {
    this.#options = options;
  }

  get size() {
    return this.#entries.size;
  }

  /** @param {Pick<Page, "records" | "flags">} page */
  addLater(page) {
    this.#entries = new Map([...this.#entries, ...this.#unseen(page)]);
    this.#arrange();
  }

  /** @param {Page} page */
  addEarlier(page) {
    this.#entries = new Map([...this.#unseen(page), ...this.#entries]);
    this.#arrange();
  }

  /**
   * True if older records had to go.
   * @param {AgoraRecord[]} records
   */
  addLive(records) {
    const most = Math.max(MOST_LIVE, this.size);
    const fresh = this.#unseen({ records: records.slice(-most), flags: {} });
    for (const [, { item }] of fresh) item.classList.add("fresh");
    const all = [...this.#entries, ...fresh];
    for (const [, { item }] of all.slice(0, -most)) item.remove();
    this.#entries = new Map(all.slice(-most));
    this.#arrange();
    return all.length > most || records.length > most;
  }

  /**
   * @param {Pick<Page, "records" | "flags">} page
   * @returns {[string, Entry][]}
   */
  #unseen({ records, flags }) {
    const { withTopic } = this.#options;
    return records
      .filter((record) => !this.#entries.has(record["record/id"]))
      .map((record) => {
        const id = record["record/id"];
        return [id, { record, item: h("li", {}, card(record, { flags: flags[id], withTopic })) }];
      });
  }

  /** Moves only what is out of place, which keeps the focus and the selection. */
  #arrange() {
    let next = this.element.firstElementChild;
    for (const [{ item, record }, depth] of this.#inReadingOrder()) {
      item.dataset.depth = String(Math.min(depth, MOST_INDENTS));
      const targets = [
        record["record/parent"],
        record["record/supersedes"],
        record["record/policy"],
      ];
      if (targets.every((id) => !id || this.#entries.has(id)))
        item.querySelector(".dangling")?.remove();
      if (item === next) next = item.nextElementSibling;
      else this.element.insertBefore(item, next);
    }
  }

  /** Without recursion, since a thread can be as deep as it is long. */
  *#inReadingOrder() {
    /** @type {(entry: Entry) => string | undefined} */
    const parentOf = ({ record: { "record/parent": id } }) =>
      this.#options.threaded && id && this.#entries.has(id) ? id : undefined;
    const replies = Map.groupBy([...this.#entries.values()].reverse(), parentOf);
    const roots = replies.get(undefined) ?? [];
    if (this.#options.newestFirst) roots.reverse();
    const stack = roots.map((entry) => /** @type {[Entry, number]} */ ([entry, 0]));
    for (let top; (top = stack.pop());) {
      yield top;
      const [{ record }, depth] = top;
      for (const reply of replies.get(record["record/id"]) ?? []) stack.push([reply, depth + 1]);
    }
  }
}

/**
 * The records that match `query`, oldest first, a page at each press of a button.
 * @param {string} path
 * @param {Query} query
 * @param {Feed} feed
 * @param {AbortSignal} signal
 */
export async function readForward(path, query, feed, signal) {
  const note = h("p", { class: "muted", role: "status" });
  const more = action("", load);
  /** @type {string | undefined} */
  let since;

  async function load() {
    /** @type {Page} */
    const page = await get(path, { query: { ...query, since, limit: PAGE_SIZE }, signal });
    since = page.resume_cursor;
    feed.addLater(page);
    fill(more, page.next_cursor ? "Show later records" : "Look for new records");
    fill(
      note,
      !page.next_cursor && (feed.size ? "That is all, oldest first." : "No record matches."),
    );
  }

  await load();
  return h("div", {}, feed.element, h("div", { class: "more" }, note, more));
}
