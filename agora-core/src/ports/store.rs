//! The log of records.

use std::error::Error;
use std::ops::{Add, AddAssign};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Edit, Outbox, TransportState};
use crate::policy::Cohort;
use crate::{
    Admitted, Code, Filter, Fingerprint, Outcome, RecordId, Refusal, Scope, Topic, TopicPattern,
};

/// A place in the order of admission, across all topics. The first is 1, and none is ever reused.
pub type Position = u64;

/// Tells one store from another, and from its own restored backup.
pub type StoreId = [u8; 16];

/// A store. When a call that changes it returns `Ok`, the change survives a crash or a power cut.
/// After an `Err` it is absent or there as a whole, so the call can be repeated. Dropping the
/// future may or may not cancel it.
#[async_trait]
pub trait Store: Outbox + TransportState {
    /// This store's identity.
    fn id(&self) -> StoreId;

    /// The last position given out and on disk. It moves before any caller is answered.
    fn head(&self) -> Position;

    /// Why the last write failed, until one succeeds.
    fn fault(&self) -> Option<String>;

    /// Has `listener` called after each commit that gave out positions, once `head` has moved.
    /// Only the first listener counts.
    fn on_commit(&self, listener: CommitListener);

    /// Stores `records` in order, with their index and outbox rows and with `checkpoint`, in one
    /// transaction. Without a checkpoint, a full queue is [`StoreError::Busy`]; with one, the call
    /// waits for room.
    async fn append(
        &self,
        records: Vec<Admitted>,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Vec<Outcome>, StoreError>;

    /// The record with this id, or its tombstone.
    async fn find(&self, id: RecordId) -> Result<Option<Found>, StoreError>;

    /// Matching records in order of position, flagged or not, from one snapshot.
    async fn scan(&self, scan: Scan<'_>) -> Result<Slice, StoreError>;

    /// The position of the record that has `count` later ones of `cohort` up to `through`.
    async fn look_back(
        &self,
        cohort: &Cohort,
        through: Position,
        count: usize,
    ) -> Result<Option<Position>, StoreError>;

    /// Topics that hold records, in the order of their keys' bytes.
    async fn topics(
        &self,
        after: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<TopicSummary>, StoreError>;

    /// How much `cohort` holds.
    async fn tally(&self, cohort: &Cohort) -> Result<Tally, StoreError>;

    /// How much the whole store holds and takes.
    async fn usage(&self) -> Result<Usage, StoreError>;

    /// The first few hundred records of `cohort` after `after`.
    async fn oldest(&self, cohort: &Cohort, after: Position) -> Result<Vec<Candidate>, StoreError>;

    /// Replaces the records at `positions` with tombstones. Returns what it removed.
    async fn evict(&self, positions: Vec<Position>, now: Timestamp) -> Result<Tally, StoreError>;

    /// Removes a record's bytes from the files, and leaves a tombstone for good. False if the id
    /// is unknown.
    async fn erase(&self, id: RecordId, now: Timestamp) -> Result<bool, StoreError>;

    /// Does a bounded part of the tidying: forgets what was evicted before `evicted_before`, and
    /// returns free space to the disk. True if there is more to do.
    async fn tidy(&self, evicted_before: Timestamp) -> Result<bool, StoreError>;

    /// Gives new positions to a bounded number of premature records dated up to `due`. True if
    /// there were any.
    async fn release(&self, due: Timestamp) -> Result<bool, StoreError>;

    /// Notes the operator's verdict, which outranks every moderator's.
    async fn set_hidden(&self, id: RecordId, hidden: bool) -> Result<(), StoreError>;

    /// Takes note of the parts of policy that its own queries need.
    async fn adopt(&self, standing: Standing) -> Result<(), StoreError>;
}

/// A store's failure.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// Too much is waiting. Try again shortly.
    #[error("the store has too many writes waiting")]
    Busy,
    /// Reads go on, and writes will once there is room.
    #[error("the disk is full")]
    Full,
    /// It is shutting down.
    #[error("the store is closed")]
    Closed,
    /// What is stored makes no sense. Only a restore helps.
    #[error("the database is damaged: {0}")]
    Corrupt(String),
    /// The driver or the disk failed.
    #[error("the database failed: {0}")]
    Failed(Arc<dyn Error + Send + Sync>),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Busy | StoreError::Closed => Code::Overloaded.because(error),
            StoreError::Full => Code::StorageFull.because("the relay's disk is full"),
            StoreError::Corrupt(_) | StoreError::Failed(_) => {
                tracing::error!(%error, "a request failed in the store");
                Code::Internal.because("the relay's store failed; its log has the cause")
            }
        }
        .for_now()
    }
}

