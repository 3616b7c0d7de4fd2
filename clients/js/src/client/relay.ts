// One relay's address and token, and the options of one call to it.

import { InvalidError, garbled } from "../errors.js";
import { fetchText, retrying, type Abortable, type Request } from "../http.js";
import type { Shape } from "../json/shape.js";
import type { Json } from "../json/value.js";

export interface CallOptions extends Abortable {
  /** `false` takes records and pages on trust, and so needs no WebCrypto. */
  verify?: boolean;
}

/** Each parameter's values. */
export type Params = Record<string, readonly string[]>;

export interface Route extends Omit<Request, "url"> {
  /** Under `/v1/agora/`, and percent-encoded. */
  path: string;
  params?: Params;
}

export class Relay {
  readonly #base: URL;
  readonly #headers: Record<string, string>;

  constructor(base: URL, token: string | undefined) {
    // A token is often a file's content, with the end of its line.
    const bare = token?.trim();
    if (bare !== undefined && !/^[ -~]+$/.test(bare)) {
      const message = "the token is empty, or has characters that no header can";
      throw new InvalidError("invalid_argument", message);
    }
    this.#base = base;
    this.#headers = bare ? { authorization: `Bearer ${bare}` } : {};
  }

  request({ path, params = {}, headers, ...rest }: Route): Request {
    const url = new URL(`v1/agora/${path.replace(/^\//, "")}`, this.#base);
    for (const [name, values] of Object.entries(params)) {
      for (const value of values) url.searchParams.append(name, value);
    }
    return { url, headers: { ...this.#headers, ...headers }, ...rest };
  }

  /** The answer's text. A function makes the route anew for each attempt. */
  text(route: Route | (() => Promise<Route>), options: CallOptions): Promise<string> {
    const next = async () => this.request(typeof route === "function" ? await route() : route);
    return retrying(async () => fetchText(await next(), options), options);
  }
}

/** An answer as the type that `shape` describes. */
export function shaped<T>(answer: unknown, shape: Shape): T {
  const problem = shape(answer as Json);
  if (problem) throw garbled(`answer${problem}`);
  return answer as T;
}
