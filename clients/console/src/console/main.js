// The frame: the views by their addresses, and how the relay stands.

import { RefusedError } from "agora-relay";
import { identity } from "../records/identity.js";
import { to } from "../ui/addresses.js";
import { action, explain, keepTimesTrue } from "../ui/controls.js";
import { h, redraw } from "../ui/dom.js";
import { healthView } from "./operations/health.js";
import { spamView } from "./operations/spam.js";
import { session } from "./session.js";
import { go, openStage, startOver } from "./stage.js";
import { keyView } from "./views/key.js";
import { liveView } from "./views/live.js";
import { recordView } from "./views/record.js";
import { schemasView } from "./views/schemas.js";
import { searchView, subjectView } from "./views/search.js";
import { signInScene } from "./views/sign-in.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";
import { heading } from "./widgets.js";

/** @import { Scene, View } from "./stage.js" */

/** @type {Map<string, [View, string]>} Each view, and the section that it belongs to. */
const VIEWS = new Map([
  ["", [topicsView, ""]],
  ["topic", [topicView, ""]],
  ["record", [recordView, ""]],
  ["live", [liveView, "live"]],
  ["search", [searchView, "search"]],
  ["subject", [subjectView, "search"]],
  ["key", [keyView, "key"]],
  ["schemas", [schemasView, "schemas"]],
  ["operations", [healthView, "operations"]],
  ["spam", [spamView, "operations"]],
]);

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {unknown} error
 * @returns {Scene}
 */
function failure(error) {
  if (error instanceof RefusedError && [401, 403].includes(error.status)) {
    return signInScene(explain(error));
  }
  /** @param {AbortSignal} signal */
  function run(signal) {
    const again = () => session.contact === "answering" && go();
    if (Object(error).transient) session.addEventListener("change", again, { signal });
  }
  const children = [
    heading(
      "This cannot be shown",
      explain(error),
      action("Try again", () => go()),
    ),
  ];
  return { children, parts: [{ run }], isFleeting: true };
}

/**
 * @param {string} name
 * @param {URLSearchParams} query
 * @returns {Promise<Scene>}
 */
async function compose(name, query) {
  const [view, section] = VIEWS.get(name) ?? [];
  for (const link of document.querySelectorAll(".masthead nav a")) {
    const isCurrent = section !== undefined && link.getAttribute("href") === to(section);
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  if (session.isLapsed) {
    return signInScene("The relay no longer takes your token. It may have been replaced.");
  }
  if (session.contact === "locked") return signInScene("This relay needs a token.");
  if (section === "operations" && !session.isOperator) {
    return signInScene("Operations need the operator token.");
  }
  return view?.(query).catch(failure) ?? { children: [heading("There is no such page", null)] };
}

function standing() {
  const { status, contact } = session;
  if (contact === "silent") return ["No answer", "bad"];
  if (contact === "locked") return ["Locked", ""];
  if (!status) return ["Asking…", ""];
  return status.status === "ok" ? ["Healthy", "good"] : ["Needs attention", "warn"];
}

function showStanding() {
  const [[label, tone], { status, token }] = [standing(), session];
  redraw(part("relay-id"), status?.relay_id, () => [status?.relay_id]);
  redraw(part("standing"), [label, Boolean(token)], () => [
    h("a", { class: `badge dot ${tone}`, href: to("operations"), "data-key": "health" }, label),
    token && action("Sign out", () => session.signOut()),
  ]);
}

const access = () => [session.contact === "locked", session.rights, session.isLapsed].join();

await Promise.all([session.refresh(), identity.load()]);
showStanding();
let shownFor = access();
session.addEventListener("change", () => {
  showStanding();
  if (shownFor === access()) return;
  shownFor = access();
  startOver();
});
part("skip").addEventListener("click", () => part("view").focus());
keepTimesTrue(document);
void session.keepPolling();
await openStage(compose);
