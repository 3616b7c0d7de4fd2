//! What an operator can see of replication through Matrix, and do about it.
//!
//! These types are the bodies of the operator routes.

use std::collections::BTreeMap;

use agora_core::ports::Backlog;
use agora_core::{Topic, TopicPattern};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The relay's own number for a topic's room under one domain. Never reused.
pub type RoomNumber = i64;

/// A `Retry-After` on a history request. It binds the history of every room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Who ends it.
    pub kind: HoldKind,
    /// The earliest time for the next request. `None` if the delay is not believed.
    pub not_before: Option<Timestamp>,
    /// The delay as demanded, in decimal: it may exceed any integer type.
    pub delay_ms: String,
}

impl Hold {
    pub(crate) fn needs_operator(&self) -> bool {
        self.kind != HoldKind::Waiting
    }
}

/// How a [`Hold`] ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldKind {
    /// By itself.
    Waiting,
    /// By an operator's retry, once the time has come.
    OverCeiling,
    /// By an operator's decision to ignore it.
    Implausible,
}

/// The purpose of a walk through a room's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WalkKind {
    /// What a limited sync left out.
    Span,
    /// Everything, seen before or not.
    Whole,
    /// Down to the missing events.
    #[default]
    Search,
}

/// Where a room stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RoomState {
    /// It has not been found or joined yet.
    Seeking,
    /// It cannot be used.
    Blocked,
    /// The homeserver demanded a delay that only an operator can end.
    Held,
    /// It has a gap, which is being filled.
    Recovering,
    /// It has a gap that many walks did not fill.
    Stalled,
    /// It has a gap that the operator accepted.
    Incomplete,
    /// Every event that is known to exist has been read.
    Complete,
    /// The relay is an origin: it writes to the room and reads nothing.
    Publishing,
}

impl std::fmt::Display for RoomState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// A choice among the followed rooms. Every member that is set must match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoomFilter {
    /// The room's number.
    pub room: Option<RoomNumber>,
    /// Its topic.
    pub topic: Option<Topic>,
    /// Its Matrix id.
    pub room_id: Option<String>,
    /// Only rooms that are blocked or held, or have an open gap or blocked publications.
    pub troubled: bool,
    /// Only rooms in which another account can redact or upgrade.
    pub controlled: bool,
    /// Only rooms with a greater number.
    pub after: RoomNumber,
    /// How many at most.
    pub limit: Option<usize>,
}

/// A room as the operator sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoomReport {
    /// The number by which an order names it.
    pub room: RoomNumber,
    /// The revision that an order must quote.
    pub revision: i64,
    /// Its topic.
    #[serde(rename = "topic/key")]
    pub topic: Topic,
    /// Its Matrix alias.
    pub alias: String,
    /// Its Matrix id, once known.
    pub room_id: Option<String>,
    /// Where it stands.
    pub state: RoomState,
    /// A stable code for what is amiss.
    pub reason: Option<String>,
    /// What last went wrong, in words.
    pub trouble: Option<String>,
    /// Events known to be missing. More may lie behind each.
    pub missing_events: u64,
    /// Missing events that the operator has given up.
    pub accepted_missing_events: u64,
    /// Since when it has had a gap.
    pub gap_since: Option<Timestamp>,
    /// The walk in progress.
    pub walk: Option<WalkKind>,
    /// The next attempt to join it or to fill its gap.
    pub next_attempt_at: Option<Timestamp>,
    /// A delay that the homeserver demanded.
    pub hold: Option<Hold>,
    /// Publications that wait to be sent to it.
    pub pending_publications: u64,
    /// Publications that wait for a retry.
    pub blocked_publications: u64,
    /// Other accounts that can redact its events or upgrade it. `*` stands for any member.
    #[serde(default)]
    pub controllers: Vec<String>,
}

