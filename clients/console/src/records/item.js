// One post in a list, and what a reader can do with it.

import { comment, revision } from "agora-relay";
import { action, confirmed, copyButton } from "../ui/controls.js";
import { control, fill, h, isolated, redraw } from "../ui/dom.js";
import { count, cut, shortAuthor } from "../ui/format.js";
import { header, isMine, recordAddress, whyMissing } from "./card.js";
import { contentOf, preview, textOf } from "./content.js";
import { editor } from "./editor.js";
import { history } from "./history.js";
import { CAN_SIGN, identity } from "./identity.js";
import { lookUp } from "./look-up.js";

/** @import { Client } from "agora-relay" */
/** @import { Attributes, Root } from "../ui/dom.js" */
/** @import { Setting } from "./card.js" */
/** @import { EditorOptions } from "./editor.js" */
/** @import { Feed } from "./feed.js" */
/** @import { Post, Row } from "./posts.js" */

/**
 * @typedef {object} Surroundings
 * @property {Client} client
 * @property {Feed} feed
 * @property {Setting} setting
 * @property {boolean} [threaded]
 * @property {{ kind: string, id: string }} [about] The subject of the list, if it has one.
 * @property {(id: string) => void} goTo Takes the reader to a post.
 */

/** Deeper replies are indented no further, and say whom they answer. */
const MOST_INDENTS = 3;
const QUOTE_CHARACTERS = 60;
const IDLE_CLAIM =
  "This claims to replace a record. That has no effect, since this topic holds no such record by this author.";
const QUIET = { class: "quiet" };

export class Item {
  #card = h("div", { class: "stack tight" });
  #history = h("div");
  #tray = h("div");
  #article = h("article", { class: "card", tabindex: -1 }, this.#card, this.#history, this.#tray);
  element = h("li", { onanimationend: () => (this.element.className = "") }, this.#article);
  #around;
  #isWhole;
  /** How its revisions stood when it was last drawn. */
  #revisions = "";
  #redraw = () => {};

  /**
   * @param {Surroundings} around
   * @param {boolean} isWhole Whether a long text is shown in full from the start.
   */
  constructor(around, isWhole) {
    this.#around = around;
    this.#isWhole = isWhole;
  }

  get isEditing() {
    return this.#tray.hasChildNodes();
  }

  get #showsHistory() {
    return this.#history.hasChildNodes();
  }

  focus() {
    this.#article.focus();
  }

