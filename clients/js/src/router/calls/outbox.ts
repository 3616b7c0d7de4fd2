import { randomB64 } from "../../bytes.js";
import { isTransient, type Abortable } from "../../http.js";
import { UnconfirmedError } from "../errors.js";
import type { Link } from "../link.js";
import { writeMessage } from "../message.js";
import type { Card } from "../registry.js";

const MOST_AT_ONCE = 8;

/** Sends requests or answers a few at a time, or repeats would crowd out the reading of answers. */
export class Outbox {
  readonly #link: Link;
  readonly #waiting: (() => void)[] = [];
  #free = MOST_AT_ONCE;
  #instance: string | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  /** Tries once, and gives a failure that may pass. The caller's repeats make up for those. */
  async send(to: Card, text: Uint8Array, given: Abortable): Promise<Error | undefined> {
    if (this.#free) this.#free--;
    else await new Promise<void>((admit) => this.#waiting.push(admit));
    const [link, options] = [this.#link, { ...given, attempts: 1 }];
    try {
      options.signal?.throwIfAborted();
      const messageId = `msg_${randomB64(16)}`;
      const message = await writeMessage(link.identity, [to], text, { messageId });
      this.#instance = await link.send(message, messageId, options, this.#instance);
      return undefined;
    } catch (error) {
      if (isTransient(error) || error instanceof UnconfirmedError) return error;
      throw error;
    } finally {
      const admit = this.#waiting.shift();
      if (admit) admit();
      else this.#free++;
    }
  }
}
