//! Replication at a glance, for the operator and for `/metrics`.

use std::collections::BTreeMap;
use std::time::Duration;

use agora_core::Cause::{
    RecordsMissing, ReplicationIncomplete, StoreFailing, TransportAtLimit, TransportUnreachable,
};
use agora_core::ports::{Gauge, StoreError, TransportReport};
use agora_core::{RecordId, Topic, Trouble};
use jiff::Timestamp;

use super::report::shown_state;
use crate::config::Role;
use crate::context::Context;
use crate::directory::MAX_LISTED;
use crate::mend::Check;
use crate::rooms::{DIRECTORY, MAX_ANNOUNCED, MAX_DEFERRED};
use crate::schedule::until;
use crate::wire::{MatrixStatus, RoomCounts, RoomState};

/// Waiting is normal. Waiting this long is worth a look.
const OVERDUE: Duration = Duration::from_mins(10);
/// Whatever was refused has been tried again within this time.
const LIMIT_LASTS: Duration = Duration::from_mins(6);
/// How many topics with missing records are named.
const NAMED: usize = 20;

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
    let over_limit =
        contact.over_limit.filter(|(at, _)| until(context.clock.now(), *at) < LIMIT_LASTS);
    troubles.extend(over_limit.map(|(_, why)| {
        TransportUnreachable.because(format!("{why}; its admin must lift that limit"))
    }));
    troubles.extend(worrying_counts(context, &counts));
    troubles.extend(unfinished(context, connected));
    let (missing_topics, missing) = {
        let findings = context.findings.lock();
        let named = || findings.reported().take(NAMED);
        troubles.extend(named().map(missing_records));
        (findings.reported().count(), named().map(|(topic, _)| topic.clone()).collect())
    };
    troubles.extend((missing_topics > NAMED).then(|| {
        RecordsMissing.because(format!(
            "{} more topic(s) have records that no room carries; \
             `agora admin matrix publish` and `forget` take a pattern",
            missing_topics - NAMED
        ))
    }));
    let missing_topics = missing_topics as u64;
    let all = troubles.iter().cloned().chain(outbox.troubles(context.clock.now()));
    let attention = all.map(|trouble| trouble.message).collect();
    let (user_id, synced_at) = (contact.user_id, contact.synced_at);
    let status = MatrixStatus {
        user_id,
        connected,
        synced_at,
        counts,
        outbox,
        missing_topics,
        missing,
        attention,
    };
    Ok((status, troubles))
}

/// The command is for pasting into a shell, and a stranger may have chosen the key.
fn missing_records((topic, first): (&Topic, RecordId)) -> Trouble {
    let key = topic.as_str();
    let pattern = key.find('*').map_or(key, |star| &key[..=star]);
    let is_plain = pattern.chars().all(|c| c.is_ascii_alphanumeric() || "/_.:-".contains(c));
    let word =
        if is_plain { pattern.to_owned() } else { format!("'{}'", pattern.replace('\'', r"'\''")) };
    let end_of_options = if pattern.starts_with('-') { "-- " } else { "" };
    RecordsMissing.because(format!(
        "{topic} has records that no room carries, the first of them {first}; unless they were kept \
         back or removed on purpose, make them public with \
         `agora admin matrix publish {end_of_options}{word}`, or else hide them or forget the topic"
    ))
}

/// What keeps the relay from knowing its rooms, or from finding topics.
fn unfinished(context: &Context, connected: bool) -> Vec<Trouble> {
    let mut troubles = Vec::new();
    for directory in context.rooms.rooms_of(&DIRECTORY) {
        if directory.followed && directory.announced >= MAX_ANNOUNCED {
            troubles.push(TransportAtLimit.because(format!(
                "the directory of {} announces over {MAX_ANNOUNCED} topics, and later ones are not \
                 found; block the sender, then `agora admin matrix rescan {}`",
                directory.domain, directory.number
            )));
        }
    }
    let findings = context.findings.lock();
    troubles.extend(findings.too_many_topics.then(|| {
        TransportAtLimit.because(format!(
            "canonical_topics matches over {MAX_LISTED} topics, and the rest are not followed; \
             narrow it, or use `agora admin matrix forget`"
        ))
    }));
    // Without a homeserver, that is all there is to say.
    let mut unvisited = Vec::new();
    for (check, cause) in findings.failing().filter(|_| connected) {
        match check {
            Check::Visit(room) => unvisited.push((room, cause)),
            Check::Announcing => troubles.push(
                ReplicationIncomplete.because(format!("topics cannot be announced: {cause}")),
            ),
        }
    }
    troubles.extend(unvisited.first().map(|(room, cause)| {
        let count = unvisited.len();
        ReplicationIncomplete
            .because(format!("{count} room(s) cannot be checked; room {room}: {cause}"))
    }));
    troubles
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
            counts.rationed_rooms,
            "new room(s) wait for matrix_new_rooms_per_hour; `agora admin matrix forget` drops junk",
        ),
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
fn gauges(status: &MatrixStatus, now: Timestamp) -> Vec<Gauge> {
    let MatrixStatus { counts, synced_at, missing_topics, .. } = status;
    let age = |since: Timestamp| until(now, since).as_secs_f64();
    let by_state = ROOM_GAUGES.map(|(state, name, help)| (name, help, rooms(counts, state) as f64));
    let others = [
        (
            "matrix_oldest_gap_age_seconds",
            "How long the oldest open gap has been known",
            counts.oldest_gap_since.map_or(0.0, age),
        ),
        ("matrix_deferred_events", "Events that await admission", counts.deferred_carriers as f64),
        (
            "matrix_topics_missing",
            "Topics with records that no room carries",
            *missing_topics as f64,
        ),
        (
            "matrix_rooms_rationed",
            "Rooms that wait for the hourly bound",
            counts.rationed_rooms as f64,
        ),
        (
            "matrix_rooms_controlled",
            "Rooms in which another account can redact or upgrade",
            counts.controlled_rooms as f64,
        ),
    ];
    let lag = synced_at.map(|time| {
        ("matrix_sync_age_seconds", "Time since the last sync; up to 30 when idle", age(time))
    });
    let all = by_state.into_iter().chain(others).chain(lag);
    all.map(|(name, help, value)| Gauge { name, help, value }).collect()
}
