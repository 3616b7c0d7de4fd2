// One case for each rule of a record. A refused one breaks that rule alone, where it can, and is
// signed as a lenient reader would read it. The verdicts are stated here, and not computed.

import * as curve from "./curve.js";
import * as forge from "./forge.js";
import { PRESENTATION, PROOF, REQUEST, STRANGER, NOW } from "./forge.js";
import { byNym, changed, claim, claimed, delegated, did, record } from "./forge.js";
import type { Members } from "./forge.js";

/** From a case's name to its record, or that record's text. */
type Cases = Record<string, Members | string>;

const TEXT = JSON.stringify(record());
const POINTER = record()["record/id"];
const CONTEXT = `${PROOF}.proof/context`;
const MAX_VALIDITY = "scope/max-validity-seconds";

/** A record whose `content.v` is spelt `text`. */
const spelt = (text: string, readAs: unknown = JSON.parse(text)) =>
  JSON.stringify(changed(record({ "content.v": readAs }), { "content.v": "@" })).replace(
    '"@"',
    () => text,
  );
const nested = (levels: number) => spelt("[".repeat(levels - 2) + "]".repeat(levels - 2));
const at = (time: string) => record({ "authored/at": time });
const topic = (key: unknown) => record({ "topic/key": key });
const tags = (...all: unknown[]) => record({ "record/tags": all });
const subject = (id: unknown, kind = "url") => ({ "resource/kind": kind, "resource/id": id });
const about = (...all: unknown[]) => record({ "record/about": all });
const author = (id: string) => record({ "author/participant-id": id });
const grants = (granted: unknown) => delegated({ "grants.signing/agora-record": granted });
const tampered = (path: string, value: unknown) => changed(record(), { [path]: value });
const numbered = (count: number) => Array.from({ length: count }, (_, index) => `${index}`);
const each = <T>(values: T[], make: (value: T) => [string, Members | string]): Cases =>
  Object.fromEntries(values.map(make));

