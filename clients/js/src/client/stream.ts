// A subscription that outlives its connections, with no gap.

import { createParser, type EventSourceMessage } from "eventsource-parser";
import {
  type AgoraError,
  BadAnswerError,
  RefusedError,
  UnreachableError,
  checkAnswer,
  garbled,
} from "../errors.js";
import { delayAfter, exchange, isTransient, pause, readJson, type Request } from "../http.js";
import { SOME_TEXT, object } from "../json/shape.js";
import { MAX_TEXT_BYTES } from "../record/envelope.js";
import type { AgoraRecord } from "../record/types.js";
import { verify } from "../record/verify.js";
import { shaped, type CallOptions, type Params } from "./relay.js";
import { checkSelected } from "./selection.js";

export type StreamEvent =
  /** The stream is open, at first or again. */
  | { type: "connected"; cursor: string }
  | { type: "record"; record: AgoraRecord }
  /** As `since`, it gives all that follows this event. */
  | { type: "cursor"; cursor: string }
  /** With `changes`. Changes during an interruption are not told. */
  | { type: "changed"; id: string; state: "hidden" | "gone" }
  /** Retention removed records that the stream had not reached. */
  | { type: "pruned" }
  /** This topic's records, which follow, are read only with a token. */
  | { type: "protected"; topic: string }
  /** The stream broke, and will resume where it ended. */
  | { type: "interrupted"; error: AgoraError; retryInMs: number };

/** More records than a relay sends between two cursors. */
const MAX_UNCONFIRMED = 1024;
const CHANGE = object({ "record/id": SOME_TEXT, state: SOME_TEXT });

/** Connects with `open` again and again. It ends when the signal aborts. */
export async function* subscribe(
  open: (since: string | undefined) => Promise<Request>,
  params: Params,
  options: CallOptions,
): AsyncGenerator<StreamEvent> {
  const repeats = new Repeats();
  let [cursor, failures, hasConnected] = [params.since?.[0], 0, false];
  while (!options.signal?.aborted) {
    try {
      for await (const event of connection(await open(cursor), params, options)) {
        if (options.signal?.aborted) return;
        if (event.type === "connected") [failures, hasConnected] = [0, true];
        if ("cursor" in event) cursor = event.cursor;
        if (repeats.isNews(event)) yield event;
      }
    } catch (error) {
      if (options.signal?.aborted) return;
      if (!isTransient(error) && !(hasConnected && isStandIn(error))) throw error;
      const retryInMs = delayAfter(error, ++failures);
      yield { type: "interrupted", error, retryInMs };
      await pause(error, retryInMs, options).catch((reason: unknown) => {
        if (!options.signal?.aborted) throw reason;
      });
    }
  }
}

class NoStreamError extends BadAnswerError {}

/** Some proxies answer 404, or with a page, while the relay restarts. At first, it is a wrong URL. */
function isStandIn(error: unknown): error is AgoraError {
  return error instanceof NoStreamError || (error instanceof RefusedError && error.status === 404);
}

/** One connection's events. A stream has no proper end, so this always throws. */
async function* connection(
  request: Request,
  params: Params,
  options: CallOptions,
): AsyncGenerator<StreamEvent> {
  let isOpen = false;
  for await (const message of messages(request, options)) {
    const event = await checkAnswer(() => eventOf(message, params, options));
    if (!event) continue;
    if (isOpen || event.type === "protected") {
      yield event;
    } else if (event.type === "cursor") {
      isOpen = true;
      yield { type: "connected", cursor: event.cursor };
    } else {
      // Only with a cursor in hand can it be resumed.
      throw garbled("the stream does not open with a cursor");
    }
  }
  throw new UnreachableError(`${request.url.origin} ended the stream`);
}

async function* messages(request: Request, options: CallOptions) {
  const ready: EventSourceMessage[] = [];
  const parser = createParser({
    maxBufferSize: MAX_TEXT_BYTES,
    onEvent: (message) => ready.push(message),
    onError: ({ type }) => {
      if (type === "max-buffer-size-exceeded") throw garbled("an event is longer than any record");
    },
  });
  let isFirst = true;
  for await (const chunk of exchange(request, options)) {
    if (isFirst && /^\s*[<{]/.test(chunk)) {
      throw new NoStreamError("garbled", `${request.url.origin} answered, but not with a stream`);
    }
    isFirst &&= chunk === "";
    parser.feed(chunk);
    yield* ready.splice(0);
  }
}

async function eventOf(
  { event, data }: EventSourceMessage,
  params: Params,
  options: CallOptions,
): Promise<StreamEvent | undefined> {
  switch (event) {
    case "agora.record": {
      if (options.verify === false) {
        return { type: "record", record: shaped(readJson(data), object()) };
      }
      const record = await verify(data);
      checkSelected(record, params);
      return { type: "record", record };
    }
    case "agora.cursor":
      return { type: "cursor", cursor: shaped(data, SOME_TEXT) };
    case "agora.pruned":
      return { type: "pruned" };
    case "agora.protected":
      return { type: "protected", topic: shaped(readJson(data), SOME_TEXT) };
    case "agora.changed": {
      const change = shaped<{ "record/id": string; state: "gone" }>(readJson(data), CHANGE);
      return { type: "changed", id: change["record/id"], state: change.state };
    }
    default:
      return undefined;
  }
}

/**
 * A new connection sends again what came after the last cursor. Only those repeats are dropped: a
 * record that the relay shows anew, as after it was hidden, is news.
 */
class Repeats {
  #sinceCursor: string[] = [];
  #expected = new Set<string>();

  isNews(event: StreamEvent): boolean {
    if (event.type === "connected") {
      this.#expected = new Set([...this.#expected, ...this.#sinceCursor].slice(-MAX_UNCONFIRMED));
    }
    if ("cursor" in event) this.#sinceCursor = [];
    if (event.type === "changed") this.#expected.delete(event.id);
    if (event.type !== "record") return true;
    const id = event.record["record/id"];
    if (this.#sinceCursor.push(id) > MAX_UNCONFIRMED) throw garbled("the stream has no cursors");
    return !this.#expected.delete(id);
  }
}
