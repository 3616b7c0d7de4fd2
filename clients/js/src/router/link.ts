// One agent's requests to the Router.

import { RefusedError, garbled } from "../errors.js";
import { TIMEOUT_MS, isTransient, retrying, type Abortable } from "../http.js";
import * as shape from "../json/shape.js";
import { UnconfirmedError } from "./errors.js";
import type { Identity } from "./message.js";
import type { Registry } from "./registry.js";
import type { Post, Server } from "./server.js";
import { INSTANCE_ID, digestOf, type Jws } from "./wire.js";

/** A place in one run of a Router. */
export interface Position {
  routerInstanceId: string;
  pollCursor: string;
}

type Batch = Position & { kind: "batch"; signedMessages: Jws[] };
type Polled = Batch | { kind: "feed_gap" } | { kind: "cursor_invalid" };
type Sent = { kind: string; routerInstanceId: string; signedMessageDigest?: string };

const HOLD_MS = 25_000;
/** A correct Router changes its mind about one send at most this often. */
const MOST_TURNS = 6;
export const POLL_CURSOR = shape.text(5, 400, /^plc_[\w.-]+$/);
const INSTANCE = { routerInstanceId: INSTANCE_ID };
const BATCH = {
  ...INSTANCE,
  pollCursor: POLL_CURSOR,
  signedMessages: shape.list(0, Infinity, shape.ANY),
};
const SENT = {
  accepted: { ...INSTANCE, signedMessageDigest: shape.SOME_TEXT },
  router_restarted: INSTANCE,
  message_invalid: {},
  idempotency_conflict: {},
  retry_identity_unknown: {},
};

export class Link {
  readonly identity: Identity;
  readonly registry: Registry;
  readonly #router: Server;

  constructor(identity: Identity, router: Server, registry: Registry) {
    this.identity = identity;
    this.registry = registry;
    this.#router = router;
  }

  /** The present. */
  anchor(options: Abortable): Promise<Position> {
    return retrying(() => this.#post<Batch>("poll", {}, { batch: BATCH }, options), options);
  }

  /** One poll, which the Router holds while nothing is new. */
  poll({ pollCursor }: Position, options: Abortable): Promise<Polled> {
    const results = { batch: BATCH, feed_gap: INSTANCE, cursor_invalid: {} };
    const timeoutMs = HOLD_MS + (options.timeoutMs ?? TIMEOUT_MS);
    return this.#post("poll", { pollCursor }, results, { ...options, timeoutMs });
  }

  /**
   * Gives the instance that took the message. After a lost answer, it asks whether the message
   * arrived before it sends it again. A known `instance` saves a request, but then a Router that
   * is down cannot be told from a lost answer.
   */
  async send(
    signedMessage: Jws,
    messageId: string,
    options: Abortable,
    instance?: string,
  ): Promise<string> {
    const expectedRouterInstanceId = instance ?? (await this.anchor(options)).routerInstanceId;
    const request = { expectedRouterInstanceId, mode: "initial", signedMessage };
    const digest = await digestOf("smd_", signedMessage);
    let mayHaveArrived = false;
    const attempt = async () => {
      try {
        return await this.#post<Sent>("send", request, SENT, options);
      } catch (error) {
        if (isTransient(error) && !["overloaded", "unavailable"].includes(error.code)) {
          [mayHaveArrived, request.mode] = [true, "retry"];
        }
        throw error;
      }
    };

    for (let turn = 0; turn < MOST_TURNS; turn++) {
      const result = await retrying(attempt, options).catch((error: unknown) => {
        options.signal?.throwIfAborted();
        throw mayHaveArrived ? new UnconfirmedError(messageId, error) : error;
      });
      switch (result.kind) {
        case "accepted":
          if (result.signedMessageDigest === digest) return result.routerInstanceId;
          throw garbled("the receipt is for another message");
        case "router_restarted":
          if (mayHaveArrived) throw new UnconfirmedError(messageId);
          request.expectedRouterInstanceId = result.routerInstanceId;
          break;
        case "retry_identity_unknown":
          request.mode = "initial";
          break;
        case "idempotency_conflict":
          if (request.mode === "retry") {
            throw new RefusedError(200, result.kind, `the Router has another ${messageId}`);
          }
          // What it holds may be this very message, from an earlier send.
          request.mode = "retry";
          break;
        default:
          throw new RefusedError(200, result.kind, "the Router finds the message invalid");
      }
    }
    throw new UnconfirmedError(messageId);
  }

  #post<T extends { kind: string }>(
    verb: "send" | "poll",
    request: object,
    results: Post["results"],
    options: Abortable,
  ): Promise<T> {
    const { card, key } = this.identity;
    const body = { callerAgentId: card.id, request };
    return this.#router.post({ path: `/v1/messages:${verb}`, body, results, key }, options);
  }
}
