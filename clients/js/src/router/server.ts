// One POST to a Router or a Registry, signed as RFC 9421 describes.

import { base64 } from "@scure/base";
import { randomB64, sha256 } from "../bytes.js";
import { InvalidError, RefusedError, garbled } from "../errors.js";
import { baseUrl, fetchText, type Abortable } from "../http.js";
import { closed, oneOf, type Shape } from "../json/shape.js";
import { isObject, jcs } from "../json/value.js";
import type { Key } from "../key.js";
import { VERSION, jwkOf, keyId, readCanonical } from "./wire.js";

/** A server remembers each request for this long, so a longer time lowers its highest rate. */
const SIGNATURE_SECONDS = 15;

export interface Post {
  path: string;
  body: object;
  /** The members of each `kind` of result that may come. */
  results: Record<string, Record<string, Shape>>;
  key?: Key;
  admissionToken?: string;
}

export class Server {
  readonly #origin: URL;
  readonly #name: "Router" | "Registry";

  constructor(name: "Router" | "Registry", origin: string | URL) {
    this.#name = name;
    this.#origin = baseUrl(origin);
    if (this.#origin.pathname !== "/") {
      throw new InvalidError("invalid_argument", `the ${name}'s URL cannot have a path`);
    }
  }

  /** Sends `post` once. */
  async post<T extends { kind: string }>(post: Post, options: Abortable): Promise<T> {
    const [url, body] = [new URL(post.path, this.#origin), jcs(post.body)];
    const plain = { "content-type": "application/json", "sharness-version": VERSION };
    const headers = post.key ? await signed(url, plain, body, post.key, post) : plain;
    const text = await fetchText({ url, method: "POST", headers, body }, options).catch(
      (error: unknown) => Promise.reject(this.#explained(error)),
    );
    const result = readCanonical(text);
    const found = Object.entries(post.results).find(
      ([kind]) => isObject(result) && result.kind === kind,
    );
    if (!result || !found) throw garbled(`it is no result of a ${this.#name}`);
    const problem = closed({ kind: oneOf(found[0]), ...found[1] })(result);
    if (problem) throw garbled(`result${problem}`);
    return result as T;
  }

  /** These servers refuse with a bare code. */
  #explained(error: unknown): unknown {
    if (!(error instanceof RefusedError)) return error;
    const suspect =
      this.#name === "Router" ? "that it uses the same Registry" : "the admission token";
    const hint = {
      401: `; check ${suspect}, and this machine's clock`,
      404: `; is that a ${this.#name}?`,
      412: `; this client speaks version ${VERSION}`,
    }[error.status];
    const message = `the ${this.#name} at ${this.#origin.origin} refused with ${error.code}`;
    return new RefusedError(error.status, error.code, message + (hint ?? ""), error);
  }
}

async function signed(
  url: URL,
  plain: Record<string, string>,
  body: string,
  key: Key,
  { admissionToken }: Post,
): Promise<Record<string, string>> {
  const headers = {
    "content-digest": `sha-256=:${base64.encode(await sha256(body))}:`,
    ...plain,
    ...(admissionToken && { authorization: `Sharness-Admission ${admissionToken}` }),
  };
  const derived = { "@method": "POST", "@authority": url.host, "@path": url.pathname };
  const covered = Object.entries({ ...derived, "@query": "?", ...headers });
  const now = Math.floor(Date.now() / 1000);
  const parameters = [
    `(${covered.map(([name]) => `"${name}"`).join(" ")})`,
    `created=${now}`,
    `expires=${now + SIGNATURE_SECONDS}`,
    `keyid="${await keyId(jwkOf(key))}"`,
    `nonce="${randomB64(16)}"`,
    `alg="ed25519"`,
    `tag="sharness-${admissionToken ? "registration" : "request"}-v1"`,
  ].join(";");
  const lines = [...covered, ["@signature-params", parameters]];
  const signature = await key.signBytes(
    lines.map(([name, value]) => `"${name}": ${value}`).join("\n"),
  );
  return {
    ...headers,
    "signature-input": `sharness=${parameters}`,
    signature: `sharness=:${base64.encode(signature)}:`,
  };
}
