// One selection of a relay's records, kept current: its pages, its threads and its stream.
// The client verifies all that it hands over.

import { AgoraError, RefusedError } from "agora-relay";
import { lookUp } from "./look-up.js";
import { MOST_REVISIONS, Posts } from "./posts.js";

/** @import { Client, Page, PageQuery } from "agora-relay" */
/** @import { Post, Row } from "./posts.js" */

/**
 * @typedef {object} FeedOptions
 * @property {PageQuery} selection
 * @property {boolean} [threaded] Each record brings its whole thread.
 * @property {AgoraRecord} [root] Only this record's thread, from the record down.
 *
 * @typedef {"connecting" | "live" | "reconnecting" | "full" | "refused"} Link
 */

const PAGE_SIZE = 30;
const THREAD_PAGE_SIZE = 200;
/** The relay's limit for one filter. */
const MOST_VALUES = 32;
/** One step of the reader's climbs so many parents, or passes so many empty pages, at most. */
const MOST_ROUNDS = 8;
/** Past this a feed is `full`, so that a busy topic cannot fill the tab. */
const MOST_ARRIVALS = 500;
/** A stream has a heartbeat every 15 seconds. */
const SILENCE_MS = 25_000;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 15_000;

/** @param {unknown} error */
const isStaleCursor = (error) => error instanceof AgoraError && error.code === "invalid_cursor";

/** It dispatches `change` when a public member has a new value. */
export class Feed extends EventTarget {
  /** @type {Row[] | undefined} Unset until the first page is here. */
  rows;
  /** @type {Link} */
  link = "connecting";
  /** @type {unknown} Why the link is not live. */
  problem;
  /** Records that came after the first page. */
  arrivals = 0;

  #client;
  #options;
  #posts = new Posts({});
  /** @type {Map<string, string | undefined>} Where to go on in each thread that was asked for. */
  #gathered = new Map();
  /** @type {Set<string>} */
  #revisionsAsked = new Set();
  /** @type {string | undefined} */
  #olderCursor;
  /** @type {string | undefined} */
  #liveCursor;
  /** How many the reader has asked for. */
  #pages = 1;
  #work = Promise.resolve();

  /**
   * @param {Client} client
   * @param {FeedOptions} options
   */
  constructor(client, options) {
    super();
    this.#client = client;
    this.#options = options;
  }

  get hasOlder() {
    return this.#olderCursor !== undefined;
  }

  /** @param {string} id */
  flagsOf(id) {
    return this.#posts.flagsOf(id);
  }

  /** Has `keepUp` begin again at the newest page. */
  rewind() {
    this.#liveCursor = undefined;
    this.#pages = 1;
    this.arrivals = 0;
    this.link = "connecting";
  }

