// The one list of records. It pages, takes in what is new, and holds the reader's place meanwhile.

import { action, badge, explain } from "../ui/controls.js";
import { fill, focusIn, h, redraw } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { Feed } from "./feed.js";
import { identity } from "./identity.js";
import { Item } from "./item.js";

/** @import { Client } from "agora-relay" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Setting } from "./card.js" */
/** @import { FeedOptions, Link } from "./feed.js" */
/** @import { Row } from "./posts.js" */

/**
 * @typedef {object} ListOptions
 * @property {() => Promise<Child>} whyEmpty
 * @property {Setting} [setting]
 * @property {string} [noun] What its records are called.
 */

/** @type {Record<Link | "paused", [label: string, tone: string]>} */
const STATES = {
  connecting: ["Connecting", ""],
  live: ["Live", "good live"],
  reconnecting: ["Reconnecting", "warn"],
  full: ["Paused", ""],
  paused: ["Paused", ""],
  refused: ["Stopped", "bad"],
};

export class RecordList {
  /** Whether it is live, in words. */
  state = h("span", { role: "status", class: "state" });
  pauseButton = action("Pause", () => this.#setPaused(!this.#isPaused), { class: "quiet" });
  feed;

  #problem = h("p", { class: "problem", role: "alert" });
  #news = h("div", { class: "news", role: "status" });
  #list = h("ol", { class: "feed" });
  #note = h("div", { class: "note muted", tabindex: -1 });
  #older = action("Show older", () => this.#loadOlder());
  #foot = h("div", { class: "more" }, this.#note, this.#older);
  element = h("div", { class: "records" }, this.#problem, this.#news, this.#list, this.#foot);

  /** @type {Map<string, Item>} By the id of each revision. */
  #items = new Map();
  /** @type {Set<Item>} Threads that arrived above the reader. */
  #unseen = new Set();
  #around;
  #options;
  #isPaused = false;
  #wasFilled = false;
  #shown = AbortSignal.abort();
  #link = new AbortController();

  /**
   * @param {Client} client
   * @param {FeedOptions & ListOptions} options
   */
  constructor(client, options) {
    const { setting = {}, threaded } = options;
    const feed = (this.feed = new Feed(client, options));
    /** @param {string} id */
    const goTo = (id) => this.#items.get(id)?.focus();
    this.#around = { client, feed, setting, threaded, goTo, about: options.selection.about };
    this.#options = options;
    feed.addEventListener("change", () => this.#draw());
  }

  /**
   * Keeps the list current until `signal` aborts. Run again, it catches up.
   * @param {AbortSignal} signal
   */
  run(signal) {
    this.#shown = signal;
    identity.addEventListener("change", () => this.#draw(), { signal });
    addEventListener("scroll", () => this.#drawNews(), { signal, passive: true });
    document.addEventListener("visibilitychange", () => this.#connect(), { signal });
    for (const name of ["online", "offline"]) {
      addEventListener(name, () => this.#connect(), { signal });
    }
    this.#connect();
  }

  #connect() {
    this.#link.abort();
    this.#link = new AbortController();
    // A browser has six connections to a relay for all its tabs, so a hidden tab holds none.
    if (!this.#isPaused && !document.hidden) {
      void this.feed.keepUp(AbortSignal.any([this.#shown, this.#link.signal]));
    } else if (!this.feed.rows) {
      this.feed.load().catch((error) => fill(this.#problem, explain(error)));
    }
    this.#draw();
  }

  /** @param {boolean} isPaused */
  #setPaused(isPaused) {
    this.#isPaused = isPaused;
    fill(this.pauseButton, isPaused ? "Resume" : "Pause");
    this.#connect();
  }

  /** The keyboard goes on with the first of the older records. */
  async #loadOlder() {
    const last = this.#list.lastElementChild;
    await this.feed.loadOlder();
    const next = last?.nextElementSibling?.firstElementChild;
    if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  }

  get #isAtTop() {
    return this.#list.getBoundingClientRect().top >= 0;
  }

  #draw() {
    if (this.#shown.aborted) return;
    const { rows, link, problem, hasOlder } = this.feed;
    this.#holdingPlace(() => {
      const [label, tone] = STATES[this.#isPaused ? "paused" : link];
      redraw(this.state, label, () => [badge(label, `dot ${tone}`)]);
      const cause = problem !== undefined && !this.#isPaused && explain(problem);
      redraw(this.#problem, cause, () => [cause, cause && link !== "refused" && " Trying again…"]);
      if (rows) this.#arrange(rows);
      this.#older.hidden = !hasOlder;
      this.#drawNote();
    });
    this.#drawNews();
  }

  /**
   * Whatever `change` does, the post being answered, or else the first in sight, stays where it is,
   * and the keyboard stays near.
   * @param {() => void} change
   */
  #holdingPlace(change) {
    const focused = focusIn(this.#list);
    const own = focused?.closest(".feed > li");
    const writing = own && focused?.closest("form") ? [own] : [];
    const all = [...writing, ...(this.#isAtTop ? [] : this.#list.children)];
    const inSight = all
      .map((item) => ({ item, ...item.getBoundingClientRect().toJSON() }))
      .filter(({ top, bottom }) => bottom > 0 && top < innerHeight);
    const near = [own, own?.nextElementSibling, own?.previousElementSibling];
    change();
    const anchor = inSight.find(({ item }) => item.isConnected);
    const top = anchor ? anchor.item.getBoundingClientRect().top - anchor.top : 0;
    if (Math.abs(top) >= 1) scrollBy({ top, behavior: "instant" });
    if (!focused || focusIn(this.element)) return;
    const heirs = [focused, ...near.map((item) => item?.firstElementChild), this.#note];
    const heir = /** @type {HTMLElement | undefined} */ (heirs.find((one) => one?.isConnected));
    heir?.focus({ preventScroll: true });
  }

  /**
   * Moves only what is out of place, which keeps the selection and any text being written.
   * @param {Row[]} rows
   */
  #arrange(rows) {
    const before = this.#items;
    this.#items = new Map();
    /** @type {Set<Element>} */
    const wanted = new Set();
    const isAway = !this.#isAtTop;
    let isAboveAll = before.size > 0;
    let previous;
    for (const row of rows) {
      const { ids } = row.post;
      const known = ids.map((id) => before.get(id)).find((one) => one && !wanted.has(one.element));
      if (!row.isNeeded && !known?.isEditing) continue;
      const item = known ?? new Item(this.#around, Boolean(this.#options.root) && !row.depth);
      isAboveAll &&= !known;
      if (isAboveAll) item.element.className = "fresh";
      if (isAboveAll && isAway) this.#unseen.add(item);
      item.draw(row, row.above === previous);
      for (const id of ids) this.#items.set(id, item);
      wanted.add(item.element);
      previous = row.post;
    }
    for (const child of [...this.#list.children]) if (!wanted.has(child)) child.remove();
    let next = this.#list.firstElementChild;
    for (const element of wanted) {
      if (element === next) next = element.nextElementSibling;
      else this.#list.insertBefore(element, next);
    }
    this.#wasFilled ||= wanted.size > 0;
  }

  #drawNote() {
    const { rows, hasOlder, problem } = this.feed;
    const isEmpty = this.#items.size === 0;
    redraw(this.#note, [Boolean(rows), isEmpty, hasOlder, !problem], () => {
      if (!rows) return [!problem && "Loading…"];
      if (!isEmpty) return [];
      if (hasOlder) return ["Nothing so far, but there is more to look through."];
      if (this.#wasFilled) return ["What was here is gone: hidden, erased or taken back."];
      const why = h("div");
      void this.#options
        .whyEmpty()
        .catch(() => "Nothing to show.")
        .then((words) => fill(why, words));
      return [why];
    });
  }

  #drawNews() {
    const isFull = this.feed.link === "full";
    const isEditing = isFull && [...this.#items.values()].some((item) => item.isEditing);
    if (this.#isAtTop) this.#unseen.clear();
    if (isFull && this.#isAtTop && !isEditing && !this.#isPaused) return this.#rewind();
    const { noun = "record" } = this.#options;
    const { size } = this.#unseen;
    const label = isFull ? `Show the newest ${noun}s` : size > 0 && count(size, `new ${noun}`);
    const show = () => {
      this.element.scrollIntoView({ behavior: "instant" });
      this.#list.querySelector("article")?.focus();
      if (isFull) this.#rewind();
    };
    redraw(this.#news, label, () => [label && action(label, show, { "data-key": "news" })]);
  }

  #rewind() {
    this.feed.rewind();
    this.#setPaused(false);
  }
}
