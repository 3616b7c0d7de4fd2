// Writing and reading a SignedMessage.

import { b64, fromB64, fromUtf8, utf8, type Bytes } from "../bytes.js";
import { InvalidError } from "../errors.js";
import * as shape from "../json/shape.js";
import { seedOf, type Key } from "../key.js";
import type { Card } from "./registry.js";
import { MAX_BODY_BYTES, isSealed, open, seal } from "./sealing.js";
import * as wire from "./wire.js";

/** Text is sent as UTF-8. */
export type Body = string | Uint8Array;

interface Signed {
  /** `msg_…`. */
  id: string;
  sender: Card;
  /** Their ids. */
  recipients: string[];
}

/** A message whose signature was checked against its sender's card. */
export interface Message extends Signed {
  type: "message";
  /** If not, the Router's operator could read it. */
  sealed: boolean;
  body: Uint8Array;
  /** The body, if it is UTF-8. */
  text: string | undefined;
}

/** Its sender signed it, but did not seal it properly for this agent. */
export interface Unopened extends Signed {
  type: "unopened";
}

/** An agent's card, and the key that it names. */
export interface Identity {
  card: Card;
  key: Key;
}

interface Payload {
  senderAgentId: string;
  agentCardDigest: string;
  recipientAgentIds: string[];
  messageId: string;
  body: string;
}

export const MAX_RECIPIENTS = 128;
const TYPE = "application/vnd.sharness.signed-message+jws";
const CODE = "message_invalid";
const PAYLOAD = shape.closed({
  kind: shape.oneOf("signedMessage"),
  sharnessVersion: shape.oneOf(wire.VERSION),
  senderAgentId: wire.AGENT_ID,
  agentCardDigest: wire.bytesOf(32, "acd_"),
  recipientAgentIds: shape.both(
    shape.set(1, MAX_RECIPIENTS, wire.AGENT_ID),
    shape.rule("in order", (ids) => `${ids}` === `${(ids as string[]).toSorted(wire.compareIds)}`),
  ),
  messageId: wire.MESSAGE_ID,
  body: shape.ANY,
});

const ensure = shape.rulesOf(CODE, "signedMessage");

export function bytesIn(body: Body): Uint8Array {
  if (typeof body === "string") return utf8(body);
  if (body instanceof Uint8Array) return body;
  throw new InvalidError("invalid_argument", "a body is a string or a Uint8Array");
}

export function withBody<T extends object>(message: T, body: Uint8Array) {
  return { ...message, body, text: fromUtf8(body) };
}

export async function writeMessage(
  { card, key }: Identity,
  to: Card[],
  text: Uint8Array,
  { messageId, plain }: { messageId: string; plain?: boolean },
): Promise<wire.Jws> {
  const recipients = [...new Map(to.map((one) => [one.id, one])).values()];
  recipients.sort((one, other) => wire.compareIds(one.id, other.id));
  const binding = { sender: card.id, messageId };
  const body = plain ? text : await seal(text, binding, await seedOf(key), recipients);
  if (body.length > MAX_BODY_BYTES) {
    throw new InvalidError("payload_too_large", `a body holds ${MAX_BODY_BYTES} bytes at most`);
  }
  const payload = {
    kind: "signedMessage",
    sharnessVersion: wire.VERSION,
    senderAgentId: card.id,
    agentCardDigest: card.digest,
    recipientAgentIds: recipients.map(({ id }) => id),
    messageId,
    body: b64(body),
  };
  return wire.signJws(TYPE, payload, key);
}

/** Verifies a message for `reader`, and then opens it. */
export async function readMessage(
  jws: wire.Jws,
  reader: Identity,
  cardOf: (id: string) => Promise<Card>,
): Promise<Message | Unopened> {
  const stated = wire.payloadOf<Payload>(jws, PAYLOAD, CODE, "signedMessage");
  const { messageId, recipientAgentIds: recipients } = stated;
  const [body, position] = [fromB64(stated.body) as Bytes, recipients.indexOf(reader.card.id)];
  ensure(body?.length <= MAX_BODY_BYTES, "body", "is not base64url, or is too long");
  ensure(position >= 0, "recipientAgentIds", "do not name this agent");
  const sender = await cardOf(stated.senderAgentId);
  ensure(stated.agentCardDigest === sender.digest, "agentCardDigest", "is not the sender's");
  ensure(await wire.isSignedBy(jws, TYPE, sender.publicKey), "signature", "is not the sender's");

  const [signed, sealed] = [{ id: messageId, sender, recipients }, isSealed(body)];
  const place = { position, count: recipients.length };
  const text = sealed
    ? await open(body, { sender: sender.id, messageId }, await seedOf(reader.key), place)
    : body;
  if (!text) return { type: "unopened", ...signed };
  return withBody({ type: "message" as const, ...signed, sealed }, text);
}
