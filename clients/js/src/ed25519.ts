// Public keys, their names, and strict verification.

import { base58 } from "@scure/base";
import { concat, orNothing, subtle } from "./bytes.js";
import { InvalidError, quoted } from "./errors.js";

export const DID = "did:key:";
export const PARTICIPANT = "participant:did:key:";
export const NYM = "nym:did:key:";

const FIELD = 2n ** 255n - 19n;
const Y_OF_ORDER_8 = 0x7a03ac9277fdc74ec6cc392cfa53202a0f67100d760b3cba4fd84d3d706a17c7n;
const SMALL_ORDER_YS = [0n, 1n, FIELD - 1n, Y_OF_ORDER_8, FIELD - Y_OF_ORDER_8];

/** `z6Mk…`. */
export function keyName(key: Uint8Array): string {
  return `z${base58.encode(concat([0xed, 0x01], key))}`;
}

/** The key that `name` spells after `prefix`. */
export function keyIn(name: unknown, prefix = ""): Uint8Array | undefined {
  // The length comes first, since decoding base58 takes quadratic time.
  if (typeof name !== "string" || name.length !== prefix.length + 48) return undefined;
  if (!name.startsWith(`${prefix}z`)) return undefined;
  const bytes = orNothing(() => base58.decode(name.slice(-47)));
  return bytes?.length === 34 && bytes[0] === 0xed && bytes[1] === 1 ? bytes.slice(2) : undefined;
}

/** The `z6Mk…` at the end of an id that was checked. */
export function keyOf(id: string): string {
  return id.slice(-48);
}

/** The `z6Mk…` of a caller's argument, which may be that, a `did:key` or a participant's id. */
export function keyArgument(name: string): string {
  if (["", DID, PARTICIPANT].some((prefix) => keyIn(name, prefix))) return keyOf(name);
  throw new InvalidError("invalid_key", `${quoted(String(name))} is not a public key (z6Mk…)`);
}

/** Whether `signature` is `key`'s over `message`. */
export async function verifies(
  key: Uint8Array | undefined,
  message: Uint8Array | string,
  signature: Uint8Array | undefined,
): Promise<boolean> {
  if (key?.length !== 32 || signature?.length !== 64) return false;
  // These pass for many messages, and not every WebCrypto refuses them.
  if (isOfSmallOrder(key) || isOfSmallOrder(signature.subarray(0, 32))) return false;
  try {
    const imported = await subtle().importKey("raw", concat(key), "Ed25519", false, ["verify"]);
    return await subtle().verify("Ed25519", imported, concat(signature), concat(message));
  } catch (error) {
    if (error instanceof DOMException && error.name === "DataError") return false;
    throw error;
  }
}

function isOfSmallOrder(point: Uint8Array): boolean {
  const number = point.reduceRight((high, byte) => (high << 8n) | BigInt(byte), 0n);
  return SMALL_ORDER_YS.includes(BigInt.asUintN(255, number) % FIELD);
}
