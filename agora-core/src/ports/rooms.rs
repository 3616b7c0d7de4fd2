//! What replication through Matrix keeps on disk: rooms, the sync token, which events were seen
//! and which are known to be missing, and the event behind every record.
//!
//! The store is also the schedule. Each room says when it next needs work, so that nothing about
//! a backlog is held in memory and a restart resumes where the last commit ended.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AuditEntry, RoomCounts, RoomFilter, RoomState, StoreError};
use crate::{RecordId, Refusal, Topic};

/// The most carriers that wait for admission. A further one leaves its room incomplete.
pub const MAX_DEFERRED: u64 = 10_000;

/// The store's own number for a topic's room under one domain. Never reused.
pub type RoomNumber = i64;

/// A topic's room under one domain, whether or not it has been found yet.
#[derive(Clone, Debug)]
pub struct Room {
    /// Its number in this store.
    pub number: RoomNumber,
    /// The topic that it carries.
    pub topic: Topic,
    /// The server name in its alias.
    pub domain: String,
    /// Its Matrix id, once known.
    pub room_id: Option<String>,
    /// Whether the account is a member, and the room passed inspection.
    pub joined: bool,
    /// Whether the configuration names the topic.
    pub listed: bool,
    /// Whether this relay has published to the topic.
    pub written: bool,
    /// Changes with everything that an operator's decision could rest on.
    pub revision: i64,
    /// The other members in one word.
    pub state: RoomState,
    /// Why the room cannot be used.
    pub blocked: Option<String>,
    /// What last went wrong.
    pub trouble: Option<String>,
    /// When to look for it, or to read its history. `None`: no work is planned.
    pub due_at: Option<Timestamp>,
    /// Requests that failed in a row.
    pub failures: u32,
    /// Walks through its history that ended with the gap unchanged.
    pub fruitless: u32,
    /// Since when it has had a gap.
    pub gap_since: Option<Timestamp>,
    /// A delay that the homeserver demanded while this room's history was read.
    pub hold: Option<Hold>,
    /// How many of its carriers retention or a bound has removed.
    pub pruned: u64,
}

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

/// What is known to be absent from a room's history.
#[derive(Clone, Debug, Default)]
pub struct Gap {
    /// Events that others name as predecessors and that were not seen.
    pub missing: u64,
    /// The least and the greatest depth among the events that name them.
    pub named_at: Option<(i64, i64)>,
    /// Further missing events, which the operator has given up.
    pub accepted: u64,
    /// The walk to continue: spans come first, and the search for missing events last.
    pub walk: Option<Walk>,
}

/// A backward walk through a room's history. Its size does not depend on the distance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Walk {
    /// `None` until stored.
    pub id: Option<i64>,
    /// Where it ends.
    pub kind: WalkKind,
    /// The token of the next page. `None`: the room's newest event.
    pub from: Option<String>,
    /// The token at which a span ends.
    pub to: Option<String>,
    /// The least depth on the pages before `from`.
    pub depth: Option<i64>,
    /// Pages read so far.
    pub pages: u32,
    /// An earlier token. Meeting it again means that the tokens run in a circle.
    pub landmark: Option<String>,
    /// Whether the homeserver offered nothing after `from`.
    pub exhausted: bool,
}

/// The purpose of a [`Walk`].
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

/// A Matrix event that carried a record, or claimed to.
#[derive(Clone, Debug)]
pub struct Carrier {
    /// The event's id.
    pub event_id: String,
    /// The sender, as the homeserver vouches.
    pub sender: String,
    /// `v1` or `v2`.
    pub version: String,
    /// The relay that the event names. Nothing vouches for it.
    pub relay_id: Option<String>,
    /// The hops that the event claims.
    pub hops: u32,
    /// The envelope: as the event had it in v2, as the homeserver printed it in v1. `None` if it
    /// could not be unpacked.
    pub envelope: Option<Bytes>,
    /// What admission made of it.
    pub decision: Decision,
}

