// Replication through Matrix: rooms, their gaps, stuck publications, and the operator's actions.

import { get, post } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, number } from "../format.js";
import { session } from "../session.js";
import {
  action,
  badge,
  confirmed,
  facts,
  panel,
  recordLink,
  sentence,
  table,
  toast,
  topicLink,
  when,
} from "../widgets.js";
import { PUBLICATION, retryButton } from "./record.js";

const ROOMS_SHOWN = 50;
const LINES_SHOWN = 10;

/** @type {Record<string, string>} */
const TONES = {
  complete: "good",
  publishing: "good",
  seeking: "warn",
  recovering: "warn",
  incomplete: "warn",
  stalled: "bad",
  held: "bad",
  blocked: "bad",
};

/**
 * The order quotes the revision on show, so the relay refuses it if the room has changed since.
 * @param {Room} room
 * @param {string} verb
 * @param {string} label
 * @param {string} [warning] Given for an action that overrules the relay, and so needs a reason.
 */
function roomAction({ room, revision, "topic/key": topic }, verb, label, warning) {
  async function act() {
    const title = `${label} in ${topic}?`;
    const answer = warning
      ? await confirmed({ title, text: warning, verb: label, needsReason: true })
      : {};
    if (!answer) return;
    try {
      await post(`operator/matrix/${verb}`, {
        rooms: [{ room, revision }],
        actor: "console",
        ...answer,
      });
      toast(`${label}: done for ${topic}.`);
    } finally {
      await session.refresh();
    }
  }
  const attributes = { "data-key": `${verb} ${room}`, class: warning && "danger" };
  return action(warning ? `${label}…` : label, act, attributes);
}

/** @param {Room} room */
function actions(room) {
  const isSound = TONES[room.state] === "good" || room.state === "incomplete";
  const gap = `The relay stops looking for ${count(room.missing_events, "missing event")} and whatever lies behind. The room stays marked as incomplete.`;
  const delay =
    "The homeserver asked for a wait of over 24 hours. The relay will ask it again now.";
  return h(
    "div",
    { class: "row" },
    room.hold?.kind === "implausible"
      ? roomAction(room, "ignore-retry-after", "Ignore delay", delay)
      : (!isSound || room.blocked_publications > 0) && roomAction(room, "retry", "Retry"),
    room.gap_since && roomAction(room, "accept-gap", "Accept gap", gap),
    isSound && room.state !== "publishing" && roomAction(room, "rescan", "Rescan"),
  );
}

/** @param {Room} room */
function notes(room) {
  const { gap_since: since, hold, trouble } = room;
  const lines = [
    since && [`${count(room.missing_events, "event")} missing, noticed `, when(since)],
    room.accepted_missing_events > 0 && [
      `${count(room.accepted_missing_events, "event")} given up`,
    ],
    hold?.not_before && [`Not to be tried before ${hold.not_before}`],
    room.pending_publications > 0 && [`${count(room.pending_publications, "publication")} pending`],
    room.blocked_publications > 0 && [`${count(room.blocked_publications, "publication")} blocked`],
    room.reason && [h("code", {}, room.reason)],
    trouble && [sentence(trouble)],
  ];
  return h("div", {}, ...lines.map((line) => line && h("p", {}, ...line)));
}

/** @param {Room[]} rooms */
function roomTable(rooms) {
  const rows = rooms
    .slice(0, ROOMS_SHOWN)
    .map((room) => [
      h("span", { title: room.alias }, topicLink(room["topic/key"])),
      badge(room.state, TONES[room.state]),
      notes(room),
      actions(room),
    ]);
  const rest = h(
    "p",
    { class: "muted" },
    h("code", {}, "agora admin matrix status --all"),
    " lists the rest.",
  );
  return [
    rows.length > 0 && table(["Topic", "State", "Notes", "Actions"], rows),
    rooms.length > ROOMS_SHOWN && rest,
  ];
}

/** @param {StuckPublication[]} publications */
function stuckPanel(publications) {
  const rows = publications.map(
    ({ "record/id": id, "topic/key": topic, state, reason, message }) => [
      h("span", {}, recordLink(id), " in ", topicLink(topic)),
      badge(state, PUBLICATION[state][0]),
      message ? sentence(message) : reason,
      state === "blocked" && retryButton(id, () => session.refresh()),
    ],
  );
  return panel("Oldest stuck publications", table(["Record", "State", "Cause", "Actions"], rows));
}

/** @param {AuditEntry[]} entries */
function auditPanel(entries) {
  const rows = entries.map(({ at, actor, action: verb, reason, before }) => [
    topicLink(before["topic/key"]),
    badge(verb),
    reason,
    h("span", {}, when(at), ` by ${actor}`),
  ]);
  return panel("Latest actions on rooms", table(["Topic", "Action", "Reason", "When"], rows));
}

/**
 * @param {boolean} connected
 * @param {MatrixStatus} status
 */
function summary(connected, { user_id, rooms, rejected_carriers, deferred_carriers }) {
  const states = Object.entries(rooms).map(([state, n]) =>
    badge(`${number(n)} ${state}`, TONES[state]),
  );
  return facts([
    ["Homeserver", connected ? badge("connected", "good") : badge("not connected", "bad")],
    ["Account", user_id],
    ["Rooms", states.length ? h("div", { class: "row" }, ...states) : "none yet"],
    ["Events", `${number(rejected_carriers)} refused, ${number(deferred_carriers)} deferred`],
  ]);
}

/**
 * Two parts of the page, which stay current until `signal` aborts.
 * @param {AbortSignal} signal
 */
export async function matrixSection(signal) {
  const [troubled, stuck, account, others, audit] = [
    h("div"),
    h("div"),
    h("div"),
    h("div"),
    h("div"),
  ];
  /**
   * @param {string} path
   * @param {number} limit
   */
  const list = (path, limit, only = {}) =>
    get(`operator/matrix/${path}`, { query: { limit, ...only }, signal });

  async function draw() {
    /** @type {[{ rooms: Room[] }, { rooms: Room[] }, { publications: StuckPublication[] }, { entries: AuditEntry[] }]} */
    const [{ rooms: worrying }, { rooms }, { publications }, { entries }] = await Promise.all([
      list("rooms", ROOMS_SHOWN + 1, { troubled: true }),
      list("rooms", 2 * ROOMS_SHOWN + 2),
      list("publications", LINES_SHOWN),
      list("audit", LINES_SHOWN),
    ]);
    const rest = rooms.filter(({ room }) => !worrying.some((other) => other.room === room));
    redraw(troubled, worrying, () => [
      worrying.length > 0 && panel("Rooms in trouble", ...roomTable(worrying)),
    ]);
    redraw(stuck, publications, () => [publications.length > 0 && stuckPanel(publications)]);
    redraw(others, rest, () => roomTable(rest));
    redraw(audit, entries, () => [entries.length > 0 && auditPanel(entries)]);
    const link = session.status?.transport;
    if (link?.name === "matrix")
      redraw(account, link, () => [link.details && summary(link.connected, link.details)]);
  }

  await draw();
  // A relay that stops answering is reported at the top of the page, and the next poll tries again.
  session.addEventListener("change", () => void draw().catch(() => {}), { signal });
  return { troubles: [troubled, stuck], overview: [panel("Matrix", account, others), audit] };
}
