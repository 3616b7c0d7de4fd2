// One key signing for another.

import { fromB64, randomB64 } from "../bytes.js";
import { DID, keyArgument, keyIn, keyOf, verifies } from "../ed25519.js";
import { SIGNATURE, TIME, check, key, object, rulesOf, text } from "../json/shape.js";
import { jcs, toJson, without, type JsonObject } from "../json/value.js";
import { instant } from "../time.js";
import type { AgoraRecord } from "./types.js";

/** What a delegation allows. */
export interface DelegationTerms {
  /** Topic keys, each exactly, or `"*"` for all. */
  topics: readonly string[] | "*";
  expiresAt: Date | string;
}

const PATH = "signature.key/delegation";
const GRANT = "signing/agora-record";
const MEMBERS = {
  delegation_id: text(1, Infinity, /^delegation:key:/, "starting with delegation:key:"),
  principal_key: key(DID),
  proxy_key: key(DID),
  grants: object(),
  expires_at: TIME,
  principal_signature: SIGNATURE,
};
export const DELEGATION_MEMBERS = Object.keys(MEMBERS);

const ensure = rulesOf("delegation_invalid", PATH);

/** A delegation but for its signature. */
export function unsignedDelegation(
  principal: string,
  proxy: string,
  { topics, expiresAt }: DelegationTerms,
): JsonObject {
  ensure(topics === "*" || Array.isArray(topics), "grants", 'need a list of topics, or "*"');
  return toJson({
    delegation_id: `delegation:key:${randomB64(12)}`,
    principal_key: DID + principal,
    proxy_key: DID + keyArgument(proxy),
    grants: { [GRANT]: topics === "*" ? ["*"] : topics.map((topic) => `topic:${topic}`) },
    expires_at: expiresAt,
  }) as JsonObject;
}

export function checkDelegationForm(terms: unknown): void {
  if (terms !== undefined) check(terms, object(MEMBERS), "delegation_invalid", PATH);
}

export async function verifyDelegation(record: AgoraRecord, signer: string): Promise<void> {
  const terms = record.signature["key/delegation"];
  if (!terms) return;
  const author = keyOf(record["author/participant-id"]);
  ensure(keyOf(terms.principal_key) === author, "principal_key", "is not the author's");
  ensure(keyOf(terms.proxy_key) === signer, "proxy_key", "is not the key that signed");
  const grants = terms.grants[GRANT];
  const covers = (grant: unknown) => grant === "*" || grant === `topic:${record["topic/key"]}`;
  const isCovered = Array.isArray(grants) && grants.some(covers);
  ensure(isCovered, "grants", "do not let the proxy sign in this topic");
  const isInTime = instant(record["authored/at"]) < instant(terms.expires_at);
  ensure(isInTime, "expires_at", "is not after authored/at");
  const signed = jcs(without(terms, "principal_signature"));
  const isGenuine = await verifies(keyIn(author), signed, fromB64(terms.principal_signature));
  ensure(isGenuine, "principal_signature", "is not the principal's signature of these terms");
}