export const VALID: Cases = {
  "a BOM, and white space around the record": `\ufeff \t\r\n${TEXT}\r\n\r\n`,
  "every escape": spelt(String.raw`"\"\\\/\b\f\n\r\t\u001F\u007f\u0080\uD83D\uDE00\ufeff\uffff"`),
  "names in the order of their UTF-16 units": spelt(
    '{"\\ufb33":1,"😀":2,"€":3,"a":4,"B":5,"10":6,"9":7,"\\r":8,"":9}',
  ),
  "names that some languages give a meaning": spelt(
    '{"__proto__":{"a":1},"constructor":2,"toJSON":3,"$serde_json::private::RawValue":"[1]"}',
  ),
  "NFC composes, reorders marks, replaces singletons and keeps compatibility forms": spelt(
    '["\\u1112\\u1161\\u11ab","q\\u0307\\u0323","\\u212b\\u2126","\\u0958","\\ufb01\\u00b2"]',
  ),
  "whole numbers in other spellings": spelt("[-0,-0.0,0e5,4.0,1E2,1e+2,100e-2,1e20,1e21]"),
  "integers that a double keeps": spelt(
    "[9007199254740992,-9007199254740992,9007199254740994,1152921504606847000,100000000000000000000]",
  ),
  "fractions and exponents are read as the nearest double": spelt(
    "[0.1,0.30000000000000004,333333333.33333329,9007199254740993.0,0.000001,1e-7,5e-324,1e-400,1.7976931348623157e308]",
  ),
  "128 levels of nesting": nested(128),
  "empty values": spelt('[null,true,false,"",[],{}]'),
  "unknown members are signed": record({ "x/extra": [1], "relay/other": "not a stamp" }),
  "members of content with the names of stamps are signed": record({
    content: { "relay/id": 1, "record/id": 2, signature: 3 },
  }),
  "stamps of any type are not signed": changed(record(), { "relay/id": [], "relay/hops": "x" }),
  "unknown members of signature are dropped": tampered("signature.note", "unsigned"),
  "every optional member": record({
    "record/about": [subject("a b"), { ...subject("a b"), note: 1 }],
    "record/parent": POINTER,
    "record/supersedes": POINTER,
    "record/policy": POINTER,
    "record/tags": ["a", "A"],
    "record/lang": "zh-Hant-x-1",
  }),
  "empty lists of subjects and tags": record({ "record/about": [], "record/tags": [] }),
  "a pointer of 16 characters, which is no digest": record({ "record/parent": "sha256:abcdefghi" }),
  "the longest kind and schema": record({
    "record/kind": `a${"-".repeat(63)}`,
    "content/schema": `${"a".repeat(124)}.v01`,
  }),
  "a topic of 512 bytes in NFC": topic("e\u0301".repeat(256)),
  "a topic with dots, spaces and a star": topic("../a b/*?#%"),
  "32 tags, and 64 characters outside the BMP": tags(...numbered(31), "😀".repeat(64)),
  "U+0085 and U+001F are not white space": tags("\u0085a\u001f", "a\tb"),
  "a subject's id of 2,048 characters": about(subject("a".repeat(2048))),
  "a time in lower case": at("2026-01-01t00:00:00z"),
  "a leap day, an offset and 13 decimals": at("2024-02-29T12:00:00.1234567891234-23:59"),
  "a leap second": at("2016-12-31T23:59:60Z"),
  "the year 0000": at("0000-02-29T00:00:00+23:59"),
  "the last second of 9999": at("9999-12-31T23:59:59.9Z"),
  "a delegation for all topics, among other grants": delegated({
    grants: { "signing/agora-record": [1, "*"], other: null },
  }),
  "a delegation with a nanosecond left": delegated({
    expires_at: "2026-01-01T00:00:00.000000001Z",
  }),
  "unknown members of a delegation are dropped": changed(delegated(), {
    "signature.key/delegation.note": "unsigned",
  }),
  "a certificate issued at authored/at, with a member of its own": byNym({
    "issued-at": NOW,
    x: 1,
  }),
  "a certificate with every scope": byNym(
    {
      "scope/topic-patterns": ["other", "topic:t/**"],
      "scope/record-kinds": ["sample"],
      "scope/content-schemas": ["sample.v1"],
      "scope/disclosure-scopes": ["public"],
      "scope/signal-grades": ["low"],
      "scope/federation-id": "f",
    },
    {
      content: { "disclosure/scope": "public", "signal/grade": "low" },
      [`${CONTEXT}.disclosure/scope`]: "public",
      [`${CONTEXT}.federation/id`]: "f",
    },
  ),
  "a certificate's age is counted in whole seconds": byNym(
    { [MAX_VALIDITY]: 3600, "scope/topic-patterns": ["t/a"] },
    { "authored/at": "2026-01-01T00:00:00.999Z" },
  ),
  "a scoped claim": claimed(),
  "a scoped claim that is narrower, and proves more, than was asked": claimed(
    {},
    {
      "linkability/scope": "one-shot",
      "claims/proven": [claim("nym/context-authorized", "present", null), claim()],
      nullifier: null,
      "revocation/evidence-ref": "list:1",
    },
  ),
};

const MALFORMED: Cases = {
  "no text": "",
  "text that is cut short": TEXT.slice(0, -1),
  "text after the record": `${TEXT}{}`,
  "two BOMs": `\ufeff\ufeff${TEXT}`,
  "a no-break space between tokens": spelt("\u00a01", 1),
  "two members of one name": spelt('{"a":1,"a":1}'),
  "two names that are equal once unescaped": spelt('{"a":1,"\\u0061":1}'),
  "two stamps of one name": `{"relay/id":"a","relay/id":"a",${TEXT.slice(1)}`,
  "a lone low surrogate": spelt('"\\ude00"'),
  "a lone surrogate in a name": spelt('{"\\ud83d":1}'),
  "a high surrogate before another escape": spelt('"\\ud83d\\u0041"'),
  "129 levels of nesting": nested(129),
  "an unescaped control character": spelt('"a\tb"', "a\tb"),
  ...each(
    ["[1,]", '{"a":1,}', "{a:1}", "'a'", "1/**/", '"\\x41"', '"\\u+041"', "True"].concat([
      "01",
      "+1",
      "1.",
      ".5",
      "1e",
      "-",
      "0x10",
      "NaN",
      "Infinity",
    ]),
    (text) => [`the value ${text}`, spelt(text, 1)],
  ),
};

