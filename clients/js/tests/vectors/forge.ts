// Makes records of any form, good or bad. It shares no code with the client, and checks nothing.

import { createHash, createPrivateKey, createPublicKey, sign } from "node:crypto";
import { base58 } from "@scure/base";
import canonicalize from "canonicalize";

export type Members = Record<string, any>;
/** From dotted paths to new values. Undefined removes the member. */
export type Changes = Record<string, unknown>;

export const [AUTHOR, PROXY, COUNCIL, NYM, STRANGER] = [1, 2, 3, 4, 9];
export const NOW = "2026-01-01T00:00:00Z";
export const PROOF = "author/nym-proof";
export const REQUEST = "scoped-claim/request";
export const PRESENTATION = "scoped-claim/presentation";

export const seed = (signer: number) => Buffer.alloc(32, signer);

const privateKeys = new Map(
  [AUTHOR, PROXY, COUNCIL, NYM, STRANGER].map((signer) => {
    const key = Buffer.concat([
      Buffer.from("302e020100300506032b657004220420", "hex"),
      seed(signer),
    ]);
    return [signer, createPrivateKey({ key, format: "der", type: "pkcs8" })];
  }),
);

export const multibase = (point: Uint8Array, codec = 0xed) =>
  `z${base58.encode(Buffer.from([codec, 1, ...point]))}`;

export function publicKey(signer: number): string {
  const { x } = createPublicKey(privateKeys.get(signer)!).export({ format: "jwk" });
  return multibase(Buffer.from(x!, "base64url"));
}

export const did = (signer: number) => `did:key:${publicKey(signer)}`;

function inNfc(value: unknown): unknown {
  if (typeof value === "string") return value.normalize();
  if (Array.isArray(value)) return value.map(inNfc);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([k, v]) => [k.normalize(), inNfc(v)]));
}

export const canonical = (value: unknown) => canonicalize(inNfc(value))!;

export const digest = (value: unknown) =>
  `sha256:${createHash("sha256").update(canonical(value)).digest("base64url")}`;

export const signatureOf = (value: unknown, signer: number) =>
  sign(null, Buffer.from(canonical(value)), privateKeys.get(signer)!).toString("base64url");

export function changed(original: Members, changes: Changes): Members {
  const copy = structuredClone(original);
  for (const [path, value] of Object.entries(changes)) {
    const steps = path.split(".");
    const name = steps.pop()!;
    const holder = steps.reduce((inner, step) => inner[step], copy);
    if (value === undefined) delete holder[name];
    else holder[name] = structuredClone(value);
  }
  return copy;
}

export const without = (members: Members, ...names: string[]) =>
  Object.fromEntries(Object.entries(members).filter(([name]) => !names.includes(name)));

export const draft = (changes: Changes = {}) =>
  changed(
    {
      schema: "agora-record.v1",
      "record/kind": "sample",
      "topic/key": "t/a",
      "author/participant-id": `participant:${did(AUTHOR)}`,
      "authored/at": NOW,
      "content/schema": "sample.v1",
      content: {},
    },
    changes,
  );

export function signed(members: Members, signer = AUTHOR): Members {
  const bare = without(members, "record/id", "signature");
  const record = { ...bare, "record/id": digest(bare) };
  const value = signatureOf(record, signer);
  return { ...record, signature: { alg: "ed25519", value, "key/public": publicKey(signer) } };
}

export const record = (changes: Changes = {}) => signed(draft(changes));

export function delegated(changes: Changes = {}, principal = AUTHOR, members = draft()): Members {
  const terms = changed(
    {
      delegation_id: "delegation:key:sample",
      principal_key: did(AUTHOR),
      proxy_key: did(PROXY),
      grants: { "signing/agora-record": ["topic:t/a"] },
      expires_at: "2026-02-01T00:00:00Z",
    },
    changes,
  );
  const delegation = { ...terms, principal_signature: signatureOf(terms, principal) };
  return changed(signed(members, PROXY), { "signature.key/delegation": delegation });
}

/** A nym's record, with `terms` changed before the council signs and `changes` made after. */
export function byNym(terms: Changes = {}, changes: Changes = {}, council = COUNCIL): Members {
  const certificate = changed(
    {
      "schema/v": 1,
      "nym/id": `nym:${did(NYM)}`,
      epoch: 1,
      "issued-at": "2025-12-31T23:00:00Z",
      "expires-at": "2026-02-01T00:00:00Z",
      "leniency-until": "2026-02-01T00:00:00Z",
      "issuer/id": `council:${did(COUNCIL)}`,
    },
    terms,
  );
  certificate.signature = { alg: "ed25519", value: signatureOf(certificate, council) };
  const proof = {
    schema: "nym-authorship-proof.v1",
    "schema/v": 1,
    "proof/suite": "orbiplex.nym-ed25519-cert.v1",
    "proof/mode": "inline-certificate",
    "proof/audience": "agora-ingest",
    "proof/context": { "topic/key": "t/a", "record/kind": "sample", "content/schema": "sample.v1" },
    "nym/certificate": certificate,
  };
  const members = draft({ "author/participant-id": `nym:${did(NYM)}`, [PROOF]: proof });
  return signed(changed(members, changes), NYM);
}

export const claim = (
  type = "nym/certificate-current",
  predicate = "equals",
  value: unknown = true,
) => ({
  "claim/type": type,
  predicate,
  value,
});

/** A record with a scoped claim. Each part is changed before whatever covers it is made. */
export function claimed(asked: Changes = {}, presented: Changes = {}, presenter = NYM): Members {
  const members = without(byNym(), "record/id", "signature");
  const shared = {
    "schema/v": 1,
    audience: "agora-ingest",
    "context/domain": `agora-record:${digest(members)}`,
    nonce: "base64url:AAAAAAAAAAAAAAAA",
    "issued/at": NOW,
    "expires/at": "2026-01-01T01:00:00Z",
  };
  const request = changed(
    {
      ...shared,
      schema: "scoped-claim-request.v1",
      "request/id": "scoped-claim-request:1",
      "claims/requested": [claim()],
      "linkability/max": "group-scoped",
    },
    asked,
  );
  const presentation = changed(
    {
      ...shared,
      schema: "scoped-claim-presentation.v1",
      "presentation/id": "scoped-claim-presentation:1",
      "request/ref": request["request/id"],
      "request/digest": digest(request),
      "subject/kind": "nym",
      "subject/id": members["author/participant-id"],
      "claims/proven": [claim()],
      "proof/suite": "orbiplex.nym-ed25519-cert.v1",
      "proof/material": { "certificate/digest": digest(members[PROOF]["nym/certificate"]) },
      "linkability/scope": "group-scoped",
    },
    presented,
  );
  presentation["proof/material"].signature = signatureOf(presentation, presenter);
  Object.assign(members[PROOF], { [REQUEST]: request, [PRESENTATION]: presentation });
  return signed(members, NYM);
}