/// Totals over the followed rooms.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RoomCounts {
    /// Rooms in each state. A state without rooms is absent.
    pub rooms: BTreeMap<RoomState, u64>,
    /// When the oldest open gap was noticed.
    pub oldest_gap_since: Option<Timestamp>,
    /// Topics that are followed only because they were read.
    pub read_topics: u64,
    /// Kept carriers that were refused for good.
    pub rejected_carriers: u64,
    /// Carriers that wait for admission.
    pub deferred_carriers: u64,
    /// Rooms that wait for the hourly bound on new ones.
    pub rationed_rooms: u64,
    /// Rooms in which another account can redact or upgrade.
    pub controlled_rooms: u64,
    /// Topics that the operator had forgotten.
    pub forgotten_topics: u64,
}

/// Replication at a glance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MatrixStatus {
    /// The account, once the homeserver has named it.
    pub user_id: Option<String>,
    /// Whether the homeserver is answering, and accepts the token.
    pub connected: bool,
    /// When the last sync response was committed. An idle relay has one every 30 seconds.
    pub synced_at: Option<Timestamp>,
    /// The rooms.
    #[serde(flatten)]
    pub counts: RoomCounts,
    /// The publications that are not forwarded.
    pub outbox: Backlog,
    /// How many topics have records that no room carries, and that are sent only on an order.
    pub missing_topics: u64,
    /// The first of them.
    pub missing: Vec<Topic>,
    /// What the operator should look into, a sentence each.
    pub attention: Vec<String>,
}

/// Something that an operator can do to a room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RoomAction {
    /// Try now to join it and to fill its gap, and requeue its blocked publications.
    Retry,
    /// Stop looking for what is missing. The room stays incomplete.
    AcceptGap,
    /// Disregard a `Retry-After` of more than 24 hours.
    IgnoreRetryAfter,
    /// Read its whole history from the homeserver again.
    Rescan,
    /// Go through its kept carriers: verify the accepted, and submit the others to admission.
    Replay,
}

impl std::fmt::Display for RoomAction {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The rooms to which an action is applied, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoomOrder {
    /// From one to a hundred rooms.
    pub rooms: Vec<RoomTarget>,
    /// For the audit trail. Required to accept a gap or to ignore a delay.
    #[serde(default)]
    pub reason: Option<String>,
    /// Who is asking, by their own account.
    #[serde(default)]
    pub actor: Option<String>,
}

/// The topics to publish or to forget.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicOrder {
    /// A topic key, or a prefix and `*`.
    pub pattern: TopicPattern,
}

/// What became of a [`TopicOrder`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TopicResult {
    /// How many topics it applies to.
    pub topics: usize,
}

/// A room as the operator last saw it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoomTarget {
    /// Its number.
    pub room: RoomNumber,
    /// Its revision then.
    pub revision: i64,
    /// For a replay: the `next` of the batch before.
    #[serde(default)]
    pub after: i64,
}

/// What became of a [`RoomTarget`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoomResult {
    /// The room's number.
    pub room: RoomNumber,
    /// Why nothing was done. Absent if the action was applied.
    #[serde(flatten)]
    pub objection: Option<Objection>,
    /// What a replay found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replayed>,
}

/// Why an action was not applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objection {
    /// A stable code.
    pub error: String,
    /// The cause, and what to do instead.
    pub message: String,
}

/// One batch of a replay.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replayed {
    /// Sources whose bytes still verify as their record.
    pub verified: u64,
    /// Sources whose bytes do not.
    pub damaged: u64,
    /// Refused carriers that were now accepted.
    pub admitted: u64,
    /// Refused carriers that still are.
    pub refused: u64,
    /// Carriers of the room that are no longer kept. With any, the replay is incomplete.
    pub pruned: u64,
    /// Where the next batch starts. Absent after the last.
    pub next: Option<i64>,
}

/// An action that was applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    /// When.
    pub at: Timestamp,
    /// Who held the operator token, by their own account.
    pub actor: String,
    /// What they did.
    pub action: RoomAction,
    /// Why.
    pub reason: Option<String>,
    /// The room just before, with its revision, its gap and any delay that was demanded.
    pub before: RoomReport,
}
