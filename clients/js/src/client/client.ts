import { keyArgument, keyOf } from "../ed25519.js";
import { AgoraError, BadAnswerError, InvalidError, checkAnswer, quoted } from "../errors.js";
import { ATTEMPTS, baseUrl, readJson, withDefaults } from "../http.js";
import * as shape from "../json/shape.js";
import type { Key, SignOptions } from "../key.js";
import { verifyProof, type Inclusion } from "../proof.js";
import { revision, withdrawal } from "../record/drafts.js";
import type { AgoraRecord } from "../record/types.js";
import { verify } from "../record/verify.js";
import { keyProof } from "./key-proof.js";
import { lookBack, stuck, trustedPage, verifiedPage, walk, type Page } from "./pages.js";
import { Relay, shaped, type CallOptions, type Params, type Route } from "./relay.js";
import { checkChangeable, family } from "./revising.js";
import { checkForm, paramsOf, routeOf } from "./selection.js";
import type { Many, PageQuery, Selection, StreamQuery } from "./selection.js";
import { subscribe, type StreamEvent } from "./stream.js";
import { submit, type Outcome, type Receipt } from "./submit.js";

export interface ClientOptions extends Omit<CallOptions, "signal"> {
  /** The operator's token, the client token or a named one. */
  token?: string;
  /** The key that must sign pages and proofs. By default, the one in the relay's status. */
  relayKey?: string;
}

export interface ReadOptions extends CallOptions {
  /** Told when retention removed records before they were read. Without it, that is an error. */
  onPruned?: () => void;
}

export interface RequestOptions extends CallOptions {
  method?: string;
  query?: Record<string, Many | number | boolean | undefined>;
  body?: string;
}

export interface TopicSummary {
  "topic/key": string;
  count: number;
  bytes: number;
  protected?: boolean;
}

export interface Status {
  status: string;
  relay_id: string;
  relay_key: string;
  [member: string]: unknown;
}

export interface Revisions {
  current: string;
  /** Oldest first; past 1,000, the last of them. */
  revisions: string[];
}

const MAX_WITHDRAWN = 256;
const MAX_REVISIONS = 1000;
const STATUS = shape.object({ relay_key: shape.key("") });
const COUNT = shape.object({ count: shape.integer(0), exact: shape.oneOf(true, false) });
const FLAGS = shape.object({ flags: shape.list(0, Infinity, shape.SOME_TEXT) });
const REVISIONS = shape.object({
  current: shape.SOME_TEXT,
  revisions: shape.list(1, MAX_REVISIONS, shape.SOME_TEXT),
});
const TOPICS = shape.object(
  { topics: shape.list(0, 500, shape.object({ "topic/key": shape.SOME_TEXT })) },
  { next_cursor: shape.SOME_TEXT },
);

/**
 * A client of one relay. It verifies every record and page that it reads, and repeats a request
 * with the same bytes when the relay is busy or the connection breaks.
 */
export class Client {
  readonly #relay: Relay;
  readonly #defaults: CallOptions;
  readonly #pinnedKey: string | undefined;
  #learntKey: string | undefined;

  /** `url` may have a path. */
  constructor(url: string | URL = "http://127.0.0.1:47991", options: ClientOptions = {}) {
    const { token, relayKey, ...defaults } = options;
    this.#relay = new Relay(baseUrl(url), token);
    this.#defaults = defaults;
    this.#pinnedKey = relayKey === undefined ? undefined : keyArgument(relayKey);
  }