const NUMBERS: Cases = {
  "a negative integer that a double changes": spelt("-9007199254740993"),
  "2^60, which a double keeps but prints with other digits": spelt("1152921504606846976"),
  "10^21 in digits, which is printed with an exponent": spelt("1000000000000000000000"),
  "a number too large for a double": spelt("1e309", null),
  "a bad number in a stamp": `{"relay/hops":9007199254740993,${TEXT.slice(1)}`,
};

const ENVELOPE: Cases = {
  "an array": `[${TEXT}]`,
  ...each(Object.keys(forge.draft()), (name) => [`no ${name}`, record({ [name]: undefined })]),
  ...each(["record/id", "signature", "signature.alg", "signature.value"], (path) => [
    `no ${path}`,
    tampered(path, undefined),
  ]),
  "another schema": record({ schema: "agora-record.v2" }),
  "content that is an array": record({ content: [] }),
  "an id of another algorithm": tampered("record/id", POINTER.replace("sha256", "sha512")),
  "an id with padding": tampered("record/id", `${POINTER}=`),
  "a kind of 65 characters": record({ "record/kind": "a".repeat(65) }),
  ...each(["", "Sample", "1a", "a_b", "a\n"], (kind) => [
    `the kind ${JSON.stringify(kind)}`,
    record({ "record/kind": kind }),
  ]),
  "a schema of 129 characters": record({ "content/schema": `${"a".repeat(126)}.v1` }),
  ...each(["sample", "sample.v", "a.b.v1", "sample.v\u0661"], (schema) => [
    `the schema ${schema}`,
    record({ "content/schema": schema }),
  ]),
  "an empty topic": topic(""),
  "a topic that is a number": topic(1),
  "a topic of 513 bytes": topic(`${"ż".repeat(256)}a`),
  "a topic with a tab": topic("a\tb"),
  "a topic with a C1 control": topic("a\u009bb"),
  "a topic with a line separator": topic("a\u2028b"),
  "a topic that begins with a space": topic(" a"),
  "a topic that ends with U+FEFF": topic("a\ufeff"),
  "an author without a prefix": author(did(forge.AUTHOR)),
  "an author whose key is not of Ed25519": author(
    `participant:did:key:${forge.multibase(forge.seed(1), 0xec)}`,
  ),
  "an author whose key is cut short": author(`participant:${did(forge.AUTHOR).slice(0, -1)}`),
  "an author whose key is not base58": author(`participant:${did(forge.AUTHOR).slice(0, -1)}0`),
  ...each(
    [
      "2026-01-01",
      "2026-01-01T00:00:00",
      "2026-01-01 00:00:00Z",
      "2026-01-01T00:00Z",
      "2026-01-01T00:00:00,5Z",
      "2026-01-01T00:00:00.Z",
      "2026-01-01T00:00:00+0100",
      "2026-01-01T00:00:00+24:00",
      "2026-01-01T00:00:00+00:60",
      "2026-01-01T00:00:00Z[UTC]",
      "2026-01-01T24:00:00Z",
      "2026-01-01T00:00:61Z",
      "2026-13-01T00:00:00Z",
      "2100-02-29T00:00:00Z",
    ],
    (time) => [`the time ${time}`, at(time)],
  ),
  "a subject that is given twice": about(subject("\u00e9"), subject("e\u0301")),
  "a subject without an id": about({ "resource/kind": "url" }),
  "a subject's kind in upper case": about(subject("a", "URL")),
  "a subject's id with a line break": about(subject("a\nb")),
  "a subject's id of 2,049 characters": about(subject("a".repeat(2049))),
  "a parent that is null": record({ "record/parent": null }),
  "a pointer of 15 characters": record({ "record/supersedes": "sha256:abcdefgh" }),
  "a pointer of 129 characters": record({ "record/policy": `sha256:${"a".repeat(122)}` }),
  "33 tags": tags(...numbered(33)),
  "an empty tag": tags(""),
  "a tag of 65 characters": tags("a".repeat(65)),
  "a tag that ends with a no-break space": tags("a\u00a0"),
  "a tag that is given twice": tags("a", "a"),
  "tags that are a string": record({ "record/tags": "a" }),
  ...each(["e", "engl", "en_GB", "en-", "en-abcdefghi", `en${"-a".repeat(17)}`], (tag) => [
    `the language ${tag}`,
    record({ "record/lang": tag }),
  ]),
  "another algorithm": tampered("signature.alg", "Ed25519"),
  "an empty signature": tampered("signature.value", ""),
  "a key/public that is a did": tampered("signature.key/public", did(forge.AUTHOR)),
  "a key/public that is null": tampered("signature.key/public", null),
};

