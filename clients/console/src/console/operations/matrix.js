// Replication through Matrix: rooms, their gaps, and the operator's actions.

import { action, badge, confirmed, when } from "../../ui/controls.js";
import { h } from "../../ui/dom.js";
import { count, number, sentence } from "../../ui/format.js";
import { get, post, session } from "../session.js";
import { code, facts, lines, panel, polled, remark, table, topicLink } from "../widgets.js";

const ROOMS_SHOWN = 50;
const LINES_SHOWN = 10;
const COLUMNS = ["Topic", "State", "Notes", "Actions"];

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
      ? await confirmed(document, { title, text: warning, verb: label, needsReason: true })
      : {};
    if (!answer) return;
    try {
      await post(`operator/matrix/${verb}`, {
        body: { rooms: [{ room, revision }], actor: "console", ...answer },
      });
      return `${label}: the relay took the order for ${topic}.`;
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
  const { gap_since: since, hold, trouble, controllers = [] } = room;
  return lines(
    since && [`${count(room.missing_events, "event")} missing, noticed `, when(since)],
    room.accepted_missing_events > 0 && [
      `${count(room.accepted_missing_events, "event")} given up`,
    ],
    hold?.not_before && [`Not to be tried before ${hold.not_before}`],
    room.pending_publications > 0 && [`${count(room.pending_publications, "publication")} pending`],
    room.blocked_publications > 0 && [`${count(room.blocked_publications, "publication")} blocked`],
    controllers.length > 0 && ["Can be redacted or upgraded by ", code(controllers.join(", "))],
    room.reason && [code(room.reason)],
    trouble && [sentence(trouble)],
  );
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
  const rest = remark(code("agora admin matrix status --all"), " lists the rest.");
  return [rows.length > 0 && table(COLUMNS, rows), rooms.length > ROOMS_SHOWN && rest];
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
 * @param {{ limit: number, troubled?: boolean }} query
 * @returns {Promise<Room[]>}
 */
const listRooms = async (query) => (await get("operator/matrix/rooms", query)).rooms;

/**
 * @param {string} topic
 * @param {string} verb
 * @param {string} label
 * @param {string} text
 */
function topicAction(topic, verb, label, text) {
  async function act() {
    // The relay takes a pattern.
    const reach = topic.endsWith("*") ? ", and every topic that this matches" : "";
    const question = { title: `${label} ${topic}${reach}?`, text, verb: label };
    if (!(await confirmed(document, question))) return;
    await post(`operator/matrix/${verb}`, { body: { pattern: topic } });
    await session.refresh();
    return `${label}: the relay took the order for ${topic}.`;
  }
  return action(`${label}…`, act, { "data-key": `${verb} ${topic}` });
}

/** @param {string} topic */
const missingRow = (topic) => [
  topicLink(topic),
  badge("missing", "bad"),
  "This relay holds records that no room carries.",
  h(
    "div",
    { class: "row" },
    topicAction(topic, "publish", "Publish", "They go to a public room. That cannot be undone."),
    topicAction(
      topic,
      "forget",
      "Forget",
      "The relay leaves the room, and neither sends nor reports these records until a client writes there again.",
    ),
  ),
];

export const missingRecords = () =>
  polled(
    ({ transport }) => (transport?.name === "matrix" && transport.details?.missing) || [],
    (topics) => [
      topics.length > 0 && panel("Missing from Matrix", table(COLUMNS, topics.map(missingRow))),
    ],
  );

export const troubledRooms = () =>
  polled(
    async ({ transport }) =>
      transport?.name === "matrix" ? listRooms({ limit: ROOMS_SHOWN + 1, troubled: true }) : [],
    (rooms) => [rooms.length > 0 && panel("Rooms in trouble", ...roomTable(rooms))],
  );

/** @param {Status} status */
async function readOverview({ transport }) {
  if (transport?.name !== "matrix") return;
  /** @type {[Room[], { entries: AuditEntry[] }]} */
  const [rooms, { entries }] = await Promise.all([
    listRooms({ limit: ROOMS_SHOWN + 1 }),
    get("operator/matrix/audit", { limit: LINES_SHOWN }),
  ]);
  // The time of the last sync is not shown, and would redraw the section at each poll.
  const details = transport.details && { ...transport.details, synced_at: null };
  return { connected: transport.connected, details, rooms, entries };
}

export const matrixOverview = () =>
  polled(readOverview, (overview) => {
    if (!overview) return [];
    const { connected, details, rooms, entries } = overview;
    return [
      panel("Matrix", details && summary(connected, details), ...roomTable(rooms)),
      entries.length > 0 && auditPanel(entries),
    ];
  });