  /** Submits a record, or its JSON text. It resolves once the relay has it on disk. */
  async publish(record: AgoraRecord | string, options?: CallOptions): Promise<Receipt> {
    const [outcome] = await submit(this.#relay, [record], this.#with(options));
    if (outcome instanceof Error) throw outcome;
    return outcome as Receipt;
  }

  /**
   * Submits any number of records, and gives a receipt or a lasting error for each. If it
   * throws, some may be stored, and it is safe to submit all again.
   */
  async publishAll(
    records: Iterable<AgoraRecord | string>,
    options?: CallOptions,
  ): Promise<Outcome[]> {
    // Array.from would make an empty list of a lone record, and nothing would be sent.
    if (typeof records !== "object" || !(Symbol.iterator in records)) {
      throw new InvalidError("invalid_argument", "publishAll takes a list of records");
    }
    return submit(this.#relay, Array.from(records), this.#with(options));
  }

  /** The record with this id. */
  async get(id: string, options?: CallOptions): Promise<AgoraRecord> {
    const all = this.#with(options);
    const text = await this.#relay.text({ path: recordPath(id) }, all);
    if (all.verify === false) return shaped(readJson(text), shape.object());
    const record = await checkAnswer(() => verify(text));
    if (record["record/id"] === id) return record;
    const message = `the relay gave ${record["record/id"]} in place of ${id}`;
    throw new BadAnswerError("record_id_mismatch", message);
  }

  /** One page, with its records and its attestation checked. */
  async page(query: PageQuery, options?: CallOptions): Promise<Page> {
    const all = this.#with(options);
    const params: Params = { limit: ["100"], ...paramsOf(query) };
    const route = routeOf("records", params);
    const text = await this.#relay.text(() => this.#proven(route, query, all), all);
    if (all.verify === false) return trustedPage(text, params);

    const [page, signer] = await checkAnswer(() => verifiedPage(text, params));
    const expected = await this.relayKey(options);
    if (signer === expected) return page;
    // So that a caller who starts over can meet a relay that was set up anew.
    this.#learntKey = undefined;
    const message = `the page is attested by ${signer}, but the relay's key is ${expected}`;
    throw new BadAnswerError("signature_invalid", message);
  }

  /** Every page from `since` on. */
  pages(query: PageQuery, options?: CallOptions): AsyncGenerator<Page> {
    checkForm(query);
    return walk(
      query.since,
      (since, isFirst) =>
        lookBack({ ...query, since, back: isFirst ? query.back : undefined }, (asked) =>
          this.page(asked, options),
        ),
      (page) => ({ items: page.records.length, next: page.nextCursor }),
    );
  }

  /** The records of every page. `limit` is a page's size, so leave the loop to stop early. */
  async *records(query: PageQuery, options?: ReadOptions): AsyncGenerator<AgoraRecord> {
    for await (const page of this.pages(query, options)) {
      if (page.pruned) tellPruned(options);
      yield* page.records;
    }
  }

  /** How many records the pages would show. Unless it is `exact`, that is a lower bound. */
  async count(
    selection: Selection,
    options?: CallOptions,
  ): Promise<{ count: number; exact: boolean }> {
    const [route, all] = [routeOf("count", paramsOf(selection)), this.#with(options)];
    const text = await this.#relay.text(() => this.#proven(route, selection, all), all);
    return shaped(readJson(text), COUNT);
  }

  /**
   * A stream that resumes after any outage, and misses nothing. It connects when it is first read,
   * ends when the signal aborts, and throws only what no new connection would mend.
   */
  async *events(query: StreamQuery, options?: CallOptions): AsyncGenerator<StreamEvent> {
    const [params, all] = [paramsOf(query), this.#with(options)];
    const open = async (since: string | undefined) => {
      const resumed = { ...params, progress: ["true"], since: since === undefined ? [] : [since] };
      const route = routeOf("subscribe", resumed);
      return this.#relay.request(await this.#proven(route, query, all));
    };
    yield* subscribe(open, params, all);
  }

  /** The records of {@link events}. Only its first connection is limited to `attempts`. */
  async *follow(query: StreamQuery, options?: ReadOptions): AsyncGenerator<AgoraRecord> {
    let attemptsLeft = this.#with(options).attempts ?? ATTEMPTS;
    for await (const event of this.events(query, options)) {
      if (event.type === "record") yield event.record;
      else if (event.type === "pruned") tellPruned(options);
      else if (event.type === "connected") attemptsLeft = Infinity;
      else if (event.type === "interrupted" && --attemptsLeft < 1) throw event.error;
    }
  }

  /** What keeps a record out of pages and streams, and `dangling`. Nothing signs this. */
  async flags(id: string, options?: CallOptions): Promise<string[]> {
    const answer = await this.request(`${recordPath(id)}/flags`, options);
    return shaped<{ flags: string[] }>(answer, FLAGS).flags;
  }

  /** The ids of a record's revisions. Nothing signs this list. */
  async revisions(id: string, options?: CallOptions): Promise<Revisions> {
    return shaped(await this.request(`${recordPath(id)}/revisions`, options), REVISIONS);
  }

  /** Publishes a revision of the current one of `id`'s revisions. Text becomes its `body`. */
  async edit(
    id: string,
    content: object | string,
    key: Key,
    options?: SignOptions & CallOptions,
  ): Promise<AgoraRecord> {
    const named = await this.get(id, options);
    checkChangeable(named, key, options);
    const { current: currentId } = await this.revisions(id, options);
    const found = await family(named, [currentId], (one) => this.get(one, options));
    const current = found.find((one) => one["record/id"] === currentId);
    if (!current) {
      const message = `the relay gave ${quoted(currentId)}, which is no revision of ${id}`;
      throw new BadAnswerError("record_id_mismatch", message);
    }
    const record = await key.sign(revision(current, content), options);
    await this.publish(record, options);
    return record;
  }

  /** Takes back every revision of a record, for good. It gives the withdrawals that do so. */
  async withdraw(
    id: string,
    key: Key,
    options?: SignOptions & CallOptions & { reason?: string },
  ): Promise<AgoraRecord[]> {
    const named = await this.get(id, options);
    checkChangeable(named, key, options);
    const { revisions } = await this.revisions(id, options);
    const found = await family(named, revisions, (one) => this.get(one, options));
    const delegationId = options?.delegation?.delegation_id;
    const ids = found.map(({ "record/id": one, signature }) => {
      if (!delegationId || signature["key/delegation"]?.delegation_id === delegationId) return one;
      throw new InvalidError("not_author", `${one} was not signed under this delegation`);
    });

    // The named one goes last, so that a call that fails halfway can be repeated.
    const withdrawals: AgoraRecord[] = [];
    while (ids.length) {
      const draft = withdrawal(named["topic/key"], ids.splice(0, MAX_WITHDRAWN), options?.reason);
      const record = await key.sign(draft, options);
      await this.publish(record, options);
      withdrawals.push(record);
    }
    return withdrawals;
  }

  /**
   * Fetches and checks the proof that a record is in its topic's log. An id will do while the relay
   * holds its record. Each of `witnesses`, given by its vkey, must have cosigned the proof.
   */
  async proof(
    given: AgoraRecord | string,
    options?: CallOptions & { witnesses?: readonly string[] },
  ): Promise<Inclusion> {
    const record = await (typeof given === "string" ? this.get(given, options) : verify(given));
    const path = `${recordPath(record["record/id"])}/proof`;
    const params = { witnessed: options?.witnesses?.length ? ["true"] : [] };
    const text = await this.#relay.text({ path, params }, this.#with(options));
    const relayKey = await this.relayKey(options);
    return checkAnswer(() => verifyProof(text, record, relayKey, options?.witnesses));
  }

  /** Every topic that this client may read. Nothing signs this list. */
  async *topics(
    { prefix }: { prefix?: string } = {},
    options?: CallOptions,
  ): AsyncGenerator<TopicSummary> {
    type List = { topics: TopicSummary[]; next_cursor?: string };
    const read = async (since: string | undefined) => {
      const query = { prefix, since, limit: 500 };
      return shaped<List>(await this.request("topics", { ...options, query }), TOPICS);
    };
    const outline = (list: List) => ({ items: list.topics.length, next: list.next_cursor });
    // This list's cursors are encrypted anew each time, so only the keys show a repeat.
    const firstKeys = new Set<string>();
    for await (const { topics } of walk(undefined, read, outline)) {
      const first = topics[0]?.["topic/key"];
      if (first && firstKeys.size === firstKeys.add(first).size) throw stuck();
      yield* topics;
    }
  }

  async status(options?: CallOptions): Promise<Status> {
    return shaped(await this.request("status", options), STATUS);
  }

  /** The key that signs pages and proofs: the pinned one, or else by the relay's own account. */
  async relayKey(options?: CallOptions): Promise<string> {
    return this.#pinnedKey ?? (this.#learntKey ??= (await this.status(options)).relay_key);
  }

  /**
   * The JSON of any other route under `/v1/agora/`, unchecked. Pass `attempts: 1` for a request
   * that is not safe to repeat.
   */
  async request<T = unknown>(path: string, options: RequestOptions = {}): Promise<T> {
    const { method, query = {}, body } = options;
    const params = Object.fromEntries(
      Object.entries(query).map(([name, value]) => [name, [value ?? []].flat().map(String)]),
    );
    const text = await this.#relay.text({ path, params, method, body }, this.#with(options));
    return (text === "" ? undefined : readJson(text)) as T;
  }

  #with(options: CallOptions | undefined): CallOptions {
    return withDefaults(this.#defaults, options);
  }

  /** `route`, with a proof for one use if the selection has a key. */
  async #proven(route: Route, { key, author }: Selection, options: CallOptions): Promise<Route> {
    if (!key) return route;
    const own = [author ?? []].flat().find((id) => keyOf(id) === key.publicKey);
    if (!own) throw new InvalidError("invalid_query", "key is given, but is not the key of author");
    const relayKey = await this.relayKey({ ...options, attempts: 1 });
    return { ...route, headers: await keyProof(key, own, relayKey) };
  }
}

function recordPath(id: string): string {
  if (/^sha256:[\w-]{43}$/.test(id)) return `records/${id}`;
  throw new InvalidError("invalid_argument", `${quoted(String(id))} is not a record's id`);
}

function tellPruned(options: ReadOptions | undefined): void {
  if (options?.onPruned) return options.onPruned();
  const message = "retention removed records before they were read; pass onPruned to go on";
  throw new AgoraError("cursor_pruned", message);
}