/// What commits with a transport's records: edits to its state, made from their outcomes. It runs
/// on the writer's task, so it must not wait.
pub type Checkpoint = Box<dyn FnOnce(&[Outcome]) -> Vec<Edit> + Send>;

/// Runs on the writer's task, so it must not wait.
pub type CommitListener = Box<dyn Fn(&Commit) + Send + Sync>;

/// What a commit added.
#[derive(Debug, Default)]
pub struct Commit {
    /// Topics with new positions, each once.
    pub topics: Vec<Topic>,
    /// Topics with new rows in the outbox, each once.
    pub queued: Vec<Topic>,
}

/// What a store knows under an id.
#[derive(Debug, Clone)]
pub enum Found {
    /// The record.
    Record(Row),
    /// Its tombstone.
    Gone {
        /// Where it stood.
        position: Position,
        /// Its topic.
        topic: Topic,
        /// Why it went.
        reason: Removal,
    },
}

/// Why a record is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    /// A sweep evicted it.
    RetentionExpired,
    /// The operator erased it.
    RemovedByPolicy,
}

/// A stored record.
#[derive(Debug, Clone)]
pub struct Row {
    /// Its position.
    pub position: Position,
    /// Its id.
    pub id: RecordId,
    /// Its topic.
    pub topic: Topic,
    /// Its author.
    pub author: Fingerprint,
    /// The id of the delegation that it was signed under.
    pub delegation: Option<Fingerprint>,
    /// What the store knows against it.
    pub marks: Marks,
    /// Its bytes as they are served.
    pub body: Bytes,
}

/// What a store knows against a record.
#[derive(Debug, Clone, Copy, Default)]
pub struct Marks {
    /// It is dated ahead, and not yet released.
    pub premature: bool,
    /// The operator or a trusted moderator hid it.
    pub hidden: bool,
    /// It points to a record that has not arrived in its topic.
    pub dangling: bool,
}

/// A request for part of the log.
#[derive(Debug, Clone, Copy)]
pub struct Scan<'a> {
    /// Whose records.
    pub scope: &'a Scope,
    /// Which of them.
    pub filter: &'a Filter,
    /// The first position is past this one.
    pub after: Position,
    /// The last position is this one at most.
    pub through: Position,
    /// The most rows to return.
    pub limit: usize,
}

/// The answer to a [`Scan`].
#[derive(Debug)]
pub struct Slice {
    /// Every match up to `examined_through`.
    pub rows: Vec<Row>,
    /// Short of the scan's `through` if the limit was reached, or the store's own limit on work.
    pub examined_through: Position,
    /// The last position that retention may have removed from the scope, or 0.
    pub pruned_through: Position,
}

/// A number of records, and the bytes of their canonical forms.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// How many.
    pub records: u64,
    /// How large.
    pub bytes: u64,
}

impl Tally {
    /// One record of this size.
    pub fn of_one(bytes: u64) -> Self {
        Self { records: 1, bytes }
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self {
            records: self.records.saturating_sub(other.records),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { records: self.records + other.records, bytes: self.bytes + other.bytes }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// A topic in the list of topics.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSummary {
    /// Its key.
    #[serde(rename = "topic/key")]
    pub topic: Topic,
    /// Its records, flagged ones included.
    pub count: u64,
    /// The bytes of their canonical forms.
    pub bytes: u64,
}

/// How much a store holds and takes.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Usage {
    /// Its records.
    #[serde(flatten)]
    pub held: Tally,
    /// Topics that hold records.
    pub topics: u64,
    /// The size of its files.
    pub disk_bytes: u64,
}

/// A record, as a sweep sees it.
#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    /// Its position.
    pub position: Position,
    /// The length of its canonical form.
    pub size: u64,
    /// The time in its stamp.
    pub received_at: Timestamp,
    /// Whether its kind is pinned.
    pub is_pinned: bool,
    /// Whether it is pending or blocked in the outbox.
    pub is_unsent: bool,
}

/// The parts of policy that a store's queries need.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    /// Authors whose verdicts count, unless they are revoked.
    pub moderators: Vec<Fingerprint>,
    /// Revoked authors and delegations.
    pub revoked: Vec<Fingerprint>,
    /// Pinned kinds, each with the topics that it is pinned in.
    pub pins: Vec<(TopicPattern, String)>,
}
