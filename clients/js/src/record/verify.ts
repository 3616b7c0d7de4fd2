// The checks that every relay and every reader agrees on. Their order is the relay's, so that a
// record with several faults gets the same code from both.

import { digest, fromB64, utf8 } from "../bytes.js";
import { keyIn, keyOf, verifies } from "../ed25519.js";
import { InvalidError } from "../errors.js";
import { SIGNATURE, check } from "../json/shape.js";
import { isObject, jcs, only, without, type JsonObject } from "../json/value.js";
import { DELEGATION_MEMBERS, checkDelegationForm, verifyDelegation } from "./delegation.js";
import { ENVELOPE, MAX_RECORD_BYTES, STAMPS, membersOf } from "./envelope.js";
import { checkNymForm, verifyNym } from "./nym.js";
import type { AgoraRecord } from "./types.js";

/**
 * Checks a record's form, id and signature, and any delegation, nym certificate or scoped claim as
 * of `authored/at`. It gives the record in NFC, or throws an `InvalidError` with the relay's code.
 *
 * Pass the JSON text where you have it: `JSON.parse` hides some of what a relay refuses.
 */
export async function verify(record: string | Uint8Array | object): Promise<AgoraRecord> {
  return verifyMembers(membersOf(record));
}

/** As {@link verify}, for members that came from the strict reader. */
export async function verifyMembers(given: JsonObject): Promise<AgoraRecord> {
  const record = await wellFormed(given);
  const { signature } = record;
  const id = await idOf(record);
  if (id !== record["record/id"]) {
    const message = `record/id does not match the content, which gives ${id}`;
    throw new InvalidError("record_id_mismatch", message);
  }
  const author = keyOf(record["author/participant-id"]);
  const signer = signature["key/public"] ?? author;
  if (signer !== author && !signature["key/delegation"]) {
    throw new InvalidError(
      "author_signature_binding_failed",
      "signature.key/public is not the key of author/participant-id, and there is no delegation",
    );
  }
  check(signature.value, SIGNATURE, "signature_invalid", "signature.value");
  if (!(await verifies(keyIn(signer), signingText(record), fromB64(signature.value)))) {
    const message = `signature.value is not ${signer}'s signature of this record`;
    throw new InvalidError("signature_invalid", message);
  }
  await verifyDelegation(record, signer);
  await verifyNym(record);
  // An export's mark stays, so that a relay still refuses to show a protected topic's record.
  Object.assign(signature, only(given.signature as object, "relay/protected"));
  return Object.assign(record, only(given, ...STAMPS));
}

export function idOf(members: object): Promise<string> {
  return digest(jcs(without(members, "record/id", "signature")));
}

export function signingText(members: object): string {
  return jcs(without(members, "signature"));
}

async function wellFormed(given: JsonObject): Promise<AgoraRecord> {
  const members = without(given, ...STAMPS);
  if (isObject(members.signature)) members.signature = withoutStrays(members.signature);
  const size = utf8(jcs(members)).length;
  if (size > MAX_RECORD_BYTES) {
    const message = `the record's canonical form takes ${size} bytes; the limit is ${MAX_RECORD_BYTES}`;
    throw new InvalidError("record_too_large", message);
  }
  check(members, ENVELOPE, "invalid_envelope");
  const record = members as unknown as AgoraRecord;
  checkDelegationForm(record.signature["key/delegation"]);
  await checkNymForm(record);
  return record;
}

/** Nothing signs the signature object, so anyone could have added its other members. */
function withoutStrays(signature: JsonObject): JsonObject {
  const kept = only(signature, "alg", "value", "key/public", "key/delegation");
  const terms = kept["key/delegation"];
  if (isObject(terms)) kept["key/delegation"] = only(terms, ...DELEGATION_MEMBERS);
  return kept;
}
