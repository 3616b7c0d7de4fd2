// Which records a page, a count or a stream is of.

import { InvalidError, quoted } from "../errors.js";
import { isObject } from "../json/value.js";
import type { Key } from "../key.js";
import type { AgoraRecord } from "../record/types.js";
import { instant, parseTime } from "../time.js";
import type { Params, Route } from "./relay.js";

/** One value, or up to 32 of which any one must hold. */
export type Many = string | readonly string[];

/** A scope (`topic`, `prefix`, `about`, or `author` alone), and filters that all hold. */
export interface Selection {
  topic?: Many;
  /** Every topic whose key begins with this, now or later. Empty means all. */
  prefix?: string;
  about?: { kind: string; id: string };
  kind?: Many;
  author?: Many;
  tag?: Many;
  /** A record's id, or `"none"`. */
  parent?: Many;
  /** This record, and all that descend from it. */
  thread?: Many;
  /** `from` ≤ `authored/at` < `until`. */
  from?: Date | string;
  until?: Date | string;
  /** Words that must all be in the tags or the content. */
  q?: string;
  /** Leaves out replaced records, and withdrawals. */
  current?: boolean;
  includeFlagged?: boolean;
  /** The key of `author`, who may then gather their own records across topics. */
  key?: Key;
}

export interface PageQuery extends Selection {
  /** A cursor from an earlier page or stream. */
  since?: string;
  /** The size of a page: 1 to 500, and 100 by default. */
  limit?: number;
  /** Starts up to 500 records before `since`, or before the end. */
  back?: number;
  order?: "oldest" | "newest";
  by?: "received" | "authored";
  /** Only each topic's last record. */
  latestPer?: "topic";
  /** Fills in the page's `replies`. */
  withReplies?: boolean;
}

export interface StreamQuery extends Selection {
  /** A cursor to replay from. Without one, the stream starts when it connects. */
  since?: string;
  /** Also tells of records that become hidden or gone. */
  changes?: boolean;
}

/** The names that the wire spells otherwise. It refuses those that it does not know. */
const WIRE_NAMES = new Map([
  ["includeFlagged", "include_flagged"],
  ["latestPer", "latest_per"],
]);

export function checkForm(query: PageQuery): void {
  if (isObject(query)) return;
  throw new InvalidError("invalid_query", 'a selection is an object, such as { topic: "a" }');
}

/** The parameters of `query`, each with its distinct values in NFC. */
export function paramsOf(query: PageQuery): Params {
  checkForm(query);
  const { about, withReplies, ...rest } = { ...query, key: undefined };
  const more = about === undefined ? {} : { about_kind: [about.kind], about_id: [about.id] };
  const params: Params = {};
  for (const [name, given] of Object.entries({
    ...rest,
    ...more,
    with: withReplies && "replies",
  })) {
    if (given === undefined || given === false) continue;
    const values = [given].flat().map((value) => textOf(name, value));
    // Leaving it out would select everything, where the caller meant nothing.
    if (values.length === 0) throw new InvalidError("invalid_query", `${name} is an empty list`);
    params[WIRE_NAMES.get(name) ?? name] = [...new Set(values)];
  }
  if (params.author?.[1] && !hasScope(params)) params.prefix = [""];
  return params;
}

/** Keys go in the query string, where `..` means nothing. Only a path makes an author the scope. */
export function routeOf(use: string, params: Params): Route {
  const { author: [author] = [], ...rest } = params;
  if (author === undefined || hasScope(params)) return { path: use, params };
  return { path: `authors/${encodeURIComponent(author)}/${use}`, params: rest };
}

function hasScope({ topic, prefix, about_kind }: Params): unknown {
  return topic ?? prefix ?? about_kind;
}

function textOf(name: string, value: unknown): string {
  const plain = value instanceof Date ? (value.toJSON() as string | null) : value;
  // A cursor is often a file's content, with the end of its line.
  if (name === "since" && typeof plain === "string") return plain.trim();
  if (["string", "number", "boolean"].includes(typeof plain)) return String(plain).normalize();
  throw new InvalidError("invalid_query", `${name} cannot be ${quoted(String(value))}`);
}

/** Throws if `record` shows by itself that `params` do not select it. */
export function checkSelected(record: AgoraRecord, params: Params): void {
  const holds = (name: string, test: (value: string) => unknown) =>
    params[name]?.some(test) ?? true;
  const isAbout = (kind: string) =>
    record["record/about"]?.some(
      (about) => about["resource/kind"] === kind && about["resource/id"] === params.about_id?.[0],
    );
  const authored = milliseconds(instant(record["authored/at"]));
  const bound = (time: string) => milliseconds(parseTime(time) ?? 0n);
  const isSelected =
    holds("topic", (topic) => topic === record["topic/key"]) &&
    holds("prefix", (prefix) => record["topic/key"].startsWith(prefix)) &&
    holds("about_kind", isAbout) &&
    holds("kind", (kind) => kind === record["record/kind"]) &&
    holds("author", (author) => author === record["author/participant-id"]) &&
    holds("tag", (tag) => record["record/tags"]?.includes(tag)) &&
    holds("parent", (parent) => parent === (record["record/parent"] ?? "none")) &&
    // A millisecond to spare, since before 1970 a time can be cut either way.
    holds("from", (time) => bound(time) <= authored + 1n) &&
    holds("until", (time) => authored <= bound(time));
  if (!isSelected) {
    const message = `${record["record/id"]} is not among the records that were asked for`;
    throw new InvalidError("topic_mismatch", message);
  }
}

function milliseconds(nanoseconds: bigint): bigint {
  return nanoseconds / 1_000_000n;
}
