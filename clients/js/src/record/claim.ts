// Scoped claims: a nym's short-lived evidence, bound to one record.

import { digest, fromB64 } from "../bytes.js";
import { NYM, keyIn, verifies } from "../ed25519.js";
import { InvalidError } from "../errors.js";
import * as shape from "../json/shape.js";
import { jcs, without, type Json, type JsonObject } from "../json/value.js";
import { instant } from "../time.js";
import type { AgoraRecord, NymProof } from "./types.js";

const CODE = "nym_proof_invalid";
const PROOF = "author/nym-proof";
const REQUEST = "scoped-claim/request";
const PRESENTATION = "scoped-claim/presentation";
const MATERIAL = "proof/material";
const DOMAIN = "context/domain";
/** From the narrowest to the widest. */
const LINKABILITY: Json[] = ["one-shot", "group-scoped", "context-scoped"];

const CLAIM = shape.both(
  shape.closed({
    "claim/type": shape.oneOf("nym/certificate-current", "nym/context-authorized"),
    predicate: shape.oneOf("equals", "present"),
    value: shape.ANY,
  }),
  shape.rule("a claim whose value is true", (claim) => {
    const { predicate, value } = claim as JsonObject;
    return value === true || (predicate === "present" && value === null);
  }),
);
const SHARED = {
  "schema/v": shape.oneOf(1),
  audience: shape.oneOf("agora-ingest"),
  [DOMAIN]: shape.SOME_TEXT,
  nonce: shape.text(26, 256, /^base64url:[\w-]+$/, "base64url: and then base64url"),
  "issued/at": shape.TIME,
  "expires/at": shape.TIME,
};
const id = (prefix: string) =>
  shape.text(1, 180, new RegExp(`^${prefix}[\\w:-]+$`), `${prefix} and letters, digits and : _ -`);

const REQUEST_SHAPE = shape.closed({
  ...SHARED,
  schema: shape.oneOf("scoped-claim-request.v1"),
  "request/id": id("scoped-claim-request:"),
  "claims/requested": shape.list(1, 16, CLAIM),
  "linkability/max": shape.oneOf(...LINKABILITY),
});
const PRESENTATION_SHAPE = shape.closed(
  {
    ...SHARED,
    schema: shape.oneOf("scoped-claim-presentation.v1"),
    "presentation/id": id("scoped-claim-presentation:"),
    "request/ref": shape.SOME_TEXT,
    "request/digest": shape.SOME_TEXT,
    "subject/kind": shape.oneOf("nym"),
    "subject/id": shape.SOME_TEXT,
    "claims/proven": shape.list(1, 16, CLAIM),
    "proof/suite": shape.oneOf("orbiplex.nym-ed25519-cert.v1"),
    [MATERIAL]: shape.closed({ "certificate/digest": shape.SOME_TEXT, signature: shape.SIGNATURE }),
    "linkability/scope": shape.oneOf(...LINKABILITY),
  },
  {
    nullifier: shape.oneOf(null),
    "revocation/evidence-ref": shape.text(1, 256, /^\S+$/, "without white space"),
  },
);

const ensure = shape.rulesOf(CODE, `${PROOF}.${PRESENTATION}`);

/** Checks that a proof's presentation, if it has one, answers its request. */
export async function checkClaimForm(proof: NymProof): Promise<void> {
  if (!(REQUEST in proof) && !(PRESENTATION in proof)) return;
  if (!(REQUEST in proof && PRESENTATION in proof)) {
    const message = `${PROOF} must have both ${REQUEST} and ${PRESENTATION}, or neither`;
    throw new InvalidError(CODE, message);
  }
  shape.check(proof[REQUEST], REQUEST_SHAPE, CODE, `${PROOF}.${REQUEST}`);
  shape.check(proof[PRESENTATION], PRESENTATION_SHAPE, CODE, `${PROOF}.${PRESENTATION}`);
  const [request, answer] = [proof[REQUEST], proof[PRESENTATION]] as [JsonObject, JsonObject];

  const [from, until] = [timeOf(answer, "issued/at"), timeOf(answer, "expires/at")];
  ensure(from < until, "expires/at", "is not after issued/at");
  ensure(timeOf(request, "issued/at") <= from, "issued/at", "is before the request's");
  ensure(until <= timeOf(request, "expires/at"), "expires/at", "is after the request's");
  ensure(answer["request/ref"] === request["request/id"], "request/ref", "is not the request's");
  for (const name of [DOMAIN, "nonce"]) {
    ensure(answer[name] === request[name], name, "is not the request's");
  }
  const isNamed = answer["request/digest"] === (await digest(jcs(request)));
  ensure(isNamed, "request/digest", "is not the digest of the request");
  const proven = (answer["claims/proven"] as Json[]).map(jcs);
  const isComplete = (request["claims/requested"] as Json[]).every((claim) =>
    proven.includes(jcs(claim)),
  );
  ensure(isComplete, "claims/proven", "lacks a claim of the request");
  const rank = (scope: unknown) => LINKABILITY.indexOf(scope as Json);
  const isNarrow = rank(answer["linkability/scope"]) <= rank(request["linkability/max"]);
  ensure(isNarrow, "linkability/scope", "is wider than the request's linkability/max");
}

/** Checks that the claim is its author's, and is about this record and its certificate. */
export async function verifyClaim(proof: NymProof, record: AgoraRecord): Promise<void> {
  const answer = proof[PRESENTATION] as JsonObject | undefined;
  if (!answer) return;
  const author = record["author/participant-id"];
  ensure(answer["subject/id"] === author, "subject/id", "is not the author");
  const unclaimed = {
    ...without(record, "record/id", "signature"),
    [PROOF]: without(proof, REQUEST, PRESENTATION),
  };
  const domain = `agora-record:${await digest(jcs(unclaimed))}`;
  ensure(answer[DOMAIN] === domain, DOMAIN, `must be ${domain}`);
  const isInTime = instant(record["authored/at"]) < timeOf(answer, "expires/at");
  ensure(isInTime, "expires/at", "is not after authored/at");
  const material = answer[MATERIAL] as JsonObject;
  const isBound = material["certificate/digest"] === (await digest(jcs(proof["nym/certificate"])));
  ensure(isBound, MATERIAL, "does not have the digest of nym/certificate");
  const signed = jcs({ ...answer, [MATERIAL]: without(material, "signature") });
  const isGenuine = await verifies(keyIn(author, NYM), signed, fromB64(material.signature));
  ensure(isGenuine, MATERIAL, "does not have the nym's signature of this presentation");
}

function timeOf(part: JsonObject, name: string): bigint {
  return instant(part[name] as string);
}
