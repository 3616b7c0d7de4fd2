// A request or an answer is a sealed message: a line, and then the body. See docs/router-calls.md.

import { concat, fromUtf8 } from "../../bytes.js";
import type { Delivery } from "../inbox.js";
import { withBody, type Message } from "../message.js";

export const MAX_CALL_BYTES = 196_000;
const LONGEST_LINE = 80;
const LINES = {
  request: /^agora-call\/1 request ([\w-]{21}[AQgw]) (0|[1-9]\d*)$/,
  answer: /^agora-call\/1 answer ([\w-]{21}[AQgw]) (ok|failed)$/,
};

type Kind = keyof typeof LINES;

export interface Part {
  callId: string;
  /** A request's deadline in Unix seconds, or an answer's `ok` or `failed`. */
  detail: string;
  /** With the call's own body. */
  message: Message;
}

export function writePart(kind: Kind, callId: string, detail: string, body: Uint8Array | string) {
  return concat(`agora-call/1 ${kind} ${callId} ${detail}\n`, body);
}

export function readPart(kind: Kind, delivery: Delivery): Part | undefined {
  if (delivery.type !== "message" || !delivery.sealed) return undefined;
  const end = delivery.body.subarray(0, LONGEST_LINE).indexOf(0x0a);
  const line = fromUtf8(delivery.body.subarray(0, Math.max(end, 0))) ?? "";
  const [, callId, detail] = LINES[kind].exec(line) ?? [];
  if (!callId || !detail) return undefined;
  return { callId, detail, message: withBody(delivery, delivery.body.slice(end + 1)) };
}
