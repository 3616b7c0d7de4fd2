//! The operator routes' answers as text for a terminal.

use agora_core::ports::{Backlog, Stuck};
use agora_matrix::{AuditEntry, MatrixStatus, Replayed, RoomAction, RoomReport, RoomResult};

use crate::output::printable;

/// The lines that are there, each unable to steer the terminal.
fn lines(lines: impl IntoIterator<Item = Option<String>>) -> String {
    let safe: Vec<_> = lines.into_iter().flatten().map(|l| printable(&l).into_owned()).collect();
    safe.join("\n")
}

pub(super) fn status(status: &MatrixStatus) -> String {
    let link = if status.connected { "connected" } else { "not connected" };
    let account = status.user_id.as_ref().map(|user| format!(" as {user}")).unwrap_or_default();
    let sync = status.synced_at.map(|time| format!(", synced at {time:.0}")).unwrap_or_default();
    let Backlog { pending, blocked, forwarded, rejected_permanent, oldest_pending_at } =
        status.outbox;
    let oldest = oldest_pending_at.map(|time| format!(" since {time:.0}")).unwrap_or_default();
    let counts = &status.counts;
    let rooms: Vec<_> = counts.rooms.iter().map(|(state, n)| format!("{n} {state}")).collect();
    let rooms = if rooms.is_empty() { "none".to_owned() } else { rooms.join(", ") };
    let (rejected, deferred) = (counts.rejected_carriers, counts.deferred_carriers);
    let attention = status.attention.iter().map(|note| Some(format!("ATTENTION   {note}")));
    lines(
        attention.chain([
            Some(format!("homeserver  {link}{account}{sync}")),
            Some(format!(
                "outbox      {pending} pending{oldest}, {blocked} blocked, \
             {rejected_permanent} refused for good, {forwarded} forwarded"
            )),
            Some(format!("rooms       {rooms}")),
            (rejected + deferred > 0)
                .then(|| format!("events      {rejected} rejected, {deferred} deferred")),
            (counts.forgotten_topics > 0)
                .then(|| format!("topics      {} forgotten", counts.forgotten_topics)),
        ]),
    )
}

/// With `addresses`, also its alias and id.
pub(super) fn room(room: &RoomReport, addresses: bool) -> String {
    let RoomReport { state, topic, missing_events, accepted_missing_events, .. } = room;
    let (pending, blocked) = (room.pending_publications, room.blocked_publications);
    let reason = room.reason.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
    let details = [
        addresses.then(|| room.alias.clone()),
        room.room_id.clone().filter(|_| addresses),
        room.trouble.clone(),
        (!room.controllers.is_empty()).then(|| {
            let name =
                |user: &String| if user == "*" { "any member".to_owned() } else { user.clone() };
            let names: Vec<_> = room.controllers.iter().map(name).collect();
            format!("can redact its events or upgrade it: {}", names.join(", "))
        }),
        room.gap_since
            .map(|time| format!("a gap since {time:.0}; {missing_events} event id(s) missing")),
        (*accepted_missing_events > 0)
            .then(|| format!("{accepted_missing_events} event id(s) given up")),
        room.hold.as_ref().map(|hold| {
            let until =
                hold.not_before.map(|time| format!(", until {time:.0}")).unwrap_or_default();
            format!("the homeserver asked for a wait of {} ms{until}", hold.delay_ms)
        }),
        room.next_attempt_at.map(|time| format!("next attempt at {time:.0}")),
        (pending + blocked > 0)
            .then(|| format!("publications: {pending} pending, {blocked} blocked")),
    ];
    let heading = format!("room {}@{}  {topic}  {state}{reason}", room.room, room.revision);
    let indented = details.map(|detail| detail.map(|text| format!("    {text}")));
    lines([Some(String::new()), Some(heading)].into_iter().chain(indented))
}

pub(super) fn stuck(Stuck { id, topic, publication, .. }: &Stuck) -> String {
    let reason = publication.reason.as_deref().unwrap_or("not forwarded");
    lines([
        Some(String::new()),
        Some(format!("record {id}  {topic}  {reason}")),
        publication.message.as_ref().map(|message| format!("    {message}")),
    ])
}

pub(super) fn audit_entry(AuditEntry { at, actor, action, reason, before }: &AuditEntry) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let RoomReport { room, revision, topic, state, .. } = before;
    lines([Some(format!(
        "{at:.0}  {actor}  {action} {room}@{revision} ({topic}, {state}){reason}"
    ))])
}

pub(super) fn result(action: RoomAction, result: &RoomResult) -> String {
    let outcome = match (&result.objection, &result.replay) {
        (Some(objection), _) => format!("refused: {} ({})", objection.message, objection.error),
        (None, Some(Replayed { verified, damaged, admitted, refused, pruned, .. })) => {
            let verdict = if pruned + damaged == 0 { "complete" } else { "incomplete" };
            format!(
                "{verdict}: {verified} verified, {damaged} damaged, {admitted} admitted, \
                 {refused} still refused, {pruned} no longer kept"
            )
        }
        (None, None) => "done".to_owned(),
    };
    lines([Some(format!("room {}: {action} {outcome}", result.room))])
}
