import { b64, concat, fromB64, subtle, type Bytes } from "./bytes.js";
import { DID, PARTICIPANT, keyName, keyOf } from "./ed25519.js";
import { InvalidError } from "./errors.js";
import { jcs, toJson, without, type JsonObject } from "./json/value.js";
import { pkcs8, readPem, writePem } from "./pem.js";
import {
  checkDelegationForm,
  unsignedDelegation,
  type DelegationTerms,
} from "./record/delegation.js";
import { SCHEMA, STAMPS, membersOf } from "./record/envelope.js";
import { byNym } from "./record/nym.js";
import type { AgoraRecord, Delegation, Draft, NymCertificate } from "./record/types.js";
import { idOf, signingText, verifyMembers } from "./record/verify.js";

/** A `CryptoKeyPair`, which Node's own types do not have under that name. */
type KeyPair = Record<"privateKey" | "publicKey", Parameters<typeof crypto.subtle.sign>[1]>;

/** For whom a key signs, if not for itself. */
export interface SignOptions {
  /** Sign as its proxy, for its principal. */
  delegation?: Delegation;
  /** Sign as the pseudonym that it certifies. */
  certificate?: NymCertificate;
}

/** An Ed25519 key pair, held by WebCrypto. */
export class Key {
  /** IndexedDB can store this, even if it is not extractable. */
  readonly cryptoKeyPair: KeyPair;
  /** `z6Mk…`. */
  readonly publicKey: string;
  /** `did:key:z6Mk…`. */
  readonly did: string;
  /** `participant:did:key:z6Mk…`: the author of what this key signs for itself. */
  readonly author: string;

  private constructor(pair: KeyPair, publicKey: string) {
    this.cryptoKeyPair = pair;
    this.publicKey = publicKey;
    this.did = DID + publicKey;
    this.author = PARTICIPANT + publicKey;
  }

  /** A new key. No script can read one that is not `extractable`, so it has no PEM. */
  static async generate({ extractable = true } = {}): Promise<Key> {
    const pair = await subtle().generateKey("Ed25519", extractable, ["sign", "verify"]);
    return Key.fromCryptoKeyPair(pair as KeyPair);
  }

  /** Reads PKCS#8 PEM, as `agora key new` and OpenSSL write it. */
  static async fromPem(pem: string | Uint8Array): Promise<Key> {
    return Key.fromSeed(readPem(typeof pem === "string" ? pem : new TextDecoder().decode(pem)));
  }

  /** The key that 32 secret bytes determine. */
  static async fromSeed(seed: Uint8Array): Promise<Key> {
    if (seed.length !== 32) throw new InvalidError("invalid_key", "a seed has 32 bytes");
    const privateKey = await subtle().importKey("pkcs8", pkcs8(seed), "Ed25519", true, ["sign"]);
    const point = fromB64((await subtle().exportKey("jwk", privateKey)).x) as Bytes;
    const publicKey = await subtle().importKey("raw", point, "Ed25519", true, ["verify"]);
    return Key.fromCryptoKeyPair({ privateKey, publicKey });
  }

  static async fromCryptoKeyPair(pair: KeyPair): Promise<Key> {
    if (pair.privateKey.algorithm.name !== "Ed25519") {
      throw new InvalidError("invalid_key", "the key pair is not of Ed25519");
    }
    return new Key(pair, keyName(new Uint8Array(await subtle().exportKey("raw", pair.publicKey))));
  }

  /** The private key, unencrypted. */
  async toPem(): Promise<string> {
    return writePem(await seedOf(this));
  }

  /**
   * Finishes, signs and verifies a draft, or its JSON text. It fills in `schema`, the author and
   * `authored/at` where they are missing, and replaces any id, signature and stamps.
   */
  async sign(draft: Draft | string, options: SignOptions = {}): Promise<AgoraRecord> {
    const { delegation, certificate } = options;
    checkDelegationForm(delegation);
    const given = without(membersOf(draft), ...STAMPS, "signature");
    const members: JsonObject = {
      schema: SCHEMA,
      "author/participant-id": PARTICIPANT + keyOf(delegation?.principal_key ?? this.did),
      "authored/at": new Date().toISOString(),
      ...given,
      ...(certificate && (toJson(byNym(given, certificate)) as JsonObject)),
    };
    members["record/id"] = await idOf(members);
    members.signature = toJson({
      alg: "ed25519",
      value: b64(await this.signBytes(signingText(members))),
      "key/public": this.publicKey,
      "key/delegation": delegation,
    });
    return verifyMembers(members);
  }

  /** Lets `proxy`, a public key in any of its three spellings, sign for this key. */
  async delegate(proxy: string, terms: DelegationTerms): Promise<Delegation> {
    const members = unsignedDelegation(this.publicKey, proxy, terms);
    members.principal_signature = b64(await this.signBytes(jcs(members)));
    checkDelegationForm(members);
    return members as unknown as Delegation;
  }

  /** Signs `message` as it is, with no prefix. */
  async signBytes(message: Uint8Array | string): Promise<Uint8Array> {
    const { privateKey } = this.cryptoKeyPair;
    return new Uint8Array(await subtle().sign("Ed25519", privateKey, concat(message)));
  }
}

export async function seedOf({ cryptoKeyPair: { privateKey } }: Key): Promise<Bytes> {
  if (!privateKey.extractable) throw new InvalidError("invalid_key", "the key is not extractable");
  return fromB64((await subtle().exportKey("jwk", privateKey)).d) as Bytes;
}
