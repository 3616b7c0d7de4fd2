// Asking the relay.

import { search } from "./links.js";

/** @import { Query } from "./links.js" */

/** Where the relay is, with whatever prefix a proxy gave it. */
export const RELAY = new URL("..", import.meta.url);

// One origin may have several relays, each under its prefix.
const TOKEN_KEY = `agora token ${RELAY.pathname}`;

/** Kept for this tab alone, and never in a URL or a cookie. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** An answer that is no success. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{ error?: string, message?: string, reason?: string }} body
   */
  constructor(status, body) {
    super(body.message ?? `the relay, or a proxy before it, answered ${status}`);
    this.status = status;
    this.reason = body.reason;
  }
}

/** @typedef {{ query?: Query, signal?: AbortSignal, method?: string, body?: object, bearer?: string }} Options */

/**
 * @param {string} path Under `/v1/agora/`.
 * @param {Options} options
 */
export async function request(path, { query = {}, signal, method, body, bearer }) {
  const secret = bearer ?? token.get();
  const response = await fetch(new URL(`v1/agora/${path}${search(query)}`, RELAY), {
    method,
    signal,
    cache: "no-store",
    headers: secret ? { authorization: `Bearer ${secret}` } : {},
    body: body && JSON.stringify(body),
  }).catch((cause) => {
    throw signal?.aborted ? cause : new Error("the relay does not answer", { cause });
  });
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response;
}

/**
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<any>} One of the types in `wire.d.ts`, which the caller names.
 */
export const get = async (path, options = {}) => (await request(path, options)).json();

/**
 * @param {string} path
 * @param {object} [body]
 */
export const post = (path, body) => request(path, { method: "POST", body });

/** @param {string} id */
export const recordPath = (id) => `records/${encodeURIComponent(id)}`;

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
