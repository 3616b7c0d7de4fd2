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

/** One agent's messages, in order. It waits out outages, and moves only past what verifies. */
export class Inbox implements AsyncIterable<Delivery> {
  readonly #link: Link;
  readonly #options: Abortable;
  /** Before and after the batch of which `#ready` is the rest. */
  #start: Position;
  #end: Position;
  #ready: Delivery[] = [];
  #isReading = false;

  private constructor(link: Link, start: Position, options: Abortable) {
    this.#link = link;
    this.#options = options;
    this.#start = this.#end = start;
  }

  static async open(link: Link, since: string | undefined, options: Abortable): Promise<Inbox> {
    const start = since === undefined ? await link.anchor(options) : positionIn(since);
    return new Inbox(link, start, options);
  }

  /**
   * As `since`, here or for `agora router listen`, it gives all that was not yet handed out. In the
   * middle of a batch, it gives that whole batch again.
   */
  get cursor(): string {
    const { routerInstanceId, pollCursor } = this.#ready.length ? this.#start : this.#end;
    return `${routerInstanceId}.${pollCursor}`;
  }

  /** Waits for the next delivery. An abort loses nothing. */
  async receive(options?: Abortable): Promise<Delivery> {
    const all = withDefaults(this.#options, options);
    all.signal?.throwIfAborted();
    if (this.#isReading) throw new InvalidError("invalid_argument", "an inbox has one reader");
    this.#isReading = true;
    try {
      while (!this.#ready.length) await this.#fillPatiently(all);
      return this.#ready.shift() as Delivery;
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
    const [link, start] = [this.#link, this.#end];
    const polled = await link.poll(start, options);
    const end = polled.kind === "batch" ? polled : await link.anchor(options);
    const hasRestarted = end.routerInstanceId !== start.routerInstanceId;
    let ready: Delivery[];
    if (polled.kind === "batch") {
      if (hasRestarted) throw garbled("the batch is of another Router than the cursor");
      // Look-ups go in turn, so that each sender is asked for once.
      let last = Promise.resolve(link.identity.card);
      const cardOf = (id: string) => (last = last.then(() => link.registry.lookup(id, options)));
      const read = (jws: Jws) => readMessage(jws, link.identity, cardOf);
      ready = await checkAnswer(() => Promise.all(polled.signedMessages.map(read)));
    } else if (hasRestarted || polled.kind === "feed_gap") {
      ready = [{ type: hasRestarted ? "restart" : "gap" }];
    } else {
      throw new RefusedError(200, "invalid_cursor", "the cursor is damaged, or another agent's");
    }
    const { routerInstanceId, pollCursor } = end;
    [this.#start, this.#end, this.#ready] = [start, { routerInstanceId, pollCursor }, ready];
  }
}

function positionIn(cursor: string): Position {
  const [, routerInstanceId = "", pollCursor = ""] = /^(.*?)\.(.*)$/.exec(`${cursor}`.trim()) ?? [];
  if (INSTANCE_ID(routerInstanceId) ?? POLL_CURSOR(pollCursor)) {
    throw new InvalidError("invalid_cursor", "since must be an inbox's cursor: rti_….plc_…");
  }
  return { routerInstanceId, pollCursor };
}
