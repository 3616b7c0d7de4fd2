// The Router's spellings: of ids, of keys, and of signed JSON. None of it is put into NFC.

import { b64, fromB64, fromUtf8, orNothing, sha256, utf8, type Bytes } from "../bytes.js";
import { keyIn, verifies } from "../ed25519.js";
import { InvalidError } from "../errors.js";
import * as shape from "../json/shape.js";
import { jcs, type Json } from "../json/value.js";
import type { Key } from "../key.js";

export const VERSION = "2026.1026.5";

export interface Jwk {
  crv: "Ed25519";
  kty: "OKP";
  x: string;
}

/** A General JWS with one signature. */
export interface Jws {
  payload: string;
  signatures: [{ protected: string; signature: string }];
}

export const bytesOf = (length: number, prefix = "") =>
  shape.rule(
    `${length} bytes in base64url${prefix && `, after ${prefix}`}`,
    (value) =>
      typeof value === "string" &&
      value.startsWith(prefix) &&
      fromB64(value.slice(prefix.length), length),
  );

export const AGENT_ID = bytesOf(16, "agt_");
export const MESSAGE_ID = bytesOf(16, "msg_");
export const INSTANCE_ID = bytesOf(16, "rti_");
export const PRINCIPAL_ID = bytesOf(16, "prn_");
export const NAME = shape.text(3, 32, /^[a-z\d]+(-[a-z\d]+)*$/, "a-z, digits and single hyphens");
export const JWK = shape.closed({
  crv: shape.oneOf("Ed25519"),
  kty: shape.oneOf("OKP"),
  x: bytesOf(32),
});
const JWS = shape.closed({
  payload: shape.SOME_TEXT,
  signatures: shape.list(
    1,
    1,
    shape.closed({ protected: shape.SOME_TEXT, signature: shape.SIGNATURE }),
  ),
});

export function jwkOf(key: Key): Jwk {
  return { crv: "Ed25519", kty: "OKP", x: b64(keyIn(key.publicKey) as Bytes) };
}

export async function keyId(key: Jwk): Promise<string> {
  return `urn:ietf:params:oauth:jwk-thumbprint:sha-256:${b64(await sha256(jcs(key)))}`;
}

/** Ids go by their bytes, which is not the order of their text. */
export function compareIds(one: string, other: string): number {
  const [left, right] = [one, other].map((id) => fromB64(id.slice(4))) as [Bytes, Bytes];
  return left.reduce((order, byte, at) => order || byte - (right[at] as number), 0);
}

/** The value of `text`, if that is its canonical form. */
export function readCanonical(text: string | undefined): Json | undefined {
  return orNothing(() => {
    const value = JSON.parse(text as string) as Json;
    return jcs(value) === text ? value : undefined;
  });
}

export async function signJws(type: string, members: object, key: Key): Promise<Jws> {
  const [header, payload] = [await headerOf(type, jwkOf(key)), b64(utf8(jcs(members)))];
  const signature = b64(await key.signBytes(`${header}.${payload}`));
  return { payload, signatures: [{ protected: header, signature }] };
}

/** What a JWS says, which is not to be believed until {@link isSignedBy} holds. */
export function payloadOf<T>(jws: unknown, form: shape.Shape, code: string, name: string): T {
  shape.check(jws, JWS, code, name);
  const bytes = fromB64((jws as Jws).payload);
  const payload = readCanonical(bytes && fromUtf8(bytes));
  if (payload === undefined) throw new InvalidError(code, `${name}.payload is not canonical JSON`);
  shape.check(payload, form, code, `${name}.payload`);
  return payload as T;
}

export async function isSignedBy(jws: Jws, type: string, key: Jwk): Promise<boolean> {
  const [{ protected: header, signature }] = jws.signatures;
  return (
    header === (await headerOf(type, key)) &&
    verifies(fromB64(key.x), `${header}.${jws.payload}`, fromB64(signature))
  );
}

export async function digestOf(prefix: string, jws: Jws): Promise<string> {
  return prefix + b64(await sha256(jcs(jws)));
}

async function headerOf(typ: string, key: Jwk): Promise<string> {
  return b64(utf8(jcs({ alg: "Ed25519", kid: await keyId(key), typ })));
}
