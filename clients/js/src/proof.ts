// Proof that a record is in its topic's log: C2SP's tlog-proof, tlog-checkpoint, signed-note and
// tlog-cosignature, over an RFC 6962 tree.

import { base64, hex } from "@scure/base";
import { fromB64, orNothing, sha256, type Bytes } from "./bytes.js";
import { keyArgument, keyIn, verifies } from "./ed25519.js";
import { InvalidError, quoted } from "./errors.js";
import type { AgoraRecord } from "./record/types.js";
import { verify } from "./record/verify.js";

/** A record's place in a log, under a checkpoint that the relay signed. */
export interface Inclusion {
  /** The log's name. */
  origin: string;
  index: number;
  /** The log's size at the checkpoint. */
  size: number;
  /** The text that was checked. Keep it to show to others. */
  proof: string;
}

const MAX_PROOF_LENGTH = 64 * 1024;
const LOG_KEY = 1;
const COSIGNER_KEY = 4;
const NUMBER = "(0|[1-9]\\d{0,14})";
const HASH = "[A-Za-z\\d+/]{42}[AEIMQUYcgkosw048]=";
const PROOF = new RegExp(
  `^c2sp\\.org/tlog-proof@v1\n(?:extra \\S*\n)?index ${NUMBER}\n((?:${HASH}\n)*)\n` +
    `((\\S+)\n${NUMBER}\n(${HASH})\n(?:.+\n)*)\n((?:— \\S+ \\S+\n)+)$`,
);

/**
 * Checks, offline, that `record` verifies and that the relay with `relayKey` logged it in its
 * topic. Each of `witnesses`, given by its vkey, must have cosigned the checkpoint.
 */
export async function verifyProof(
  proof: string,
  record: AgoraRecord | string,
  relayKey: string,
  witnesses: readonly string[] = [],
): Promise<Inclusion> {
  const { "record/id": id, "topic/key": topic } = await verify(record);
  const relay = keyArgument(relayKey);
  // An editor may have changed the ends of the lines, and of the file.
  const clean = proof.length <= MAX_PROOF_LENGTH ? `${proof.trim().replaceAll("\r", "")}\n` : "";
  const [, index, path = "", note = "", origin = "", size, root, lines = ""] =
    PROOF.exec(clean) ?? refuse("is not in the form c2sp.org/tlog-proof@v1");

  const log = `agora/${relay}/${hex.encode(await sha256(topic))}/`;
  if (!origin.startsWith(log) || !/^[\da-f]{32}$/.test(origin.slice(log.length))) {
    refuse("is from the log of another relay or topic");
  }
  const key = keyIn(relay) as Bytes;
  if (!(await verifies(key, note, await signatureIn(lines, origin, LOG_KEY, key)))) {
    refuse("has a checkpoint that the relay did not sign");
  }
  for (const vkey of witnesses) {
    if (!(await isCosigned(note, lines, vkey))) refuse(`is not cosigned by ${quoted(vkey)}`);
  }
  const leaf = await sha256([0], fromB64(id.slice("sha256:".length)) as Bytes);
  const siblings = path.split("\n").slice(0, -1).map(base64.decode);
  const found = await rootOf(leaf, Number(index), Number(size), siblings);
  if (!found || base64.encode(found) !== root) refuse(`does not show ${id} in the log`);
  return { origin, index: Number(index), size: Number(size), proof };
}

/** The root of a tree of `size` leaves, if `path` is as long as the way up from `index`. */
async function rootOf(
  leaf: Bytes,
  index: number,
  size: number,
  path: Uint8Array[],
): Promise<Bytes | undefined> {
  if (size <= 1) return index < size && path.length === 0 ? leaf : undefined;
  let left = 1;
  while (left * 2 < size) left *= 2;
  const [sibling, lower] = [path.at(-1), path.slice(0, -1)];
  if (!sibling) return undefined;
  if (index < left) {
    const below = await rootOf(leaf, index, left, lower);
    return below && sha256([1], below, sibling);
  }
  const below = await rootOf(leaf, index - left, size - left, lower);
  return below && sha256([1], sibling, below);
}

/** What follows the key's id in that key's line of a note. */
async function signatureIn(lines: string, name: string, type: number, key: Uint8Array) {
  const id = (await sha256(`${name}\n`, [type], key)).subarray(0, 4);
  for (const line of lines.split("\n")) {
    const [, signer, value = ""] = line.split(" ");
    const bytes = signer === name ? orNothing(() => base64.decode(value)) : undefined;
    if (bytes && id.every((byte, at) => byte === bytes[at])) return bytes.subarray(4);
  }
  return undefined;
}

async function isCosigned(note: string, lines: string, vkey: string): Promise<boolean> {
  const [, name = "", encoded = ""] = /^([^+]+)\+[\da-f]{8}\+(.+)$/.exec(vkey) ?? [];
  const typed = orNothing(() => base64.decode(encoded));
  if (typed?.length !== 33 || typed[0] !== COSIGNER_KEY) {
    throw new InvalidError("invalid_key", `${quoted(vkey)} is not a witness's vkey`);
  }
  const key = typed.subarray(1);
  const stamped = await signatureIn(lines, name, COSIGNER_KEY, key);
  if (stamped?.length !== 72) return false;
  const time = BigInt(`0x${hex.encode(stamped.subarray(0, 8))}`);
  return verifies(key, `cosignature/v1\ntime ${time}\n${note}`, stamped.subarray(8));
}

function refuse(problem: string): never {
  throw new InvalidError("proof_invalid", `the proof ${problem}`);
}
