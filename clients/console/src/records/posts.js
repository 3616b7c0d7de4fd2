// What is known of some records, and the order in which to read them. No network, and no DOM.

/**
 * @typedef {object} Version One record, or the place of one.
 * @property {string} topic
 * @property {string} [parent]
 * @property {number} at
 * @property {AgoraRecord} [record]
 * @property {string[]} flags The relay's; or `gone`, or `absent` if the relay does not hold it.
 * @property {number} replies As the relay counted them.
 * @property {boolean} [isWhole] All that descends from it was loaded.
 *
 * @typedef {Version & { id: string, ids: string[] }} Post A record and its revisions: `id` is the
 * current one's, and `at` is the first one's. It has no `record` if that is not to be shown.
 *
 * @typedef {object} Row
 * @property {Post} post
 * @property {Post} [above] The post that it answers.
 * @property {number} depth
 * @property {number} unloaded Direct replies that the relay has and these rows lack.
 * @property {boolean} isNeeded It has a record to show, or a reply under it has.
 */

const KEEP_OUT = ["hidden", "revoked", "clock_skew"];
/** Replies are sought under so many of a record's earlier revisions. */
export const MOST_REVISIONS = 32;

export class Posts {
  /** @type {Map<string, Version>} */
  #versions = new Map();
  /** @type {Map<string, string>} From each replaced record toward the current one. */
  #successors = new Map();
  /** @type {Map<string, number>} The records that put a thread on the list, and where. */
  #places = new Map();
  #options;

  /** @param {{ threaded?: boolean, showsFlagged?: boolean }} options */
  constructor(options) {
    this.#options = options;
  }

  /** @param {string | undefined} id */
  knows(id) {
    return id !== undefined && (this.#versions.has(id) || this.#successors.has(id));
  }

  /** @param {string} id */
  flagsOf(id) {
    return this.#versions.get(id)?.flags;
  }

  /** The records in hand that nothing is known to replace. */
  *current() {
    for (const [id, { record }] of this.#versions) {
      if (record && !this.#successors.has(id)) yield record;
    }
  }

  /**
   * @param {AgoraRecord} record
   * @param {Partial<Pick<Version, "flags" | "replies" | "isWhole">>} [facts]
   */
  add(record, facts) {
    const { "record/id": id, "topic/key": topic, "record/parent": parent } = record;
    const at = Date.parse(record["authored/at"]) || 0;
    const before = this.#versions.get(id);
    this.#versions.set(id, {
      replies: 0,
      ...before,
      topic,
      parent,
      at,
      record,
      flags: [],
      ...facts,
    });
  }

