// Reading a page, and walking a list to its end.

import { garbled } from "../errors.js";
import { parseJson } from "../json/parse.js";
import { SOME_TEXT, list, object } from "../json/shape.js";
import { MAX_DEPTH, type JsonObject } from "../json/value.js";
import type { AgoraRecord } from "../record/types.js";
import { verifyMembers } from "../record/verify.js";
import { readJson } from "../http.js";
import { verifyAttestation } from "./attestation.js";
import { shaped, type Params } from "./relay.js";
import { checkSelected, type PageQuery } from "./selection.js";

/** The attestation covers `records`, `nextCursor` and `pruned`. Nothing signs the rest. */
export interface Page {
  records: AgoraRecord[];
  /** There if more records follow. Follow it even from an empty page. */
  nextCursor?: string;
  /** As `since`, it gives whatever comes later. */
  resumeCursor: string;
  /** With `back`: there if earlier records exist. */
  startCursor?: string;
  /** With `back`: so many are still to be sought before `startCursor`, as `pages` does. */
  backLeft?: number;
  /** Whether retention removed records after `since`. */
  pruned: boolean;
  /** Whether the topic is read only with a token. */
  protected: boolean;
  /** The flags of each flagged record, by id. */
  flags: Record<string, string[]>;
  /** From the id of each replaced record to the current one's. */
  revisions: Record<string, string>;
  /** With `withReplies`: the number of replies to each record that has any. */
  replies: Record<string, number>;
  attestation: JsonObject;
}

interface WirePage extends Partial<Pick<Page, "flags" | "revisions" | "replies" | "protected">> {
  records: JsonObject[];
  next_cursor?: string;
  resume_cursor: string;
  start_cursor?: string;
  back_left?: number;
  cursor_pruned?: unknown;
  query_attestation: JsonObject;
}

const PAGE = object(
  { records: list(0, 500, object()), resume_cursor: SOME_TEXT },
  {
    next_cursor: SOME_TEXT,

    flags: object(),
    revisions: object(),
    replies: object(),
  },
);
/** Half as much again as a relay puts on a page. */
const MAX_PAGE_LENGTH = 3 << 20;
/** A relay ends a page early after thousands of records that do not match. */
const MAX_EMPTY_PAGES = 10_000;

/** The page in `text`, and the key that attested it. */
export async function verifiedPage(text: string, params: Params): Promise<[Page, string]> {
  if (text.length > MAX_PAGE_LENGTH) throw garbled("a page is far larger than a relay's");
  // Its records lie two levels down.
  const page = shaped<WirePage>(parseJson(text, MAX_DEPTH + 2), PAGE);
  const records = await Promise.all(page.records.map(verifyMembers));
  const ids = records.map((record) => record["record/id"]);
  const signer = await verifyAttestation(page, params, ids);
  for (const record of records) checkSelected(record, params);
  return [pageOf(page, records, params), signer];
}

export function trustedPage(text: string, params: Params): Page {
  const page = shaped<WirePage>(readJson(text), PAGE);
  return pageOf(page, page.records as unknown as AgoraRecord[], params);
}

function pageOf(page: WirePage, records: AgoraRecord[], params: Params): Page {
  const isInOrderOfAdmission =
    params.order?.[0] !== "newest" && params.by?.[0] !== "authored" && !params.latest_per;
  return {
    records,
    nextCursor: page.next_cursor,
    // Where the two mean the same, the signed one is taken.
    resumeCursor: (isInOrderOfAdmission && page.next_cursor) || page.resume_cursor,
    startCursor: page.start_cursor,
    backLeft: page.back_left,
    pruned: Boolean(page.cursor_pruned),
    protected: page.protected === true,
    flags: page.flags ?? {},
    revisions: page.revisions ?? {},
    replies: page.replies ?? {},
    attestation: page.query_attestation,
  };
}

/** The page for `query`, however far back its records lie. */
export async function lookBack(
  query: PageQuery,
  read: (query: PageQuery) => Promise<Page>,
): Promise<Page> {
  const beginning = (page: Page) => page.records[0]?.["record/id"] ?? page.nextCursor;
  for (let looks = 0; looks < MAX_EMPTY_PAGES; looks++) {
    const page = await read(query);
    if (!page.backLeft || !page.startCursor || query.back === undefined) return page;
    query = { ...query, since: page.startCursor, back: page.backLeft };
    // Nothing signs that cursor, so a later one could be put in its place.
    if (beginning(await read({ ...query, back: undefined })) !== beginning(page)) {
      throw garbled("its start_cursor does not lead to its first record");
    }
  }
  throw stuck();
}

/** Gives each page from `since` on. It fails if the list goes round, or leads nowhere. */
export async function* walk<T>(
  since: string | undefined,
  read: (since: string | undefined, isFirst: boolean) => Promise<T>,
  outline: (page: T) => { items: number; next: string | undefined },
): AsyncGenerator<T> {
  const seen = new Set<string>();
  for (let emptyPages = 0; ;) {
    const page = await read(since, seen.size === 0);
    const { items, next } = outline(page);
    emptyPages = items ? 0 : emptyPages + 1;
    if ((next && seen.has(next)) || emptyPages > MAX_EMPTY_PAGES) throw stuck();
    yield page;
    if (!next) return;
    seen.add((since = next));
  }
}

export function stuck(): Error {
  return garbled("its pages do not move on, as behind a cache that ignores the query string");
}
