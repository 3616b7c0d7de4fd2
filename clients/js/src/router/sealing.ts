// A text that only a message's recipients can read. docs/router-sealing.md defines every byte.

// WebCrypto cannot turn an Ed25519 key into an X25519 one.
import { ed25519, x25519 } from "@noble/curves/ed25519.js";
import { b64, concat, fromB64, fromUtf8, orNothing, sha256, subtle, utf8 } from "../bytes.js";
import type { Bytes } from "../bytes.js";
import { InvalidError } from "../errors.js";
import * as shape from "../json/shape.js";
import { jcs } from "../json/value.js";
import type { Card } from "./registry.js";
import { bytesOf, readCanonical } from "./wire.js";

/** The message that a body is bound to. */
export interface Binding {
  sender: string;
  messageId: string;
}

interface Jwe {
  ciphertext: string;
  iv: string;
  protected: string;
  recipients: { encrypted_key: string; header?: { epk: { x: string } } }[];
  tag: string;
}

export const MAX_BODY_BYTES = 262_144;
const BEGINNING = '{"ciphertext":"';
const SALT_BYTES = 32;
const TAG_BYTES = 16;
/** The Concat KDF's input after the secret: the algorithm, two empty parties, and 256 bits. */
const OTHER_INFO = "\0\0\0\x0eECDH-ES+A256KW\0\0\0\0\0\0\0\0\0\0\x01\0";

const WRAPPED = { encrypted_key: bytesOf(40) };
const EPK = shape.closed({ crv: shape.oneOf("X25519"), kty: shape.oneOf("OKP"), x: bytesOf(32) });
const jweFor = (recipients: number) =>
  shape.closed({
    ciphertext: shape.SOME_TEXT,
    iv: bytesOf(12),
    protected: shape.SOME_TEXT,
    recipients: shape.list(
      recipients,
      recipients,
      shape.closed(recipients === 1 ? WRAPPED : { ...WRAPPED, header: shape.closed({ epk: EPK }) }),
    ),
    tag: bytesOf(TAG_BYTES),
  });

export function isSealed(body: Uint8Array): boolean {
  return fromUtf8(body.subarray(0, BEGINNING.length)) === BEGINNING;
}

/** `recipients` come in the message's order. The same arguments give the same bytes. */
export async function seal(
  text: Uint8Array,
  binding: Binding,
  seed: Bytes,
  recipients: Pick<Card, "id" | "publicKey">[],
): Promise<Bytes> {
  const isLone = recipients.length === 1;
  const frame = isLone ? 605 : 417 + 171 * recipients.length;
  const largest = Math.floor(((MAX_BODY_BYTES - frame) * 3) / 4) - SALT_BYTES;
  if (text.length > largest) {
    const message = `a sealed text for this many recipients holds ${largest} bytes at most`;
    throw new InvalidError("payload_too_large", message);
  }
  const parties = recipients.map(({ id, publicKey }) => id + jcs(publicKey));
  const inputs = await sha256(binding.sender, binding.messageId, ...parties, "\n", text);
  const material = await subtle().importKey("raw", seed, "HKDF", false, ["deriveBits"]);
  const secret = async (number: number) => {
    const info = concat("agora-router.sealed-body.v1", inputs, [number]);
    const hkdf = { name: "HKDF", hash: "SHA-256", salt: new Uint8Array(), info };
    return new Uint8Array(await subtle().deriveBits(hkdf, material, 256));
  };

  const contentKey = await subtle().importKey("raw", await secret(1), "AES-GCM", true, ["encrypt"]);
  const entries = await Promise.all(
    recipients.map(async ({ id, publicKey }, at) => {
      const ephemeral = await secret(3 + at);
      const theirs = () => ed25519.utils.toMontgomery(fromB64(publicKey.x) as Bytes);
      const shared = orNothing(() => x25519.getSharedSecret(ephemeral, theirs()));
      if (!shared) throw new InvalidError("invalid_key", `nothing can be sealed for ${id}'s key`);
      const wrapped = await subtle().wrapKey("raw", contentKey, await wrapper(shared), "AES-KW");
      return { key: b64(new Uint8Array(wrapped)), x: b64(x25519.getPublicKey(ephemeral)) };
    }),
  );
  const [salted, iv] = [concat(await secret(0), text), (await secret(2)).slice(0, 12)];
  const header = await headerOf(salted, binding, isLone ? entries[0]?.x : undefined);
  const sealed = new Uint8Array(await subtle().encrypt(gcm(iv, header), contentKey, salted));
  return utf8(
    jcs({
      ciphertext: b64(sealed.subarray(0, -TAG_BYTES)),
      iv: b64(iv),
      protected: header,
      recipients: entries.map(({ key, x }) => ({
        encrypted_key: key,
        header: isLone ? undefined : { epk: { crv: "X25519", kty: "OKP", x } },
      })),
      tag: b64(sealed.subarray(-TAG_BYTES)),
    }),
  );
}