  /**
   * Holds the place of a record that is not in hand.
   * @param {string} id
   * @param {string} topic
   */
  addAbsent(id, topic, replies = 0) {
    if (!this.#versions.has(id))
      this.#versions.set(id, { topic, at: 0, flags: ["absent"], replies });
  }

  /**
   * Puts a record's thread at one end of the list. A thread that is there already stays put.
   * @param {string} id
   * @param {"top" | "bottom"} end
   */
  list(id, end) {
    const distance = this.#places.size + 1;
    if (!this.#places.has(id)) this.#places.set(id, end === "top" ? -distance : distance);
  }

  /**
   * Notes the relay's word that `ids` are revisions of one record.
   * @param {string[]} ids
   * @param {string} current
   */
  join(ids, current) {
    for (const id of ids) this.#successors.set(id, current);
    this.#successors.delete(current);
  }

  /**
   * @param {string} id
   * @param {string[]} flags
   */
  flag(id, flags) {
    const current = this.#versions.get(this.#currentOf(id));
    if (current) this.addAbsent(id, current.topic);
    const version = this.#versions.get(id);
    if (!version) return;
    version.flags = flags;
    if (flags.includes("gone")) version.record = undefined;
  }

  /**
   * The records to fetch, each with all that descends from it, for the rows to be whole.
   * @param {boolean} climbs Whether the parents of threads' first posts are among them.
   * @returns {Generator<[id: string, topic: string]>}
   */
  *lacking(climbs) {
    for (const [id, { topic }] of this.#versions) {
      if (!this.#versions.has(this.#currentOf(id))) yield [this.#currentOf(id), topic];
    }
    if (!this.#options.threaded) return;
    for (const { post, depth } of this.rows()) {
      if (depth > 0) continue;
      if (climbs && post.parent && !this.#versions.has(post.parent))
        yield [post.parent, post.topic];
      for (const id of post.ids.slice(-MOST_REVISIONS)) {
        const version = this.#versions.get(id);
        if (!version || (version.replies && !version.isWhole)) yield [id, post.topic];
      }
    }
  }

  /** Each thread in its place, and within it each reply under its parent, oldest first. */
  rows() {
    const posts = this.#posts();
    /** @param {Post} post */
    const parentOf = ({ parent, topic }) => {
      const found = this.#options.threaded && parent && posts.get(this.#currentOf(parent));
      return found && found.topic === topic ? found : undefined;
    };
    /** @type {Map<Post | undefined, Post[]>} */
    const replies = new Map();
    for (const post of [...posts.values()].sort((one, other) => other.at - one.at)) {
      const parent = parentOf(post);
      (replies.get(parent) ?? replies.set(parent, []).get(parent))?.push(post);
    }

    /** @type {Row[]} */
    const rows = [];
    for (const first of this.#firstPosts(posts, parentOf)) {
      // Not by recursion, since a thread can be as deep as it is long.
      /** @type {Pick<Row, "post" | "above" | "depth">[]} */
      const stack = [{ post: first, depth: 0 }];
      for (let row; (row = stack.pop());) {
        const { post, depth } = row;
        const own = replies.get(post)?.filter((reply) => reply !== first) ?? [];
        const shown = own.filter((reply) => reply.record).length;
        const unloaded = post.isWhole ? 0 : Math.max(0, post.replies - shown);
        rows.push({ ...row, unloaded, isNeeded: false });
        for (const reply of own) stack.push({ post: reply, above: post, depth: depth + 1 });
      }
    }

    const answered = new Set();
    for (const row of rows.toReversed()) {
      row.isNeeded = Boolean(row.post.record) || answered.has(row.post);
      if (row.isNeeded) answered.add(row.above);
    }
    return rows;
  }

  /** @param {string} id */
  #currentOf(id) {
    for (let next; (next = this.#successors.get(id));) id = next;
    return id;
  }

  /** By the ids of their current revisions. */
  #posts() {
    /** @type {Map<string, Post>} */
    const posts = new Map();
    for (const [id, version] of this.#versions) {
      if (this.#successors.has(id)) continue;
      const isOut = !this.#options.showsFlagged && KEEP_OUT.some((f) => version.flags.includes(f));
      posts.set(id, { ...version, id, ids: [id], record: isOut ? undefined : version.record });
    }
    for (const id of this.#successors.keys()) {
      const [post, version] = [posts.get(this.#currentOf(id)), this.#versions.get(id)];
      if (!post) continue;
      post.ids.splice(-1, 0, id);
      post.replies += version?.replies ?? 0;
      post.isWhole &&= !version?.replies || version.isWhole;
      post.at = Math.min(post.at, version?.at || Infinity);
    }
    return posts;
  }

  /**
   * The first post of each listed thread, from the top of the list down.
   * @param {Map<string, Post>} posts
   * @param {(post: Post) => Post | undefined} parentOf
   */
  #firstPosts(posts, parentOf) {
    /** @type {Map<Post, number>} The place of the record from which each post was reached. */
    const reached = new Map();
    /** @type {[Post, number][]} */
    const firsts = [];
    for (const [id, place] of this.#places) {
      let post = posts.get(this.#currentOf(id));
      while (post && !reached.has(post)) {
        reached.set(post, place);
        const parent = parentOf(post);
        // A revision can name one of its own replies as its parent, and so close a circle.
        if (!parent || reached.get(parent) === place) firsts.push([post, place]);
        post = parent;
      }
    }
    return firsts.sort(([, one], [, other]) => one - other).map(([post]) => post);
  }
}
