export { Client } from "./client/client.js";
export type {
  ClientOptions,
  ReadOptions,
  RequestOptions,
  Revisions,
  Status,
  TopicSummary,
} from "./client/client.js";
export type { Page } from "./client/pages.js";
export type { CallOptions } from "./client/relay.js";
export type { Many, PageQuery, Selection, StreamQuery } from "./client/selection.js";
export type { StreamEvent } from "./client/stream.js";
export type { Outcome, Receipt } from "./client/submit.js";
export {
  AgoraError,
  BadAnswerError,
  InvalidError,
  RefusedError,
  UnreachableError,
} from "./errors.js";
export { parseJson } from "./json/parse.js";
export { canonical, type Json, type JsonObject } from "./json/value.js";
export { Key, type SignOptions } from "./key.js";
export { verifyProof, type Inclusion } from "./proof.js";
export type { DelegationTerms } from "./record/delegation.js";
export { comment, revision, withdrawal } from "./record/drafts.js";
export type { AgoraRecord, Delegation, Draft, NymCertificate, Subject } from "./record/types.js";
export { verify } from "./record/verify.js";