/// What admission made of a [`Carrier`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It is a source of this record.
    Accepted(RecordId),
    /// It is refused until an operator replays it.
    Rejected(Reason),
    /// It is refused for now, and will be tried again.
    Deferred(Reason),
}

/// A stable code, and the cause in words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// For programs.
    pub code: String,
    /// For people.
    pub message: String,
}

impl Reason {
    /// `message` under `code`.
    pub fn new(code: &str, message: impl std::fmt::Display) -> Self {
        Self { code: code.to_owned(), message: message.to_string() }
    }
}

impl From<&Refusal> for Decision {
    fn from(refusal: &Refusal) -> Self {
        let reason = Reason::new(refusal.code().as_str(), refusal.message());
        if refusal.is_deferred() { Self::Deferred(reason) } else { Self::Rejected(reason) }
    }
}

/// A [`Carrier`] as the store keeps it.
#[derive(Clone, Debug)]
pub struct KeptCarrier {
    /// Its place in the order of local admission.
    pub sequence: i64,
    /// The room that it came through.
    pub room: RoomNumber,
    /// That room's topic.
    pub topic: Topic,
    /// The Matrix id that the room had then.
    pub room_id: String,
    /// When it was first read.
    pub received_at: Timestamp,
    /// Whether its bytes differ from those that the record first came in.
    pub alternate: bool,
    /// The event. For an accepted v1 event, the envelope is the stored record's.
    pub carrier: Carrier,
}

/// A choice among kept carriers.
#[derive(Clone, Copy, Debug)]
pub enum CarrierSet {
    /// The sources of a record.
    Record(RecordId),
    /// All of a room.
    Room(RoomNumber),
    /// Those refused for good.
    Rejected,
    /// Those refused for now.
    Deferred,
}

/// What commits together with the records of one sync response, history page or replay. Its
/// accepted carriers match those records one to one, in order.
#[derive(Clone, Debug)]
pub struct RoomsCheckpoint {
    /// The time of the decisions.
    pub now: Timestamp,
    /// Where the next sync starts.
    pub sync_token: Option<String>,
    /// What was learnt about each room.
    pub batches: Vec<RoomBatch>,
}

/// Events of one room.
#[derive(Clone, Debug, Default)]
pub struct RoomBatch {
    /// The room.
    pub room: RoomNumber,
    /// Its Matrix id when the events were asked for. If it has another by the time of the commit,
    /// only the carriers are kept.
    pub room_id: String,
    /// The ids of all the events, of whatever type.
    pub seen: Vec<String>,
    /// Their predecessors outside the batch, each with the depth of an event that names it.
    pub named: Vec<(String, i64)>,
    /// Those of the events that are carriers, oldest first.
    pub carriers: Vec<Carrier>,
    /// How this moves the room's walks.
    pub progress: Option<Progress>,
    /// Why the room can no longer be used, if the events show that.
    pub blocked: Option<Reason>,
}

/// The effect of a [`RoomBatch`] on its room's walks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Sync left out the events between two tokens.
    Skipped {
        /// The later token.
        from: String,
        /// The earlier one. `None`: the room's beginning.
        to: Option<String>,
    },
    /// A page was read, and the walk now stands here.
    Walked(Walk),
    /// A page was read, and this walk is over.
    Finished(i64),
}

/// A change to a room that comes with no events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoomChange {
    /// The account is in this room, and the room is fit for use.
    Joined {
        /// Its Matrix id.
        room_id: String,
        /// Whether to read its history, unless the account was a member all along.
        read: bool,
    },
    /// The room cannot be used. Look again at `retry_at`.
    Blocked {
        /// Why.
        reason: Reason,
        /// When to look again.
        retry_at: Timestamp,
    },
    /// A request failed.
    Failed {
        /// How.
        trouble: String,
        /// When to make it again.
        retry_at: Timestamp,
    },
    /// The homeserver demanded a delay.
    Held(Hold),
    /// A walk ended and the gap remains. Ignored unless the room still has this revision.
    Fruitless {
        /// The revision that the verdict rests on.
        revision: i64,
        /// What the operator is told.
        trouble: String,
        /// When to walk again. `None`: when the operator says so, or the gap changes.
        retry_at: Option<Timestamp>,
        /// Whether the search goes on from where it stands, or starts at the newest event.
        resume: bool,
    },
    /// Nothing is left to look for. Ignored unless the room still has this revision.
    Recovered {
        /// The revision that the verdict rests on.
        revision: i64,
    },
}

