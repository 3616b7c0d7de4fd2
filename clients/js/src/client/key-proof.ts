import { b64, digest, randomB64 } from "../bytes.js";
import { jcs } from "../json/value.js";
import type { Key } from "../key.js";

/** The header that shows, for one `GET` of one relay, that the caller holds `author`'s key. */
export async function keyProof(key: Key, author: string, relay: string) {
  const [now, nonce] = [Date.now(), randomB64(16)];
  const signature = await key.signBytes(
    jcs({
      schema: "agora-key-proof.v1",
      relay,
      method: "GET",
      resource: `author:${author}`,
      body: await digest(""),
      "issued-at-ms": now,
      nonce,
    }),
  );
  return { "agora-key-proof": `${key.publicKey}.${now}.${nonce}.${b64(signature)}` };
}
