//! Replication at a glance, for the operator and for `/metrics`.

use std::collections::BTreeMap;
use std::time::Duration;

use agora_core::Cause::{
    ReplicationIncomplete, StoreFailing, TransportAtLimit, TransportUnreachable,
};
use agora_core::Trouble;
use agora_core::ports::{Gauge, StoreError, TransportReport};
use jiff::Timestamp;

use super::report::shown_state;
use crate::config::Role;
use crate::context::Context;
use crate::rooms::MAX_DEFERRED;
use crate::schedule::until;
use crate::wire::{MatrixStatus, RoomCounts, RoomState};

/// Waiting is normal. Waiting this long is worth a look.
const OVERDUE: Duration = Duration::from_mins(10);

const ROOM_GAUGES: [(RoomState, &str, &str); 7] = [
    (RoomState::Complete, "matrix_rooms_complete", "Rooms with no known gap"),
    (RoomState::Seeking, "matrix_rooms_seeking", "Rooms that are not found or joined yet"),
    (RoomState::Recovering, "matrix_rooms_recovering", "Rooms whose gap is being filled"),
    (RoomState::Incomplete, "matrix_rooms_incomplete", "Rooms with a gap that was accepted"),
    (RoomState::Stalled, "matrix_rooms_stalled", "Rooms with a gap that could not be filled"),
    (RoomState::Held, "matrix_rooms_held", "Rooms whose recovery a long Retry-After blocks"),
    (RoomState::Blocked, "matrix_rooms_blocked", "Rooms that cannot be used"),
];

/// The status, and those of its troubles that the relay does not report by itself.
pub(super) async fn status(context: &Context) -> Result<(MatrixStatus, Vec<Trouble>), StoreError> {
    let mut counts = context.rooms.counts();
    let mut shown = BTreeMap::new();
    for (state, count) in counts.rooms {
        *shown.entry(shown_state(&context.config, state)).or_default() += count;
    }
    counts.rooms = shown;
    let outbox = context.outbox.backlog().await?;
    let contact = context.contact.state();
    let connected = contact.user_id.is_some() && contact.trouble.is_none();
    let blind = "the homeserver omits prev_events, so gaps cannot be detected";
    let mut troubles = Vec::from_iter(contact.trouble.map(|why| TransportUnreachable.because(why)));
    troubles.extend(contact.blind.then(|| ReplicationIncomplete.because(blind)));
    troubles.extend(worrying_counts(context, &counts));
    let all = troubles.iter().cloned().chain(outbox.troubles(context.clock.now()));
    let attention = all.map(|trouble| trouble.message).collect();
    let (user_id, synced_at) = (contact.user_id, contact.synced_at);
    Ok((MatrixStatus { user_id, connected, synced_at, counts, outbox, attention }, troubles))
}

fn worrying_counts(context: &Context, counts: &RoomCounts) -> impl Iterator<Item = Trouble> {
    let Context { config, clock, .. } = context;
    let is_overdue = counts.oldest_gap_since.is_some_and(|at| until(clock.now(), at) > OVERDUE);
    let only_if = |condition: bool, count: u64| if condition { count } else { 0 };
    let cache_is_full =
        config.role == Role::Cache && counts.read_topics >= config.max_read_topics.into();
    let gaps = [
        (rooms(counts, RoomState::Blocked), "room(s) cannot be used"),
        (rooms(counts, RoomState::Held), "room(s) hold up recovery with a long Retry-After"),
        (rooms(counts, RoomState::Stalled), "room(s) have a gap that could not be filled"),
        (
            only_if(is_overdue, rooms(counts, RoomState::Recovering)),
            "room(s) are recovering, and a gap has been open for over 10 minutes",
        ),
    ];
    let limits = [
        (
            only_if(counts.deferred_carriers >= MAX_DEFERRED, counts.deferred_carriers),
            "events are deferred, which is the limit; rescan the incomplete rooms afterwards",
        ),
        (
            only_if(cache_is_full, counts.read_topics),
            "topic(s) are followed on demand, which is matrix_cache_max_topics",
        ),
    ];
    (gaps.map(|gap| (ReplicationIncomplete, gap)).into_iter())
        .chain(limits.map(|limit| (TransportAtLimit, limit)))
        .filter(|(_, (count, _))| *count > 0)
        .map(|(cause, (count, what))| cause.because(format!("{count} {what}")))
}

fn rooms(counts: &RoomCounts, state: RoomState) -> u64 {
    counts.rooms.get(&state).copied().unwrap_or_default()
}

pub(crate) async fn transport_report(context: &Context) -> TransportReport {
    let report = TransportReport { name: "matrix", ..TransportReport::default() };
    match status(context).await {
        Ok((status, troubles)) => TransportReport {
            connected: status.connected,
            gauges: gauges(&status, context.clock.now()),
            troubles,
            details: serde_json::json!(status),
            ..report
        },
        Err(error) => TransportReport { troubles: vec![StoreFailing.because(error)], ..report },
    }
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^53")]
fn gauges(MatrixStatus { counts, synced_at, .. }: &MatrixStatus, now: Timestamp) -> Vec<Gauge> {
    let age = |since: Timestamp| until(now, since).as_secs_f64();
    let by_state = ROOM_GAUGES.map(|(state, name, help)| (name, help, rooms(counts, state) as f64));
    let others = [
        (
            "matrix_oldest_gap_age_seconds",
            "How long the oldest open gap has been known",
            counts.oldest_gap_since.map_or(0.0, age),
        ),
        ("matrix_deferred_events", "Events that await admission", counts.deferred_carriers as f64),
    ];
    let lag = synced_at.map(|time| {
        ("matrix_sync_age_seconds", "Time since the last sync; up to 30 when idle", age(time))
    });
    let all = by_state.into_iter().chain(others).chain(lag);
    all.map(|(name, help, value)| Gauge { name, help, value }).collect()
}
