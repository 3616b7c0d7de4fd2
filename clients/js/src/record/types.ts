import type { JsonObject } from "../json/value.js";

/** A thing outside Agora that a record is about, such as a URL. */
export interface Subject {
  "resource/kind": string;
  "resource/id": string;
}

interface Envelope {
  "topic/key": string;
  "record/kind": string;
  "content/schema": string;
  "record/about"?: Subject[];
  "record/parent"?: string;
  "record/supersedes"?: string;
  "record/policy"?: string;
  "record/tags"?: string[];
  "record/lang"?: string;
  /** Any other member is kept, and the signature covers it. */
  [member: string]: unknown;
}

/** A record before it is signed. Signing fills in the rest. */
export interface Draft extends Envelope {
  content: object;
  /** Now, if it is left out. */
  "authored/at"?: string | Date;
}

/** A signed record. Nothing signs its `relay/*` members. */
export interface AgoraRecord extends Envelope {
  schema: "agora-record.v1";
  "record/id": string;
  "author/participant-id": string;
  "authored/at": string;
  content: JsonObject;
  "author/nym-proof"?: NymProof;
  signature: {
    alg: "ed25519";
    value: string;
    "key/public"?: string;
    "key/delegation"?: Delegation;
  };
  "relay/received-at"?: string;
  "relay/id"?: string;
  "relay/hops"?: number;
}

/** A principal's signed permission for a proxy key to write in some topics until some time. */
export interface Delegation {
  delegation_id: string;
  principal_key: string;
  proxy_key: string;
  grants: JsonObject;
  expires_at: string;
  principal_signature: string;
}

/** A council's word that a key is a pseudonym, as `agora key certify` prints it. */
export interface NymCertificate {
  "nym/id": string;
  "issuer/id": string;
  "issued-at": string;
  "expires-at": string;
  signature: { alg: "ed25519"; value: string };
  [member: string]: unknown;
}

export interface NymProof {
  "proof/context": JsonObject;
  "nym/certificate": NymCertificate;
  [member: string]: unknown;
}
