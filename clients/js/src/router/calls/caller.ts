// Asking another agent until it answers.

import { randomB64 } from "../../bytes.js";
import { AgoraError, InvalidError, RefusedError } from "../../errors.js";
import { sleep, type Abortable } from "../../http.js";
import { CallError } from "../errors.js";
import { Inbox, type Delivery } from "../inbox.js";
import type { Link } from "../link.js";
import type { Message } from "../message.js";
import { MAX_CALL_BYTES, readPart, writePart } from "./format.js";
import { Outbox } from "./outbox.js";

export interface AgentCallOptions extends Abortable {
  /** When to give up: after 30 s by default, and an hour at most. */
  withinMs?: number;
}

interface Listener {
  hear(delivery: Delivery): void;
  fail(error: unknown): void;
}

const LONGEST_CALL_MS = 3_600_000;
const FIRST_REPEAT_MS = 1000;
const LONGEST_REPEAT_MS = 5000;

/** The Router holds one poll for each agent, so all of an agent's open calls share an inbox. */
export class Caller {
  readonly #link: Link;
  readonly #outbox: Outbox;
  readonly #defaults: Abortable;
  readonly #listeners = new Set<Listener>();
  #shared: { opened: Promise<unknown>; closing: AbortController; trouble?: Error } | undefined;

  constructor(link: Link, defaults: Abortable) {
    this.#link = link;
    this.#outbox = new Outbox(link);
    this.#defaults = defaults;
  }

  async call(to: string, body: Uint8Array, options: AgentCallOptions): Promise<Message> {
    const { withinMs = 30_000, signal: given } = options;
    if (body.length > MAX_CALL_BYTES) {
      const message = `a call's body holds ${MAX_CALL_BYTES} bytes at most`;
      throw new InvalidError("payload_too_large", message);
    }
    if (!(withinMs > 0 && withinMs <= LONGEST_CALL_MS)) {
      throw new InvalidError("invalid_argument", `withinMs must be 1 to ${LONGEST_CALL_MS}`);
    }
    const [callId, deadline] = [randomB64(16), Math.ceil((Date.now() + withinMs) / 1000)];
    const request = writePart("request", callId, `${deadline}`, body);
    const ending = new AbortController();
    const signal = AbortSignal.any(given ? [given, ending.signal] : [ending.signal]);
    signal.throwIfAborted();
    let [loss, trouble] = [new AbortController(), undefined as Error | undefined];

    const keepAsking = async () => {
      const onRetry = (error: Error) => (trouble = error);
      const patient = { ...options, signal, onRetry, attempts: Infinity };
      const callee = await this.#link.registry.lookup(to, patient);
      signal.throwIfAborted();
      await this.#open();
      for (let ms = FIRST_REPEAT_MS; !signal.aborted; ms = Math.min(ms * 2, LONGEST_REPEAT_MS)) {
        loss = new AbortController();
        trouble = await this.#outbox.send(callee, request, patient);
        await sleep(ms, AbortSignal.any([signal, loss.signal]));
      }
    };
    const timer = setTimeout(() => {
      const cause = trouble ?? this.#shared?.trouble;
      const message = `${to} did not answer within ${withinMs} ms, but may have acted`;
      const why = cause ? `; ${cause.message}` : "";
      ending.abort(new AgoraError("call_timeout", message + why, { cause }));
    }, withinMs);

    let listener!: Listener;
    try {
      return await new Promise<Message>((resolve, fail) => {
        const hear = (delivery: Delivery) => {
          if (delivery.type === "gap" || delivery.type === "restart") return loss.abort();
          const answer = readPart("answer", delivery);
          if (answer?.callId !== callId) return;
          const { sender, text } = answer.message;
          if (to !== sender.id && to !== sender.name) return;
          if (answer.detail === "ok") resolve(answer.message);
          else fail(new CallError(text ?? "the reason is not text"));
        };
        this.#listeners.add((listener = { hear, fail }));
        signal.addEventListener("abort", () => fail(signal.reason), { once: true });
        keepAsking().catch(fail);
      });
    } finally {
      clearTimeout(timer);
      ending.abort();
      this.#listeners.delete(listener);
      if (this.#listeners.size === 0) this.#close();
    }
  }

  /** Resolves once no answer can be missed. */
  #open(): Promise<unknown> {
    if (this.#shared) return this.#shared.opened;
    const closing = new AbortController();
    const onRetry = (error: Error) => {
      // No fault of the Router's: this agent's own `serve` or inbox holds its one poll.
      const isHeldElsewhere = error instanceof RefusedError && error.status === 429;
      shared.trouble = isHeldElsewhere ? undefined : error;
    };
    const options = { ...this.#defaults, signal: closing.signal, onRetry, attempts: Infinity };
    const opened = Inbox.open(this.#link, undefined, options);
    const shared = (this.#shared = { opened, closing, trouble: undefined as Error | undefined });
    const listen = async (inbox: Inbox) => {
      shared.trouble = undefined;
      for await (const delivery of inbox) this.#listeners.forEach((one) => one.hear(delivery));
    };
    opened.then(listen).catch((error: unknown) => {
      if (closing.signal.aborted) return;
      this.#close();
      this.#listeners.forEach((one) => one.fail(error));
    });
    return opened;
  }

  #close(): void {
    this.#shared?.closing.abort();
    this.#shared = undefined;
  }
}
