// A pseudonym's proof that a council certified it. Whether to trust that council is the reader's
// decision.

import { fromB64 } from "../bytes.js";
import { NYM, keyIn, keyOf, verifies } from "../ed25519.js";
import { InvalidError } from "../errors.js";
import * as shape from "../json/shape.js";
import { jcs, only, without, type JsonObject } from "../json/value.js";
import { instant } from "../time.js";
import { checkClaimForm, verifyClaim } from "./claim.js";
import type { AgoraRecord, NymCertificate, NymProof } from "./types.js";

const CODE = "nym_proof_invalid";
const PROOF = "author/nym-proof";
const MAX_VALIDITY = "scope/max-validity-seconds";
/** The members of its record that a proof repeats. */
const REPEATED = ["topic/key", "record/kind", "content/schema"];
const FIXED = {
  schema: "nym-authorship-proof.v1",
  "schema/v": 1,
  "proof/suite": "orbiplex.nym-ed25519-cert.v1",
  "proof/mode": "inline-certificate",
  "proof/audience": "agora-ingest",
};

const SCOPE = shape.set(1, Infinity, shape.SOME_TEXT);
const CERTIFICATE = shape.object(
  {
    "schema/v": shape.oneOf(1),
    "nym/id": shape.SOME_TEXT,
    "issuer/id": shape.key("council:did:key:"),
    epoch: shape.integer(1),
    "issued-at": shape.TIME,
    "expires-at": shape.TIME,
    "leniency-until": shape.TIME,
    signature: shape.object({ alg: shape.oneOf("ed25519"), value: shape.SIGNATURE }),
  },
  {
    "scope/federation-id": shape.text(1, 256),
    "scope/topic-patterns": SCOPE,
    "scope/record-kinds": SCOPE,
    "scope/content-schemas": SCOPE,
    "scope/disclosure-scopes": SCOPE,
    "scope/signal-grades": SCOPE,
    [MAX_VALIDITY]: shape.integer(1),
    "privacy/linkability": shape.text(1, 128),
    "privacy/context-domain": shape.text(1, 256),
    "abuse/rate-class": shape.text(1, 128),
    "revocation/ref": shape.text(1, 512),
  },
);
const SHAPE = shape.object({
  ...Object.fromEntries(Object.entries(FIXED).map(([name, value]) => [name, shape.oneOf(value)])),
  "proof/context": shape.object({}, { "federation/id": shape.text(1, 256) }),
  "nym/certificate": CERTIFICATE,
});

const ensureOfContext = shape.rulesOf(CODE, `${PROOF}.proof/context`);
const ensure = shape.rulesOf(CODE, `${PROOF}.nym/certificate`);

/** The members that make a draft the certified nym's. */
export function byNym(draft: JsonObject, certificate: NymCertificate): object {
  shape.check(certificate, CERTIFICATE, CODE, "nym/certificate");
  return {
    "author/participant-id": certificate["nym/id"],
    [PROOF]: {
      ...FIXED,
      "proof/context": only(draft, ...REPEATED),
      "nym/certificate": certificate,
    },
  };
}

/** A nym's record has a proof, and a participant's has none. */
export async function checkNymForm(record: AgoraRecord): Promise<void> {
  const proof = record[PROOF];
  const isNym = record["author/participant-id"].startsWith(NYM);
  if (isNym === (proof === undefined)) {
    const problem = isNym ? "is missing, and a nym needs one" : "is only for a nym's records";
    throw new InvalidError(CODE, `${PROOF} ${problem}`);
  }
  if (proof === undefined) return;
  shape.check(proof, SHAPE, CODE, PROOF);
  await checkClaimForm(proof);
}

export async function verifyNym(record: AgoraRecord): Promise<void> {
  const proof = record[PROOF];
  if (!proof) return;
  checkContext(proof["proof/context"], record);
  checkScopes(proof, record);
  await verifyCertificate(proof["nym/certificate"], record);
  await verifyClaim(proof, record);
}

function checkContext(context: JsonObject, record: AgoraRecord): void {
  for (const name of REPEATED) {
    ensureOfContext(context[name] === record[name], name, "is not the record's");
  }
  const scope = "disclosure/scope";
  const agrees = !(scope in context) || jcs(context[scope]) === jcs(record.content[scope]);
  ensureOfContext(agrees, scope, "is not the content's");
}

function checkScopes(proof: NymProof, record: AgoraRecord): void {
  const certificate = proof["nym/certificate"];
  const within = (scope: string, covers: (allowed: string) => boolean) => {
    const allowed = certificate[scope] as string[] | undefined;
    ensure(allowed?.some(covers) ?? true, scope, "does not cover this record");
  };
  within("scope/topic-patterns", (pattern) => coversTopic(pattern, record["topic/key"]));
  within("scope/record-kinds", (kind) => kind === record["record/kind"]);
  within("scope/content-schemas", (schema) => schema === record["content/schema"]);
  within("scope/disclosure-scopes", (scope) => scope === record.content["disclosure/scope"]);
  within("scope/signal-grades", (grade) => grade === record.content["signal/grade"]);
  const certified = certificate["scope/federation-id"];
  const stated = proof["proof/context"]["federation/id"];
  const agree = !certified || !stated || certified === stated;
  ensure(agree, "scope/federation-id", "is not the federation/id of proof/context");
}

/** Councils write `a/b`, `a/*`, and in the style of capabilities `topic:a/**`. */
function coversTopic(pattern: string, topic: string): boolean {
  const prefix = (/^topic:(.*)\*\*$/s.exec(pattern) ?? /^(.*)\*$/s.exec(pattern))?.[1];
  return prefix === undefined ? pattern === topic : topic.startsWith(prefix);
}

async function verifyCertificate(certificate: NymCertificate, record: AgoraRecord): Promise<void> {
  ensure(certificate["nym/id"] === record["author/participant-id"], "nym/id", "is not the author");
  const authored = instant(record["authored/at"]);
  const age = authored - instant(certificate["issued-at"]);
  ensure(age >= 0n, "issued-at", "is after authored/at");
  ensure(authored < instant(certificate["expires-at"]), "expires-at", "is not after authored/at");
  const mostSeconds = (certificate[MAX_VALIDITY] as number | undefined) ?? Infinity;
  ensure(age / 1_000_000_000n <= mostSeconds, MAX_VALIDITY, "had run out by authored/at");
  const isGenuine = await verifies(
    keyIn(keyOf(certificate["issuer/id"])),
    jcs(without(certificate, "signature")),
    fromB64(certificate.signature.value),
  );
  ensure(isGenuine, "signature", "is not the issuer's signature of this certificate");
}
