//! The log of records.

use std::collections::BTreeMap;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::scan::{Census, Revisions, Row, Scan, Selection, Slice, Which};
use super::{Cosignings, Edit, Key, Outbox, Position, Sets, StoreError, TopicLogs, TransportState};
use crate::plan::{Changes, Decision, Planner, Tombstone, Write};
use crate::policy::{Cohort, Protections, Tally};
use crate::{Fingerprint, Outcome, RecordId, Topic, TopicPattern, Trouble};

/// Tells one run of a store from every other, also from those of its copies.
pub type RunId = [u8; 16];

/// A store. When a call that changes it returns `Ok`, the change survives a crash or a power cut.
/// After an `Err` it is absent or there as a whole, so the call can be repeated. Dropping the
/// future may or may not cancel it.
#[async_trait]
pub trait Store: Cosignings + TopicLogs + Outbox + Sets + TransportState {
    /// The last position given out and on disk. It moves before any caller is answered.
    fn head(&self) -> Position;

    /// The run that gave out `position`. A copy of the store that is put back has other runs
    /// past its own head.
    fn run_at(&self, position: Position) -> RunId;

    /// The topics that are protected whatever the rules. One is here before its records are.
    fn protections(&self) -> &Protections;

    /// How many reads it serves at once: three or more.
    fn readers(&self) -> usize;

    /// What is wrong with it.
    fn troubles(&self) -> Vec<Trouble>;

    /// Has `listener` called after each commit, once `head` has moved. Only the first one counts.
    fn on_commit(&self, listener: CommitListener);

    /// Plans all later writes with `planner`. Whoever's standing this changes is
    /// [unsettled](Store::unsettled).
    async fn adopt(&self, planner: Planner) -> Result<(), StoreError>;