const ID: Cases = {
  "content that was changed": tampered("content.v", 1),
  "a member that was added": tampered("relay/other", 1),
  "an id that is too short for a digest": tampered("record/id", POINTER.slice(0, -1)),
  "an id with stray trailing bits": tampered("record/id", withStrayBit(POINTER)),
};

const SIGNATURE_VALUE = record().signature.value;
const SIGNATURE: Cases = {
  "another key's signature": tampered(
    "signature.value",
    forge.signed(forge.draft(), STRANGER).signature.value,
  ),
  "a signature that leaves out the id": tampered(
    "signature.value",
    forge.signatureOf(forge.draft(), forge.AUTHOR),
  ),
  "a signature with padding": tampered("signature.value", `${SIGNATURE_VALUE}==`),
  "a signature with stray trailing bits": tampered(
    "signature.value",
    withStrayBit(SIGNATURE_VALUE),
  ),
  "a signature of 63 bytes": tampered("signature.value", SIGNATURE_VALUE.slice(0, 84)),
  ...each([...curve.TORSION.entries()], ([index, point]) => [
    `a key of small order, ${index + 1} of 8`,
    curve.byWeakKey(point.toBytes()),
  ]),
  "a key of order 4 whose y is not reduced": curve.byWeakKey(curve.unreduced(0n)),
  "the neutral key with a y that is not reduced": curve.byWeakKey(curve.unreduced(1n)),
  "a key that is not on the curve": curve.offTheCurve(),
  "an R of small order": curve.withNeutralR(),
  "an S that is not reduced": curve.withLargeS(),
  "an R of mixed order, which only the cofactored equation takes": curve.withMixedR(),
  "a key of mixed order, where only the cofactored equation holds": curve.byMixedKey(false),
};

const DELEGATION: Cases = {
  "a delegation that is null": tampered("signature.key/delegation", null),
  "a delegation's id without its prefix": delegated({ delegation_id: "sample" }),
  "a delegation without grants": delegated({ grants: undefined }),
  "a delegation whose keys are not dids": delegated({ proxy_key: forge.publicKey(forge.PROXY) }),
  "a delegation whose time is a date": delegated({ expires_at: "2027-01-01" }),
  "a delegation by another principal": delegated({ principal_key: did(STRANGER) }, STRANGER),
  "a delegation to another proxy": delegated({ proxy_key: did(STRANGER) }),
  "a delegation that the proxy signed": delegated({}, forge.PROXY),
  "a delegation whose signature covers an unknown member": delegated({ note: 1 }),
  "a grant of other topics": grants(["topic:t", "topic:t/*", "t/a"]),
  "a grant that is not a list": grants("*"),
  "a grant of something else": delegated({ grants: { "signing/other": ["*"] } }),
  "a delegation that expires at authored/at": delegated({
    expires_at: "2026-01-01T01:00:00+01:00",
  }),
  "decimals past the ninth do not count": delegated({
    expires_at: "2026-01-01T00:00:00.0000000009Z",
  }),
  "a leap second is the second before it": delegated(
    { expires_at: "2025-12-31T23:59:60Z" },
    forge.AUTHOR,
    forge.draft({ "authored/at": "2025-12-31T23:59:59Z" }),
  ),
  "all times on the last day of 9999 are one": delegated(
    { expires_at: "9999-12-31T23:00:00Z" },
    forge.AUTHOR,
    forge.draft({ "authored/at": "9999-12-31T01:00:00Z" }),
  ),
};

