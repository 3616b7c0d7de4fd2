// Who the reader is to the relay, and the relay's status, polled for the whole console.

import { Client, RefusedError } from "agora-relay";
import { CAN_SIGN } from "../records/identity.js";

/** @import { RequestOptions } from "agora-relay" */

/** Where the relay is, with whatever prefix a proxy gave it. */
export const RELAY = new URL("..", import.meta.url);

/** Kept for this tab alone, and never in a URL or a cookie. One origin may have several relays. */
const TOKEN = `agora token ${RELAY.pathname}`;
const OPERATOR_POLL_MS = 2000;
const VISITOR_POLL_MS = 10_000;
const POLL_TIMEOUT_MS = 10_000;
const HISTORY_MS = 10 * 60_000;

/** @param {unknown} error */
const isUnauthorized = (error) => error instanceof RefusedError && error.status === 401;

/**
 * @param {string} [token]
 * @returns {Promise<Status>}
 */
const statusFor = (token) =>
  new Client(RELAY, { token, attempts: 1, timeoutMs: POLL_TIMEOUT_MS }).request("status");

/** It dispatches `change` after each poll, sign-in and sign-out. */
class Session extends EventTarget {
  /** @type {Status | undefined} */
  status;
  /** @type {Status[]} The operator's, oldest first, and all from one run of the relay. */
  history = [];
  /** @type {"answering" | "locked" | "silent"} A locked relay wants a token for everything. */
  contact = "answering";
  /** The relay has stopped taking the token, and the reader has yet to answer to that. */
  isLapsed = false;
  #asked = 0;

  get rights() {
    return this.status?.caller.rights ?? "anonymous";
  }

  get isOperator() {
    return this.rights === "operator";
  }

  get token() {
    return sessionStorage.getItem(TOKEN) ?? undefined;
  }

  async refresh() {
    const [turn, { token }] = [++this.#asked, this];
    /** @type {Status | Error} */
    const answer = await statusFor(token).catch((error) => error);
    // An answer from before a sign-in or a sign-out must not undo it.
    if (turn !== this.#asked) return;
    if (!(answer instanceof Error)) this.#note(answer);
    else if (!isUnauthorized(answer)) this.contact = "silent";
    else [this.contact, this.status] = ["locked", undefined];
    if (token && this.contact !== "silent" && this.rights === "anonymous") {
      sessionStorage.removeItem(TOKEN);
      this.isLapsed = true;
    }
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Status} status */
  #note(status) {
    const from = Date.parse(status.time) - Math.min(HISTORY_MS, status.uptime_secs * 1000 + 1000);
    const restarted = status.uptime_secs < (this.status?.uptime_secs ?? 0);
    const kept = restarted ? [] : this.history.filter(({ time }) => Date.parse(time) >= from);
    this.status = status;
    this.history = this.isOperator ? [...kept, status] : [];
    this.contact = "answering";
  }

  async keepPolling() {
    for (let waited = 0; ;) {
      await new Promise((resolve) => setTimeout(resolve, OPERATOR_POLL_MS));
      waited += OPERATOR_POLL_MS;
      const isDue = this.contact === "silent" || (waited >= VISITOR_POLL_MS && !document.hidden);
      if (!this.isOperator && !isDue) continue;
      waited = 0;
      await this.refresh();
    }
  }

  /**
   * False if the relay does not know `token`, which is then not kept.
   * @param {string} token
   */
  async signIn(token) {
    const status = await statusFor(token).catch((error) => {
      if (!isUnauthorized(error)) throw error;
    });
    if (!status || status.caller.rights === "anonymous") return false;
    sessionStorage.setItem(TOKEN, token);
    this.#asked++;
    this.isLapsed = false;
    this.#note(status);
    this.dispatchEvent(new Event("change"));
    return true;
  }

  /** It waits for nothing from the relay. */
  signOut() {
    sessionStorage.removeItem(TOKEN);
    this.status = undefined;
    this.history = [];
    this.isLapsed = false;
    this.dispatchEvent(new Event("change"));
    void this.refresh();
  }
}

export const session = new Session();

/** It sends the session's token. A failure is shown at once, and not tried again in silence. */
export const client = new Client(RELAY, {
  attempts: 1,
  verify: CAN_SIGN,
  async fetch(url, init) {
    const [{ token }, headers] = [session, new Headers(init?.headers)];
    if (token) headers.set("authorization", `Bearer ${token}`);
    const response = await fetch(url, { ...init, headers });
    if (token && response.status === 401) await session.refresh();
    return response;
  },
});

/**
 * @param {string} path Under `/v1/agora/`.
 * @param {RequestOptions["query"]} [query]
 * @returns {Promise<any>} One of the types in `wire.d.ts`, which the caller names.
 */
export const get = (path, query) => client.request(path, { query });

/**
 * @param {string} path
 * @param {{ query?: RequestOptions["query"], body?: object }} [request]
 * @returns {Promise<any>}
 */
export const post = (path, { query, body } = {}) =>
  client.request(path, { method: "POST", query, body: body && JSON.stringify(body) });
