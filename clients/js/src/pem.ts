// Ed25519 private keys in PKCS#8. The seed is cut out here, since not every WebCrypto reads the
// second version, which adds the public key.

import { base64, hex } from "@scure/base";
import { concat, orNothing, type Bytes } from "./bytes.js";
import { InvalidError } from "./errors.js";

const BEGIN = "-----BEGIN PRIVATE KEY-----";
const END = "-----END PRIVATE KEY-----";
/** The algorithm's identifier, and the two headers of the seed. */
const BEFORE_SEED = "300506032b657004220420";

export function pkcs8(seed: Uint8Array): Bytes {
  return concat(hex.decode(`302e020100${BEFORE_SEED}`), seed);
}

export function writePem(seed: Uint8Array): string {
  return `${BEGIN}\n${base64.encode(pkcs8(seed))}\n${END}\n`;
}

/** The seed. Blank lines, indentation and text around the key do not matter. */
export function readPem(text: string): Uint8Array {
  const [, section, another] = text.split(BEGIN);
  if (section === undefined) refuse(whatItIs(text));
  if (another !== undefined) refuse("it holds more than one key");
  if (!section.includes(END)) refuse("it is cut short");
  const body = section.slice(0, section.indexOf(END)).replace(/\s/g, "");
  const der = orNothing(() => hex.encode(base64.decode(body))) ?? refuse("it is not base64");
  const seed = new RegExp(`^30(?:81)?..02010[01]${BEFORE_SEED}(.{64})`).exec(der)?.[1];
  return hex.decode(seed ?? refuse("it is damaged, or a key of another algorithm"));
}

function whatItIs(text: string): string {
  if (text.includes("B\0E\0G\0I\0N")) return "it is in UTF-16; save it as UTF-8";
  if (text.includes("BEGIN OPENSSH")) return "it is in ssh-keygen's own form";
  if (text.includes("ENCRYPTED")) return "it is encrypted; `openssl pkey` decrypts it";
  if (/PUBLIC KEY|^ssh-/.test(text)) return "it is a public key";
  return "it has no line BEGIN PRIVATE KEY";
}

function refuse(cause: string): never {
  const message = `not an unencrypted Ed25519 private key in PKCS#8 PEM form: ${cause}`;
  throw new InvalidError("invalid_key", message);
}
