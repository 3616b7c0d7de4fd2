import { InvalidError, RefusedError, checkAnswer, garbled } from "../errors.js";
import { delayAfter, isTransient, pause, withDefaults, type Abortable } from "../http.js";
import { POLL_CURSOR, type Link, type Position } from "./link.js";
import { readMessage, type Message, type Unopened } from "./message.js";
import { INSTANCE_ID, type Jws } from "./wire.js";

export type Delivery =
  | Message
  | Unopened
  /** The Router evicted messages before they were read. The inbox goes on from the present. */
  | { type: "gap" }
  /** The Router restarted, and lost what was unread. The inbox goes on from the present. */
  | { type: "restart" };

/** The Router gives cursors only between batches, so a place inside one counts messages. */
interface Place extends Position {
  skip: number;
}

/** One agent's messages, in order. It waits out outages, and moves only past what verifies. */
export class Inbox implements AsyncIterable<Delivery> {
  readonly #link: Link;
  readonly #options: Abortable;
  /** After the last delivery that was handed out. */
  #place: Place;
  #ready: [Delivery, after: Place][] = [];
  #isReading = false;

  private constructor(link: Link, start: Place, options: Abortable) {
    this.#link = link;
    this.#options = options;
    this.#place = start;
  }

  static async open(link: Link, since: string | undefined, options: Abortable): Promise<Inbox> {
    const start = since === undefined ? placeAt(await link.anchor(options)) : placeIn(since);
    return new Inbox(link, start, options);
  }

  /** As `since`, here or for `agora router listen`, it gives what follows the last delivery. */
  get cursor(): string {
    const { routerInstanceId, pollCursor, skip } = this.#place;
    return `${routerInstanceId}.${pollCursor}${skip ? `~${skip}` : ""}`;
  }

  /** Waits for the next delivery. An abort loses nothing. */
  async receive(options?: Abortable): Promise<Delivery> {
    const all = withDefaults(this.#options, options);
    all.signal?.throwIfAborted();
    if (this.#isReading) throw new InvalidError("invalid_argument", "an inbox has one reader");
    this.#isReading = true;
    try {
      while (!this.#ready.length) await this.#fillPatiently(all);
      const [delivery, after] = this.#ready.shift() as [Delivery, Place];
      this.#place = after;
      return delivery;
    } finally {
      this.#isReading = false;
    }
  }

  /** It ends when the inbox's signal aborts. A later loop goes on where this one stopped. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Delivery> {
    try {
      for (;;) yield await this.receive();
    } catch (error) {
      if (!this.#options.signal?.aborted) throw error;
    }
  }

  async #fillPatiently(options: Abortable): Promise<void> {
    for (let failures = 1; ; failures++) {
      try {
        return await this.#fill({ ...options, attempts: 1 });
      } catch (error) {
        if (!isTransient(error)) throw error;
        // The Router holds one poll for each agent, so a second reader has to keep asking.
        await pause(error, delayAfter(error, error.code === "overloaded" ? 2 : failures), options);
      }
    }
  }

  async #fill(options: Abortable): Promise<void> {
    const [link, start] = [this.#link, this.#place];
    const polled = await link.poll(start, options);
    const end = polled.kind === "batch" ? polled : await link.anchor(options);
    const hasRestarted = end.routerInstanceId !== start.routerInstanceId;
    if (polled.kind === "batch") {
      if (hasRestarted) throw garbled("the batch is of another Router than the cursor");
      // Look-ups go in turn, so that each sender is asked for once.
      let last = Promise.resolve(link.identity.card);
      const cardOf = (id: string) => (last = last.then(() => link.registry.lookup(id, options)));
      const read = (jws: Jws) => readMessage(jws, link.identity, cardOf);
      const { signedMessages } = polled;
      const unread = signedMessages.slice(start.skip);
      const messages = await checkAnswer(() => Promise.all(unread.map(read)));
      if (!unread.length) this.#place = placeAt(end, start.skip - signedMessages.length);
      this.#ready = messages.map((message, at) => [
        message,
        at + 1 < unread.length ? placeAt(start, start.skip + at + 1) : placeAt(end),
      ]);
    } else if (hasRestarted || polled.kind === "feed_gap") {
      this.#ready = [[{ type: hasRestarted ? "restart" : "gap" }, placeAt(end)]];
    } else {
      throw new RefusedError(200, "invalid_cursor", "the cursor is damaged, or another agent's");
    }
  }
}

function placeAt({ routerInstanceId, pollCursor }: Position, skip = 0): Place {
  return { routerInstanceId, pollCursor, skip };
}

function placeIn(cursor: string): Place {
  const [, routerInstanceId = "", pollCursor = "", skip = "0"] =
    /^(.*?)\.(.*?)(?:~(\d{1,9}))?$/.exec(`${cursor}`.trim()) ?? [];
  if (INSTANCE_ID(routerInstanceId) ?? POLL_CURSOR(pollCursor)) {
    throw new InvalidError("invalid_cursor", "since must be an inbox's cursor: rti_….plc_…");
  }
  return { routerInstanceId, pollCursor, skip: Number(skip) };
}
