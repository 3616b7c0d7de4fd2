// Following topics. `EventSource` cannot send a token, so the stream is read with `fetch`.

import { Refusal, pause, request } from "./api.js";
import { fill, h } from "./dom.js";
import { badge, sentence, toast } from "./widgets.js";

const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 15_000;

/**
 * The relay's events, in the batches in which they arrive.
 * @param {Response} response
 */
async function* batches(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; (chunk = await reader?.read()) && !chunk.done;) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop() ?? "";
    yield frames.map((frame) => {
      // Not a pattern with `^` and `.`, for which a U+2028 in a record would end the line.
      const lines = frame.split("\n");
      /** @param {string} name */
      const field = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length) ?? "";
      return { name: field("event: "), data: field("data: ") };
    });
  }
}

/**
 * Follows `topics` on one stream until `signal` aborts, and returns the controls for that. After
 * a pause or a break it resumes from the last cursor, so a record may come twice but is not missed.
 * @param {object} options
 * @param {string[]} options.topics
 * @param {string} [options.since]
 * @param {AbortSignal} options.signal
 * @param {(records: AgoraRecord[]) => void} options.receive
 */
export function follow({ topics, since, signal, receive }) {
  const state = h("span", { role: "status" });
  const toggle = h("button", { type: "button", onclick: () => (isWanted ? stop() : start()) });
  let isWanted = true;
  let running = new AbortController();

  function start() {
    running.abort();
    running = new AbortController();
    isWanted = true;
    fill(toggle, "Pause");
    fill(state, badge("Connecting"));
    // A browser has six connections to a relay for all its tabs, so a hidden tab holds none.
    if (!document.hidden) void run(AbortSignal.any([signal, running.signal]));
  }

  function stop(why = badge("Paused")) {
    running.abort();
    isWanted = false;
    fill(toggle, "Resume");
    fill(state, why);
  }

  /** @param {AbortSignal} over */
  async function run(over) {
    for (let wait = FIRST_RETRY_MS; !over.aborted; wait = Math.min(2 * wait, LAST_RETRY_MS)) {
      try {
        const query = { topic: topics, since, progress: true };
        const response = await request("subscribe", { query, signal: over });
        fill(state, badge("Live", "good live"));
        for await (const events of batches(response)) {
          wait = FIRST_RETRY_MS;
          const records = events.filter(({ name }) => name === "agora.record");
          if (records.length) receive(records.map(({ data }) => JSON.parse(data)));
          since = events.findLast(({ name }) => name === "agora.cursor")?.data ?? since;
          if (events.some(({ name }) => name === "agora.pruned")) {
            toast("Retention removed some records before they could be shown.");
          }
        }
      } catch (error) {
        if (error instanceof Refusal && error.status < 429) {
          return stop(h("span", { class: "problem" }, sentence(error)));
        }
      }
      if (over.aborted) return;
      fill(state, badge("Reconnecting", "warn"));
      await pause(wait);
    }
  }

  start();
  document.addEventListener("visibilitychange", () => isWanted && start(), { signal });
  return h("div", { class: "row" }, state, toggle);
}