    /// Plans and applies `write`, and `checkpoint` with it, in one transaction. Offers without a
    /// checkpoint share transactions, and are [`StoreError::Busy`] if too many wait.
    async fn write(
        &self,
        write: Write,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Vec<Outcome>, StoreError>;

    /// Removes the last copies of what was erased from the files. False if a reader, such as a
    /// backup, still needs them.
    async fn scrub(&self) -> Result<bool, StoreError>;

    /// Does a bounded part of the tidying: forgets what was evicted before `evicted_before`, and
    /// returns free space to the disk. True if there is more to do.
    async fn tidy(&self, evicted_before: Timestamp) -> Result<bool, StoreError>;

    /// Forgets which records were withdrawn, but for the latest `keep`, and says how many it did.
    async fn forget_withdrawn(&self, keep: u64) -> Result<u64, StoreError>;

    /// Authors and delegations whose records and verdicts may not yet follow the policy.
    async fn unsettled(&self) -> Result<Vec<Fingerprint>, StoreError>;

    /// Notes that those of `signers` do.
    async fn settled(&self, signers: Vec<Fingerprint>) -> Result<(), StoreError>;

    /// The record with this id, or its tombstone.
    async fn find(&self, id: RecordId) -> Result<Option<Found>, StoreError>;

    /// The next matches of a selection.
    async fn scan(&self, scan: Scan<'_>) -> Result<Slice, StoreError>;

    /// How many records past the position `after` match in each topic. It looks at `most` records
    /// at most, unless counters have the answer.
    async fn count(
        &self,
        selection: Selection<'_>,
        after: Position,
        most: usize,
    ) -> Result<Census, StoreError>;

    /// For each of `ids` that has any, its direct replies that are shown and current. Of each
    /// record's replies, it looks at `most`.
    async fn replies(
        &self,
        ids: &[RecordId],
        most: usize,
    ) -> Result<BTreeMap<RecordId, u64>, StoreError>;

    /// The current revision of a record, and the last `most` by `authored/at`. `None` if it has
    /// none but itself.
    async fn revisions(&self, id: RecordId, most: usize) -> Result<Option<Revisions>, StoreError>;

    /// The first few hundred records of `among` after the place `after`.
    async fn list(&self, among: Shelf<'_>, after: u64) -> Result<Vec<Listed>, StoreError>;

    /// The ids of those of `keys` that are still held, in order.
    async fn ids(&self, keys: &[Key]) -> Result<Vec<RecordId>, StoreError>;

    /// The first few hundred records past `after` on which `signer` has given a verdict.
    async fn judged_by(
        &self,
        signer: Fingerprint,
        after: Option<RecordId>,
    ) -> Result<Vec<RecordId>, StoreError>;

    /// The first few hundred decisions on records past `after`, by id. Each record has one: an
    /// erasure, or else the verdict that holds.
    async fn decisions(&self, after: Option<RecordId>) -> Result<Decisions, StoreError>;

    /// The topics of `pattern` past `after` that hold any of `which`, by their keys' bytes.
    async fn topics(
        &self,
        pattern: &TopicPattern,
        which: Which,
        after: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<TopicSummary>, StoreError>;

    /// How much `cohort` holds.
    async fn tally(&self, cohort: &Cohort) -> Result<Tally, StoreError>;

    /// How much the whole store holds and takes.
    async fn usage(&self) -> Result<Usage, StoreError>;

    /// What the files in its directory take, its own and all others.
    async fn disk(&self) -> Result<super::Disk, StoreError>;

    /// The ten topics that hold the most bytes. Where topics are many, it may be a minute old.
    async fn largest_topics(&self) -> Result<Vec<TopicSummary>, StoreError>;

    /// The outcomes that [`Write::Offer`] would have now. Nothing is changed.
    async fn rehearse(&self, records: Vec<crate::Admitted>) -> Result<Vec<Outcome>, StoreError>;
}

/// What commits with a transport's records: edits to its state, made from their outcomes. It runs
/// on the writer's task, so it must not wait.
pub type Checkpoint = Box<dyn FnOnce(&[Outcome]) -> Vec<Edit> + Send>;

/// Runs on the writer's task, so it must not wait.
pub type CommitListener = Box<dyn Fn(&Commit<'_>) + Send + Sync>;

/// What a commit did.
#[derive(Debug)]
pub struct Commit<'a> {
    /// The head before it.
    pub after: Position,
    /// Its plan.
    pub changes: &'a Changes,
}

/// What a store knows under an id.
#[derive(Debug, Clone)]
pub enum Found {
    /// The record, and [where a reader who names it goes on](crate::plan::Held::resume).
    Record(Row, Position),
    /// Its tombstone.
    Gone(Tombstone),
}

/// Records that one index gives in order.
#[derive(Debug, Clone, Copy)]
pub enum Shelf<'a> {
    /// A cohort's: a topic's by position, and the whole store's by key.
    Cohort(&'a Cohort, Which),
    /// Those by an author, or under a delegation, by position.
    Signer(Fingerprint),
    /// The premature ones that are dated up to this time, earliest first. It has no places.
    Due(Timestamp),
}

/// A record on a [`Shelf`].
#[derive(Debug, Clone)]
pub struct Listed {
    /// Its place there.
    pub place: u64,
    /// Its key.
    pub key: Key,
    /// Its topic.
    pub topic: Topic,
    /// Its `record/kind`.
    pub kind: String,
    /// The length of its canonical form.
    pub size: u64,
    /// When it was first received.
    pub received_at: Timestamp,
    /// Whether it is pending or blocked in the outbox.
    pub is_unsent: bool,
}

/// A part of all the decisions.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Decisions {
    /// By their records' ids.
    pub decisions: Vec<Decision>,
    /// The `since` of the next part, if there may be one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<RecordId>,
}

/// A topic in the list of topics.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSummary {
    /// Its key.
    #[serde(rename = "topic/key")]
    pub topic: Topic,
    /// Its records.
    pub count: u64,
    /// The bytes of their canonical forms.
    pub bytes: u64,
    /// Whether it is for token holders alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    /// Whether it is protected, and is sent to other relays all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// Negentropy's fingerprint of all its records, in base64url. A store leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// What it got by this time it has evicted, and no longer knows by id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forgotten_until: Option<Timestamp>,
}

/// How much a store holds and takes.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Usage {
    /// Its records.
    #[serde(flatten)]
    pub held: Tally,
    /// Topics that hold records.
    pub topics: u64,
    /// The part of its database that is in use.
    #[serde(skip)]
    pub used_bytes: u64,
}
