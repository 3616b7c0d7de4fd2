// What every record must look like, and which of its members are signed.

import { utf8 } from "../bytes.js";
import { NYM, PARTICIPANT } from "../ed25519.js";
import { InvalidError } from "../errors.js";
import { parseJson } from "../json/parse.js";
import { SOME_TEXT, TIME, both, key, object, oneOf, rule, set, text } from "../json/shape.js";
import { isObject, toJson, type Json, type JsonObject } from "../json/value.js";

/** The most that a record's canonical form may take, without stamps. */
export const MAX_RECORD_BYTES = 48 * 1024;
/** The most that one record's text may take, indentation and all. */
export const MAX_TEXT_BYTES = 256 * 1024;
export const SCHEMA = "agora-record.v1";
/** What a relay adds. */
export const STAMPS = ["relay/received-at", "relay/id", "relay/hops"];

const line = (max: number) =>
  text(1, max, /^(?!\s).*(?<!\s)$/, "one line with no white space at either end");
const KIND = text(1, 64, /^[a-z][a-z\d-]*$/, "a-z, digits and hyphens, starting with a letter");
const REFERENCE = text(16, 128, /^sha256:[\w-]+$/, "sha256: and base64url");
const TOPIC = both(
  line(512),
  rule("512 bytes at most, with no control character", (value) => {
    return utf8(value as string).length <= 512 && !/\p{Cc}/u.test(value as string);
  }),
);

export const ENVELOPE = object(
  {
    schema: oneOf(SCHEMA),
    "record/id": REFERENCE,
    "topic/key": TOPIC,
    "record/kind": KIND,
    "content/schema": text(3, 128, /^[a-z][a-z\d-]*\.v\d+$/, "a name such as plain-comment.v1"),
    content: object(),
    "author/participant-id": key(PARTICIPANT, NYM),
    "authored/at": TIME,
    signature: object({ alg: oneOf("ed25519"), value: SOME_TEXT }, { "key/public": key("") }),
  },
  {
    "record/about": set(0, Infinity, object({ "resource/kind": KIND, "resource/id": line(2048) })),
    "record/parent": REFERENCE,
    "record/supersedes": REFERENCE,
    "record/policy": REFERENCE,
    "record/tags": set(0, 32, line(64)),
    "record/lang": text(2, 35, /^[a-z]{2,3}(-[a-z\d]{1,8})*$/i, "a tag such as en or pt-BR"),
  },
);

/** The members of a record or a draft, given as JSON text in any spelling or as an object. */
export function membersOf(given: string | Uint8Array | object): JsonObject {
  let value: Json;
  if (typeof given === "string" || given instanceof Uint8Array) {
    if ((typeof given === "string" ? utf8(given) : given).length > MAX_TEXT_BYTES) {
      const message = `the text is too large: it may take ${MAX_TEXT_BYTES} bytes at most`;
      throw new InvalidError("payload_too_large", message);
    }
    value = parseJson(given);
  } else {
    value = toJson(given);
  }
  if (isObject(value)) return value;
  throw new InvalidError("invalid_envelope", "a record must be a JSON object");
}