const NYM: Cases = {
  "a nym without a proof": byNym({}, { [PROOF]: undefined }),
  "a participant with a proof": byNym(
    {},
    { "author/participant-id": `participant:${did(forge.NYM)}` },
  ),
  "a participant with a proof that is null": record({ [PROOF]: null }),
  ...each(["schema", "schema/v", "proof/suite", "proof/mode", "proof/audience"], (name) => [
    `a proof with another ${name}`,
    byNym({}, { [`${PROOF}.${name}`]: name === "schema/v" ? true : "other" }),
  ]),
  ...each(["topic/key", "record/kind", "content/schema", "disclosure/scope"], (name) => [
    `a proof's context with another ${name}`,
    byNym({}, { [`${CONTEXT}.${name}`]: "other" }),
  ]),
  "a certificate of another nym": byNym({ "nym/id": `nym:${did(STRANGER)}` }),
  "a certificate that its issuer did not sign": byNym({}, {}, STRANGER),
  "a certificate of another algorithm": byNym(
    {},
    { [`${PROOF}.nym/certificate.signature.alg`]: "x" },
  ),
  "a certificate whose issuer is no council": byNym({ "issuer/id": did(forge.COUNCIL) }),
  "a certificate of epoch 0": byNym({ epoch: 0 }),
  "a certificate of an epoch past 2^53": byNym({ epoch: 2 ** 53 + 2 }),
  "a certificate without leniency-until": byNym({ "leniency-until": undefined }),
  "a certificate issued after authored/at": byNym({
    "issued-at": "2026-01-01T00:00:00.000000001Z",
  }),
  "a certificate that expires at authored/at": byNym({ "expires-at": NOW }),
  "a certificate past its most seconds": byNym({ [MAX_VALIDITY]: 3599 }),
  "a certificate with a text that is too long": byNym({ "abuse/rate-class": "a".repeat(129) }),
  "a certificate with an empty scope": byNym({ "scope/record-kinds": [] }),
  "a certificate for other topics": byNym({
    "scope/topic-patterns": ["t", "t/a/*", "topic:t/a", "*/a"],
  }),
  ...each(["record-kinds", "content-schemas", "disclosure-scopes", "signal-grades"], (scope) => [
    `a certificate for other ${scope}`,
    byNym({ [`scope/${scope}`]: ["other"] }),
  ]),
  "a certificate for another federation": byNym(
    { "scope/federation-id": "a" },
    { [`${CONTEXT}.federation/id`]: "b" },
  ),
};

