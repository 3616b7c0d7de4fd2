// Running each call once, however often its caller repeats it.

import type { Abortable } from "../../http.js";
import { CallError } from "../errors.js";
import { Inbox } from "../inbox.js";
import type { Link } from "../link.js";
import { bytesIn, type Body, type Message } from "../message.js";
import { MAX_CALL_BYTES, readPart, writePart, type Part } from "./format.js";
import { Outbox } from "./outbox.js";

/** It throws a `CallError` to tell the caller why it failed. */
export type Handler = (request: Message) => Body | Promise<Body>;

export interface ServeOptions extends Abortable {
  /** Told of a handler's other errors, whose words the caller never sees. By default it logs. */
  onError?: (error: unknown) => void;
}

interface Call {
  caller: string;
  forgetAtMs: number;
  /** Missing while the call runs. */
  answer?: Uint8Array;
  isSending?: boolean;
}

const GRACE_MS = 30_000;
/** A caller who has not asked again for this long is gone, whatever its deadline. */
const SILENCE_MS = 3_600_000;
const SWEEP_MS = 1000;
const MOST_BYTES = 64 << 20;
const MOST_BYTES_FOR_A_CALLER = MOST_BYTES / 4;
const ENTRY_BYTES = 256;

export async function serve(link: Link, handler: Handler, options: ServeOptions): Promise<void> {
  // The signal ends only the listening, so that a call that has run is still answered.
  const { signal, onError = console.error, ...sending } = options;
  const [calls, outbox] = [new Calls(), new Outbox(link)];
  const attend = async (request: Part) => {
    const { sender } = request.message;
    const id = sender.id + request.callId;
    const forgetAtMs = Math.min(Number(request.detail) * 1000 + GRACE_MS, Date.now() + SILENCE_MS);
    if (forgetAtMs < Date.now()) return;
    let call = calls.get(id);
    if (!call) {
      call = { caller: sender.id, forgetAtMs };
      // Without room, a repeat of the request is tried again.
      if (!calls.begin(id, call)) return;
      calls.finish(call, await run(handler, request, onError));
    }
    call.forgetAtMs = Math.max(call.forgetAtMs, forgetAtMs);
    if (!call.answer || call.isSending) return;
    call.isSending = true;
    await outbox.send(sender, call.answer, sending).finally(() => (call.isSending = false));
  };
  try {
    const inbox = await Inbox.open(link, undefined, { ...options, attempts: Infinity });
    for await (const delivery of inbox) {
      const request = readPart("request", delivery);
      if (request) attend(request).catch(onError);
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}

async function run(handler: Handler, request: Part, onError: (error: unknown) => void) {
  try {
    const body = bytesIn(await handler(request.message));
    if (body.length <= MAX_CALL_BYTES) return writePart("answer", request.callId, "ok", body);
    throw new CallError(`the answer is larger than ${MAX_CALL_BYTES} bytes`);
  } catch (error) {
    if (!(error instanceof CallError)) onError(error);
    const why = error instanceof CallError ? error.message : "the handler failed";
    return writePart("answer", request.callId, "failed", why);
  }
}

/** No call is forgotten while it may still be repeated. A running one counts as the largest. */
class Calls {
  readonly #calls = new Map<string, Call>();
  readonly #bytesByCaller = new Map<string, number>();
  #bytes = 0;
  #sweptAt = -Infinity;

  get(id: string): Call | undefined {
    return this.#calls.get(id);
  }

  /** False if there is no room. */
  begin(id: string, call: Call): boolean {
    this.#sweep();
    const own = this.#bytesByCaller.get(call.caller) ?? 0;
    if (this.#bytes >= MOST_BYTES || own >= MOST_BYTES_FOR_A_CALLER) return false;
    this.#calls.set(id, call);
    this.#count(call, ENTRY_BYTES + MAX_CALL_BYTES);
    return true;
  }

  finish(call: Call, answer: Uint8Array): void {
    call.answer = answer;
    this.#count(call, answer.length - MAX_CALL_BYTES);
  }

  #sweep(): void {
    if (performance.now() - this.#sweptAt < SWEEP_MS) return;
    this.#sweptAt = performance.now();
    for (const [id, call] of this.#calls) {
      if (!call.answer || Date.now() <= call.forgetAtMs) continue;
      this.#calls.delete(id);
      this.#count(call, -ENTRY_BYTES - call.answer.length);
    }
  }

  #count({ caller }: Call, bytes: number): void {
    this.#bytes += bytes;
    const own = (this.#bytesByCaller.get(caller) ?? 0) + bytes;
    if (own) this.#bytesByCaller.set(caller, own);
    else this.#bytesByCaller.delete(caller);
  }
}
