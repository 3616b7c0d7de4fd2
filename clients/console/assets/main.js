// The frame: it shows the view that the address names, and how the relay stands.

import { Refusal } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { go, to, whereabouts } from "./links.js";
import { session } from "./session.js";
import { authorView, findView, subjectView } from "./views/find.js";
import { liveView } from "./views/live.js";
import { operationsView } from "./views/operations.js";
import { recordView } from "./views/record.js";
import { schemasView } from "./views/schemas.js";
import { signInView } from "./views/sign-in.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";
import { action, heading, refreshTimes, sentence } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @typedef {(query: URLSearchParams, signal: AbortSignal) => Promise<Child[]>} View `signal` aborts when the reader leaves. */

/** @type {Map<string, [View, string]>} Each view, and the section that it belongs to. */
const VIEWS = new Map([
  ["", [topicsView, ""]],
  ["topic", [topicView, ""]],
  ["record", [recordView, ""]],
  ["live", [liveView, "live"]],
  ["find", [findView, "find"]],
  ["subject", [subjectView, "find"]],
  ["author", [authorView, "find"]],
  ["schemas", [schemasView, "schemas"]],
  ["operations", [operationsView, "operations"]],
]);

const TIMES_REFRESH_MS = 20_000;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let visit = new AbortController();
let shownFor = "";

const access = () => `${session.contact === "locked"} ${session.rights}`;

/** @param {unknown} error */
function failure(error) {
  if (error instanceof Refusal && (error.status === 401 || error.status === 403)) {
    return signInView(sentence(error));
  }
  const again = h("button", { type: "button", onclick: () => go() }, "Try again");
  return [heading("This cannot be shown", sentence(error), again)];
}

/** @param {boolean} movesFocus */
async function show(movesFocus) {
  visit.abort();
  document.querySelector("dialog")?.close();
  const { signal } = (visit = new AbortController());
  shownFor = access();
  const { view: name, query } = whereabouts();
  const [view, section] = VIEWS.get(name) ?? [];
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = section !== undefined && link.getAttribute("href") === to(section);
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  const main = part("view");
  main.ariaBusy = "true";
  const children =
    session.contact === "locked"
      ? signInView("This relay needs a token: its client token, or the operator's.")
      : await (view?.(query, signal).catch(failure) ?? [heading("There is no such page", null)]);
  if (signal.aborted) return;
  const focusedKey = main.querySelector(":focus")?.getAttribute("data-key");
  fill(main, ...children);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent} · Agora`;
  const control = main.querySelector(
    focusedKey ? `[data-key="${CSS.escape(focusedKey)}"]` : "[autofocus]",
  );
  if (control instanceof HTMLElement) control.focus();
  else if (movesFocus) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function showStanding() {
  const { status, contact, rights } = session;
  const attention = status?.attention ?? [];
  const concerns = "count" in attention ? attention.count : attention.length;
  const [label, tone] =
    contact === "silent"
      ? ["No answer", "bad"]
      : contact === "locked"
        ? ["Locked", ""]
        : concerns
          ? ["Needs attention", "warn"]
          : ["Healthy", "good"];
  redraw(part("relay-id"), status?.relay_id ?? "", () => [status?.relay_id]);
  redraw(part("standing"), [label, rights], () => [
    h("a", { class: `badge dot ${tone}`, href: to("operations"), "data-key": "health" }, label),
    rights !== "anonymous" && action("Sign out", () => session.signOut(), { "data-key": "out" }),
  ]);
}

await session.refresh();
showStanding();
session.addEventListener("change", () => {
  showStanding();
  if (shownFor !== access()) void show(true);
});
addEventListener("hashchange", () => void show(true));
part("skip").addEventListener("click", () => part("view").focus());
setInterval(refreshTimes, TIMES_REFRESH_MS);
void session.keepPolling();
await show(false);