  loadOlder() {
    return this.#change(async () => {
      if (!this.hasOlder) return;
      try {
        await this.#readPage();
        this.#pages++;
      } catch (error) {
        if (!isStaleCursor(error)) throw error;
        await this.#readAfresh();
      }
    });
  }

  /** @param {Post} post */
  loadReplies({ topic, ids }) {
    return this.#change(async () => {
      await this.#gather(topic, ids.slice(-MOST_VALUES));
      await this.#complete();
    });
  }

  loadParents() {
    return this.#change(() => this.#complete(true));
  }

  /** @param {AgoraRecord[]} records New ones, from the stream or from this browser. */
  take(records) {
    return this.#change(async () => {
      for (const record of records) {
        const { "record/id": id, "record/parent": parent, "record/supersedes": old } = record;
        const posts = this.#posts;
        if (this.#options.root && ![id, parent, old].some((one) => posts.knows(one))) continue;
        if (!posts.knows(id)) this.arrivals++;
        posts.add(record);
        if (!this.#options.root) posts.list(id, "top");
      }
      await this.#complete();
    });
  }

  /**
   * @param {string[]} ids
   * @param {"hidden" | "gone"} state
   */
  remove(ids, state) {
    return this.#change(async () => ids.forEach((id) => this.#posts.flag(id, [state])));
  }

  /**
   * Reads the first page if need be, and then what follows, through any outage, until `signal`
   * aborts. Called again, it goes on where it was.
   * @param {AbortSignal} signal
   */
  async keepUp(signal) {
    this.#report("connecting");
    // Others may have asked for the first page meanwhile.
    await this.#work;
    for (let wait = 0; !signal.aborted;) {
      try {
        if (!this.#liveCursor) await this.#change(() => this.#readAfresh());
        return await this.#listen(signal);
      } catch (error) {
        if (signal.aborted) return;
        if (this.link === "live") wait = FIRST_RETRY_MS;
        // The relay was restored, and may have lost some of what is on show.
        if (isStaleCursor(error)) this.#liveCursor = undefined;
        else if (error instanceof RefusedError && error.status === 400) {
          return this.#report("refused", error);
        }
        this.#report("reconnecting", isStaleCursor(error) ? undefined : error);
      }
      await new Promise((resolve) => setTimeout(resolve, wait));
      wait = Math.min(2 * wait || FIRST_RETRY_MS, LAST_RETRY_MS);
    }
  }

  /** Reads the first page, for a feed that is not followed. */
  load() {
    return this.#change(() => this.#readAfresh());
  }

  /** @param {AbortSignal} signal */
  async #listen(signal) {
    const { selection } = this.#options;
    const query = { ...selection, includeFlagged: undefined, current: true, changes: true };
    /** @type {AgoraRecord[]} */
    const group = [];
    const events = this.#client.events(
      { ...query, since: this.#liveCursor },
      { signal, timeoutMs: SILENCE_MS },
    );
    for await (const event of events) {
      if (event.type === "record") group.push(event.record);
      else if (group.length) await this.take(group.splice(0));
      if (event.type === "connected") await this.#change(() => this.#recheck());
      if (signal.aborted) return;

      if (event.type === "connected") this.#report("live");
      else if (event.type === "interrupted") this.#report("reconnecting", event.error);
      else if (event.type === "changed") await this.#removeIfKnown(event.id, event.state);
      else if (event.type === "cursor") {
        this.#liveCursor = event.cursor;
        if (this.arrivals >= MOST_ARRIVALS) return this.#report("full");
      }
    }
  }

  /**
   * A purge can name far more records than are on show. The first wait is for a page on its way.
   * @param {string} id
   * @param {"hidden" | "gone"} state
   */
  async #removeIfKnown(id, state) {
    await this.#work;
    if (this.#posts.knows(id)) await this.remove([id], state);
  }

  /**
   * @param {Link} link
   * @param {unknown} [problem]
   */
  #report(link, problem) {
    this.link = link;
    this.problem = problem;
    this.dispatchEvent(new Event("change"));
  }

  /**
   * One at a time, so that a slow page cannot bring back what the stream has just taken away.
   * @param {() => Promise<void>} task
   */
  #change(task) {
    const done = this.#work.then(task).then(() => {
      this.rows = this.#posts.rows();
      this.dispatchEvent(new Event("change"));
    });
    this.#work = done.catch(() => {});
    return done;
  }

  /** As many pages as before, so that the reader's place is among them. */
  async #readAfresh() {
    const { selection, threaded, root } = this.#options;
    this.#posts = new Posts({ threaded, showsFlagged: selection.includeFlagged });
    this.#gathered.clear();
    this.#revisionsAsked.clear();
    this.#liveCursor = this.#olderCursor = undefined;
    const present = await (root ? this.#readThread(root) : this.#readPage());
    for (let read = 1; this.hasOlder && read < this.#pages; read++) await this.#readPage();
    this.#liveCursor = present;
  }

  /** @param {AgoraRecord} root */
  async #readThread(root) {
    const { "record/id": id, "topic/key": topic } = root;
    const { resumeCursor } = await this.#client.page({ topic, order: "newest", limit: 1 });
    this.#posts.list(id, "top");
    await this.#gather(topic, [id]);
    await this.#complete();
    return resumeCursor;
  }

  /** Gives the cursor of the present, if this was the first page. */
  async #readPage() {
    const query = {
      ...this.#options.selection,
      current: true,
      withReplies: true,
      limit: PAGE_SIZE,
    };
    let [since, present] = [this.#olderCursor, ""];
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const page = await this.#client.page({ ...query, order: "newest", since });
      this.#absorb(page, false);
      for (const record of page.records) this.#posts.list(record["record/id"], "bottom");
      present ||= page.resumeCursor;
      since = page.nextCursor;
      if (page.records.length || !since) break;
    }
    await this.#complete();
    this.#olderCursor = since;
    return present;
  }

  /**
   * @param {Page} page
   * @param {boolean} isWhole
   */
  #absorb({ records, flags, replies, revisions }, isWhole) {
    for (const record of records) {
      const id = record["record/id"];
      const facts = { flags: flags[id] ?? [], replies: replies[id] ?? 0 };
      this.#posts.add(record, isWhole ? { ...facts, isWhole } : facts);
    }
    for (const [id, current] of Object.entries(revisions)) this.#posts.join([id], current);
  }

  /** Fetches what the records in hand refer to: revisions, parents and replies. */
  async #complete(climbs = !this.#options.root) {
    for (let round = 0; ; round++) {
      const revising = [...this.#posts.current()].filter(
        (record) => record["record/supersedes"] && !this.#revisionsAsked.has(record["record/id"]),
      );
      await Promise.all(revising.map((record) => this.#askRevisions(record)));
      const lacking = [...new Map(this.#posts.lacking(climbs))].filter(
        ([id]) => !this.#gathered.has(id),
      );
      if (!lacking.length || round === MOST_ROUNDS) return;
      const requests = [];
      for (const [topic, entries] of Map.groupBy(lacking, ([, key]) => key)) {
        const ids = entries.map(([id]) => id);
        while (ids.length) requests.push(this.#gather(topic, ids.splice(0, MOST_VALUES)));
      }
      await Promise.all(requests);
    }
  }

  /**
   * The relay judges a claim to supersede, since it holds all the revisions.
   * @param {AgoraRecord} record
   */
  async #askRevisions({ "record/id": id, "topic/key": topic }) {
    try {
      const { current, revisions } = await this.#client.revisions(id);
      this.#posts.join(revisions, current);
      const [first, ...rest] = revisions.filter((one) => one !== current).slice(-MOST_REVISIONS);
      if (first && !this.#options.threaded) {
        const earlier = { topic, parent: [first, ...rest], current: true };
        this.#posts.addAbsent(first, topic, (await this.#client.count(earlier)).count);
      }
    } catch (error) {
      if (!(error instanceof RefusedError && [404, 410].includes(error.status))) throw error;
      this.#posts.flag(id, ["gone"]);
    }
    this.#revisionsAsked.add(id);
  }

  /**
   * Reads the next page of `ids` and their descendants. Flagged ones hold their replies' places.
   * @param {string} topic
   * @param {string[]} ids
   */
  async #gather(topic, ids) {
    const key = ids.join();
    const since = this.#gathered.get(key);
    const query = { topic, thread: ids, includeFlagged: true, withReplies: true };
    const page = await this.#client.page({ ...query, since, limit: THREAD_PAGE_SIZE });
    this.#absorb(page, !page.nextCursor);
    const came = ids.filter((id) => page.records.some((record) => record["record/id"] === id));
    // Those that a long thread crowded out of the page are asked for again.
    for (const id of page.nextCursor && came.length ? came : ids) {
      if (!this.#gathered.has(id)) this.#gathered.set(id, undefined);
      if (!page.nextCursor) this.#posts.addAbsent(id, topic);
    }
    this.#gathered.set(key, page.nextCursor);
  }

  /** A stream tells of hiding and erasure only while it is open. */
  async #recheck() {
    const ids = [...this.#posts.current()].map((record) => record["record/id"]);
    for (const [id, { flags, record }] of await lookUp(this.#client, ids)) {
      this.#posts.flag(id, record ? flags : ["gone"]);
    }
  }
}
