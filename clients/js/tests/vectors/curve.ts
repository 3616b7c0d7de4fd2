// Signatures at the edges of Ed25519, on which libraries differ.

import { createHash } from "node:crypto";
import { ED25519_TORSION_SUBGROUP, ed25519 } from "@noble/curves/ed25519.js";
import { bytesToNumberLE, numberToBytesLE } from "@noble/curves/utils.js";
import { canonical, changed, draft, multibase, signed, without, type Members } from "./forge.js";

const { Point } = ed25519;
type Point = typeof Point.BASE;

const ORDER = Point.Fn.ORDER;
const [SECRET, NONCE] = [7n, 11n];
const [KEY, R] = [Point.BASE.multiply(SECRET), Point.BASE.multiply(NONCE)];
export const TORSION = ED25519_TORSION_SUBGROUP.map((hex) => Point.fromHex(hex));
const OF_ORDER_8 = TORSION.find((point) => !point.multiplyUnsafe(4n).is0())!;

/** A record by `key` with `r` and the `s` of its challenge. It tries until `s` gives one. */
function forged(key: Uint8Array, r: Point, s: (challenge: bigint) => bigint | false): Members {
  const name = multibase(key);
  for (let attempt = 0; ; attempt++) {
    const author = `participant:did:key:${name}`;
    const record = signed(draft({ "author/participant-id": author, content: { attempt } }));
    const hash = createHash("sha512").update(r.toBytes()).update(key);
    hash.update(canonical(without(record, "signature")));
    const scalar = s(bytesToNumberLE(hash.digest()) % ORDER);
    if (scalar === false) continue;
    const value = Buffer.concat([r.toBytes(), numberToBytesLE(scalar, 32)]).toString("base64url");
    return changed(record, { "signature.value": value, "signature.key/public": name });
  }
}

const honest = (challenge: bigint) => (NONCE + challenge * SECRET) % ORDER;

/** The plain equation holds, since the challenge wipes out the key. */
export const byWeakKey = (key: Uint8Array) => forged(key, R, (k) => k % 8n === 0n && NONCE);

export const withNeutralR = () => forged(KEY.toBytes(), Point.ZERO, (k) => (k * SECRET) % ORDER);

export const withLargeS = () => forged(KEY.toBytes(), R, (k) => honest(k) + ORDER);

/** Only the equation with the cofactor holds. */
export const withMixedR = () => forged(KEY.toBytes(), R.add(OF_ORDER_8), honest);

export const byMixedKey = (holdsWithoutCofactor: boolean) =>
  forged(
    KEY.add(OF_ORDER_8).toBytes(),
    R,
    (k) => (k % 8n === 0n) === holdsWithoutCofactor && honest(k),
  );

export const offTheCurve = () => forged(numberToBytesLE(2n, 32), R, honest);

/** A `y` of `remainder`, spelt as that plus the field's prime. */
export const unreduced = (remainder: bigint) => numberToBytesLE(Point.Fp.ORDER + remainder, 32);