  /**
   * @param {Row} row
   * @param {boolean} followsParent Whether the post that it answers is right above it.
   */
  draw(row, followsParent) {
    const { post, above, depth, unloaded } = row;
    const { record, id, ids, flags } = post;
    const revisions = ids.map((one) => [one, this.#around.feed.flagsOf(one)]).join();
    // An open history may hold a version that has just been hidden or erased.
    if (revisions !== this.#revisions) fill(this.#history);
    this.#revisions = revisions;
    const isPlain = followsParent && depth <= MOST_INDENTS;
    const own = [id, ids.length, flags, Boolean(record), record && isMine(record), unloaded];
    const context = [depth, isPlain, above?.id, Boolean(above?.record)];
    this.#redraw = () => this.draw(row, followsParent);
    redraw(this.#card, [own, context, this.#isWhole, this.#showsHistory], () => {
      this.element.dataset.depth = String(Math.min(depth, MOST_INDENTS));
      this.element.ariaLevel = String(depth + 1);
      this.#article.classList.toggle("missing", !record);
      if (!record) return [h("p", {}, whyMissing(flags))];
      const { setting } = this.#around;
      return [
        header(record, flags, setting, ids.length > 1),
        post.parent && this.#relation(post, above, isPlain),
        ...(setting.bodyOf ?? contentOf)(record, this.#isWhole),
        record["record/supersedes"] &&
          ids.length === 1 &&
          h("p", { class: "relation" }, IDLE_CLAIM),
        h("div", { class: "actions" }, ...this.#actions(record, row)),
      ];
    });
  }

  /**
   * @param {Post} post
   * @param {Post | undefined} above
   * @param {boolean} isPlain The indent says it, to those who see it.
   */
  #relation({ parent = "" }, above, isPlain) {
    const { feed, setting, threaded, goTo } = this.#around;
    const look = { class: "quiet relation", "data-key": "parent" };
    if (!above) {
      return threaded
        ? action("Show what this answers", () => feed.loadParents(), look)
        : h("a", { href: recordAddress(setting, parent), ...look }, "In reply to another record");
    }
    const { record } = above;
    const words = record
      ? [
          `In reply to ${shortAuthor(record["author/participant-id"])}: `,
          isolated(cut(textOf(record).replace(/\s+/g, " "), QUOTE_CHARACTERS)),
        ]
      : ["In reply to a record that is not shown"];
    return isPlain
      ? h("span", { class: "unseen" }, ...words)
      : h("button", { type: "button", onclick: () => goTo(above.id), ...look }, ...words);
  }

  /**
   * @param {AgoraRecord} record
   * @param {Row} row
   */
  #actions(record, { post, unloaded }) {
    const { feed, setting, threaded } = this.#around;
    const address = recordAddress(setting, post.id);
    /** @type {Attributes} */
    const disclosure = { ...QUIET, "aria-expanded": String(this.#showsHistory) };
    const isComment = record["content/schema"] === "plain-comment.v1";
    const isLong = preview(textOf(record)) !== textOf(record);
    const replies = { class: "quiet nudge", "data-key": "replies" };
    const more = `Show ${count(unloaded, "more reply", "more replies")}`;
    return [
      isLong && !this.#isWhole && action("Read it all", () => this.#unfold(), QUIET),
      unloaded > 0 &&
        (threaded
          ? action(more, () => feed.loadReplies(post), replies)
          : h("a", { href: address, ...replies }, count(unloaded, "reply", "replies"))),
      CAN_SIGN && action("Reply", () => this.#reply(record), QUIET),
      isMine(record) && isComment && action("Edit", () => this.#edit(record), QUIET),
      isMine(record) && action("Withdraw…", (root) => this.#withdraw(root, post), QUIET),
      copyButton("Copy link", new URL(address, location.href).href, QUIET),
      post.ids.length > 1 &&
        action("Earlier versions", () => this.#toggleHistory(record), disclosure),
    ];
  }

  #unfold() {
    this.#isWhole = true;
    this.#redraw();
  }

  /** @param {AgoraRecord} record */
  async #toggleHistory(record) {
    const { client, setting } = this.#around;
    fill(this.#history, !this.#showsHistory && (await history(client, record, setting)));
    this.#redraw();
  }

  /**
   * A reply keeps its parent's subjects, so that whoever follows a subject gets it.
   * @param {AgoraRecord} record
   */
  #reply({ "topic/key": topic, "record/id": id, "record/about": subjects }) {
    const { about } = this.#around;
    const listed = about && [{ "resource/kind": about.kind, "resource/id": about.id }];
    const members = { "record/parent": id, "record/about": subjects?.length ? subjects : listed };
    this.#write("Reply", {
      label: "Your reply",
      verb: "Post reply",
      draft: (value) => comment(topic, value("body"), members),
    });
  }

  /** @param {AgoraRecord} record */
  #edit(record) {
    this.#write("Edit", {
      label: "Your new text. The earlier one stays in the history.",
      verb: "Save",
      text: textOf(record),
      draft: (value) => revision(record, { ...record.content, body: value("body") }),
    });
  }

  /**
   * @param {string} opener The button to which the keyboard returns.
   * @param {Pick<EditorOptions, "label" | "verb" | "text" | "draft">} options
   */
  #write(opener, options) {
    const { client, feed, threaded, goTo } = this.#around;
    const cancel = () => {
      fill(this.#tray);
      control(this.#card, opener)?.focus();
    };
    /** @param {AgoraRecord} record */
    async function sent(record) {
      cancel();
      // A list without threads may have filters that a reply does not pass.
      if (!threaded && !record["record/supersedes"]) return;
      await feed.take([record]);
      goTo(record["record/id"]);
    }
    const open = this.#tray.querySelector("textarea");
    if (!open || open.value === open.defaultValue) {
      fill(this.#tray, editor({ ...options, client, cancel, sent }));
    }
    this.#tray.querySelector("textarea")?.focus();
  }

  /**
   * @param {Root} root
   * @param {Post} post
   */
  async #withdraw(root, { id, ids }) {
    const text =
      "This asks the relay to erase it for good, with its earlier versions. Copies that others have made may remain.";
    if (!(await confirmed(root, { title: "Withdraw this?", text, verb: "Withdraw" }))) return;
    const { client, feed } = this.#around;
    await client.withdraw(id, await identity.ensure());
    if ((await lookUp(client, [id])).get(id)?.record) {
      return "The withdrawal is published, but this relay keeps the record.";
    }
    await feed.remove(ids, "gone");
    return "Withdrawn.";
  }
}