/** The text for the recipient at `position` among `count`, or nothing if it does not open. */
export async function open(
  body: Uint8Array,
  binding: Binding,
  seed: Bytes,
  { position, count }: { position: number; count: number },
): Promise<Bytes | undefined> {
  const parsed = readCanonical(fromUtf8(body)) ?? null;
  if (jweFor(count)(parsed)) return undefined;
  const jwe = parsed as unknown as Jwe;
  const { encrypted_key, header } = jwe.recipients[position] as Jwe["recipients"][0];
  const lone = header ? undefined : loneEphemeral(jwe.protected);
  const [ephemeral, ciphertext] = [fromB64(header?.epk.x ?? lone, 32), fromB64(jwe.ciphertext)];
  if (!ephemeral || !ciphertext || ciphertext.length < SALT_BYTES) return undefined;
  // This throws for a secret of all zeros.
  const own = ed25519.utils.toMontgomerySecret(seed);
  const shared = orNothing(() => x25519.getSharedSecret(own, ephemeral));
  if (!shared) return undefined;

  const [wrapped, iv, tag] = [encrypted_key, jwe.iv, jwe.tag].map((part) => fromB64(part)) as [
    Bytes,
    Bytes,
    Bytes,
  ];
  const salted = await subtle()
    .unwrapKey("raw", wrapped, await wrapper(shared), "AES-KW", "AES-GCM", false, ["decrypt"])
    .then((key) => subtle().decrypt(gcm(iv, jwe.protected), key, concat(ciphertext, tag)))
    .then(
      (buffer) => new Uint8Array(buffer),
      () => undefined,
    );
  // Without the header's commitment, GCM would let a sender show each recipient another text.
  const isCommitted = salted && jwe.protected === (await headerOf(salted, binding, lone));
  return isCommitted ? salted.slice(SALT_BYTES) : undefined;
}

/** The order of its members is fixed, and for one recipient it is not the canonical one. */
async function headerOf(salted: Bytes, binding: Binding, loneX?: string): Promise<string> {
  const members = {
    alg: "ECDH-ES+A256KW",
    enc: "A256GCM",
    "org.social-harness/commitment": b64(await sha256(salted)),
    "org.social-harness/message-id": binding.messageId,
    "org.social-harness/sender": binding.sender,
    epk: loneX && { x: loneX, crv: "X25519", kty: "OKP" },
  };
  return b64(utf8(JSON.stringify(members)));
}

function loneEphemeral(header: string): string | undefined {
  const bytes = fromB64(header);
  return /"x":"([\w-]{43})"/.exec((bytes && fromUtf8(bytes)) ?? "")?.[1];
}

async function wrapper(shared: Uint8Array): Promise<CryptoKey> {
  const key = await sha256([0, 0, 0, 1], shared, OTHER_INFO);
  return subtle().importKey("raw", key, "AES-KW", false, ["wrapKey", "unwrapKey"]);
}

function gcm(iv: Bytes, header: string): AesGcmParams {
  return { name: "AES-GCM", iv, additionalData: utf8(header) };
}
