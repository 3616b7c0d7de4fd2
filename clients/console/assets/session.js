// The relay's status, polled for the whole console, and its recent past for the charts.

import { Refusal, get, pause, token } from "./api.js";

const OPERATOR_POLL_MS = 2000;
const VISITOR_POLL_MS = 10_000;
const POLL_TIMEOUT_MS = 10_000;
const HISTORY_MS = 10 * 60_000;

class Session extends EventTarget {
  /** @type {Status | undefined} */
  status;
  /** @type {Status[]} Oldest first, and all from one run of the relay. */
  history = [];
  /** @type {"answering" | "locked" | "silent"} A locked relay wants a token for everything. */
  contact = "answering";
  #asked = 0;

  get rights() {
    return this.status?.caller.rights ?? "anonymous";
  }

  get isOperator() {
    return this.rights === "operator";
  }

  async refresh() {
    const turn = ++this.#asked;
    const signal = AbortSignal.timeout(POLL_TIMEOUT_MS);
    /** @type {Status | Error} */
    const answer = await get("status", { signal }).catch((error) => error);
    // An answer from before a sign-in or a sign-out must not undo it.
    if (turn !== this.#asked) return;
    if (answer instanceof Error) {
      const locked = answer instanceof Refusal && answer.status === 401;
      this.contact = locked ? "locked" : "silent";
      if (locked) this.status = undefined;
    } else {
      // The token was replaced, and every other route would refuse it.
      if (answer.caller.rights === "anonymous") token.forget();
      this.#note(answer);
    }
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Status} status */
  #note(status) {
    const from = Date.parse(status.time) - Math.min(HISTORY_MS, status.uptime_secs * 1000 + 1000);
    const restarted = status.uptime_secs < (this.status?.uptime_secs ?? 0);
    const kept = restarted ? [] : this.history.filter(({ time }) => Date.parse(time) >= from);
    this.history = [...kept, status];
    this.status = status;
    this.contact = "answering";
  }

  async keepPolling() {
    for (let waited = 0; ;) {
      await pause(OPERATOR_POLL_MS);
      waited += OPERATOR_POLL_MS;
      const isDue = this.contact === "silent" || (waited >= VISITOR_POLL_MS && !document.hidden);
      if (!this.isOperator && !isDue) continue;
      waited = 0;
      await this.refresh();
    }
  }

  /**
   * False if the relay does not know `bearer`, which is then not kept.
   * @param {string} bearer
   */
  async signIn(bearer) {
    /** @type {Status | undefined} */
    const status = await get("status", { bearer }).catch((error) => {
      if (!(error instanceof Refusal && error.status === 401)) throw error;
    });
    if (!status || status.caller.rights === "anonymous") return false;
    token.set(bearer);
    await this.refresh();
    return true;
  }

  async signOut() {
    token.forget();
    this.status = undefined;
    await this.refresh();
  }
}

export const session = new Session();