const inBoth = (changes: forge.Changes) => claimed(changes, changes);
const reclaimed = (changes: forge.Changes) => forge.signed(changed(claimed(), changes), forge.NYM);
const FALSE_CLAIM = claim(undefined, "equals", false);
const CLAIM: Cases = {
  "a claim without its request": reclaimed({ [`${PROOF}.${REQUEST}`]: undefined }),
  "a claim without its presentation": reclaimed({ [`${PROOF}.${PRESENTATION}`]: undefined }),
  "a claim made for other content": reclaimed({ "content.v": 1 }),
  "a claim that the nym did not sign": claimed({}, {}, STRANGER),
  "a claim's request with an unknown member": claimed({ note: 1 }),
  "a claim's presentation with an unknown member": claimed({}, { note: 1 }),
  "a claim's request with a bad id": claimed({ "request/id": "scoped-claim-request:a b" }),
  "a claim for another audience": inBoth({ audience: "other" }),
  "a claim with a short nonce": inBoth({ nonce: "base64url:AAAAAAAAAAAAAAA" }),
  "a claim that is false": claimed(
    { "claims/requested.0": FALSE_CLAIM },
    { "claims/proven.0": FALSE_CLAIM },
  ),
  "a claim that was asked and not proven": claimed({
    "claims/requested.1": claim("nym/context-authorized"),
  }),
  "a claim that links more than was allowed": claimed(
    {},
    { "linkability/scope": "context-scoped" },
  ),
  "a claim from before its request": claimed({}, { "issued/at": "2025-12-31T23:59:59Z" }),
  "a claim that outlasts its request": claimed({}, { "expires/at": "2026-01-01T01:00:01Z" }),
  "a claim that ends as it begins": claimed({}, { "issued/at": "2026-01-01T01:00:00Z" }),
  "a claim that expires at authored/at": inBoth({
    "issued/at": "2025-12-31T23:00:00Z",
    "expires/at": NOW,
  }),
  "a claim with another nonce than its request": claimed(
    {},
    { nonce: "base64url:BBBBBBBBBBBBBBBB" },
  ),
  "a claim with another domain than its request": claimed({ "context/domain": "other" }),
  ...each(
    ["request/ref", "request/digest", "subject/id", "proof/suite", "nullifier"].concat(
      "proof/material.certificate/digest",
    ),
    (path) => [`a claim with another ${path}`, claimed({}, { [path]: "other" })],
  ),
};

/** By error code. */
export const REFUSED: Record<string, Cases> = {
  malformed_json: MALFORMED,
  number_not_interoperable: NUMBERS,
  invalid_envelope: ENVELOPE,
  record_id_mismatch: ID,
  author_signature_binding_failed: {
    "another signer, with no delegation": forge.signed(forge.draft(), STRANGER),
  },
  signature_invalid: SIGNATURE,
  delegation_invalid: DELEGATION,
  nym_proof_invalid: { ...NYM, ...CLAIM },
};

const KIB = 1024;

function ofCanonicalSize(bytes: number) {
  const room = bytes - forge.canonical(record({ "content.v": "" })).length;
  const [start, count] = ["a".repeat(room % 2), Math.floor(room / 2)];
  const whole = record({ "content.v": start + "ż".repeat(count) });
  const members = changed(whole, { "content.v": `${start}<pad>`, "relay/id": "not counted" });
  return { record: JSON.stringify(members), pad: ["<pad>", "ż", count], id: whole["record/id"] };
}

const ofTextSize = (bytes: number) => ({
  record: `${TEXT}<pad>`,
  pad: ["<pad>", " ", bytes - TEXT.length],
});
const accepted = (members: Members) => ({
  id: members["record/id"],
  record: JSON.stringify(members),
});
const withBytes = (hex: string) => ({
  error: "malformed_json",
  record_hex: Buffer.from(spelt('"@"', "\ufffd")).toString("hex").replace("224022", `22${hex}22`),
});

/** Cases that cannot be signed again, or written out as text. */
export const SPECIAL: Record<string, Members> = {
  "key/public may be left out": accepted(tampered("signature.key/public", undefined)),
  "a key of mixed order, where the cofactorless equation holds": accepted(curve.byMixedKey(true)),
  "a canonical form of 48 KiB": ofCanonicalSize(48 * KIB),
  "a canonical form of a byte more": {
    ...forge.without(ofCanonicalSize(48 * KIB + 1), "id"),
    error: "record_too_large",
  },
  "a text of 256 KiB": { ...ofTextSize(256 * KIB), id: POINTER },
  "a text of a byte more": { ...ofTextSize(256 * KIB + 1), error: "payload_too_large" },
  "a byte of Latin-1": withBytes("e9"),
  "an overlong UTF-8 sequence": withBytes("c0af"),
  "a surrogate in UTF-8": withBytes("eda0bd"),
};

/** Base64url that a lenient decoder reads as the same bytes. */
function withStrayBit(text: string): string {
  return text.slice(0, -1) + String.fromCharCode(text.charCodeAt(text.length - 1) + 1);
}