/// Why a topic is followed, besides being listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// The relay publishes to it.
    Written,
    /// Someone read it. At most `limit` topics are followed for this reason alone, and one that
    /// has no room gives way to a newer one.
    Read {
        /// How many.
        limit: u32,
    },
}

/// What the configuration says to follow.
#[derive(Clone, Debug)]
pub struct Following {
    /// The server names under which each topic has a room.
    pub domains: Vec<String>,
    /// The topics to follow from the start.
    pub listed: Vec<Topic>,
    /// Whether topics that were only read stay followed.
    pub keep_read: bool,
}

/// Storage for replication through Matrix. A write is durable when it returns.
#[async_trait]
pub trait RoomStore: Send + Sync + 'static {
    /// Follows the listed topics and those that were written, under exactly these domains. Any
    /// other room is set aside with all that is known of it.
    async fn configure(&self, following: Following, now: Timestamp) -> Result<(), StoreError>;

    /// Moves what is due after `now` earlier by `step`: rooms, holds and the outbox's lanes.
    /// Whatever is then still more than `horizon` away becomes due.
    async fn set_back(
        &self,
        step: Duration,
        now: Timestamp,
        horizon: Duration,
    ) -> Result<(), StoreError>;

    /// Notes the account in use and returns its sync token. A room that is not among its
    /// `memberships` is joined again. Under another account than the last, there is no token, and
    /// every room is.
    async fn sign_in(
        &self,
        user_id: &str,
        memberships: Vec<String>,
        now: Timestamp,
    ) -> Result<Option<String>, StoreError>;

    /// Follows `topic` under `domains`, unless the limit of [`Interest::Read`] forbids it.
    async fn follow(
        &self,
        topic: &Topic,
        interest: Interest,
        domains: &[String],
        now: Timestamp,
    ) -> Result<(), StoreError>;

    /// Followed rooms that match, by number.
    async fn rooms(&self, filter: &RoomFilter) -> Result<Vec<Room>, StoreError>;

    /// Followed rooms with work planned, soonest first: joined ones, or those yet to be joined.
    async fn due_rooms(&self, joined: bool, limit: usize) -> Result<Vec<Room>, StoreError>;

    /// What is absent from a room's history.
    async fn gap(&self, room: RoomNumber) -> Result<Gap, StoreError>;

    /// The hold that lasts longest, whether or not it has passed.
    async fn longest_hold(&self) -> Result<Option<Hold>, StoreError>;

    /// Applies `change`.
    async fn change(
        &self,
        room: RoomNumber,
        change: RoomChange,
        now: Timestamp,
    ) -> Result<(), StoreError>;

    /// Up to `limit` carriers whose sequence is past `after`, in that order.
    async fn carriers(
        &self,
        set: CarrierSet,
        after: i64,
        limit: usize,
    ) -> Result<Vec<KeptCarrier>, StoreError>;

    /// Carries out an operator's action and adds it to the audit trail, both or neither. False if
    /// the room no longer has the entry's revision.
    async fn amend(&self, entry: AuditEntry) -> Result<bool, StoreError>;

    /// The newest `limit` entries of the audit trail, newest first.
    async fn audit_trail(&self, limit: usize) -> Result<Vec<AuditEntry>, StoreError>;

    /// Totals over the followed rooms.
    async fn room_counts(&self) -> Result<RoomCounts, StoreError>;
}
