//! What a store knows a record by, apart from its bytes.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{Digest, Fingerprint, Record, RecordId, Relation, Topic, time};

/// A place in the order of delivery, across all topics. The first is 1, and none is ever reused.
pub type Position = u64;

/// What a store knows a record by: the position that it first had.
pub type Key = u64;

/// The name under which the outbox keeps what is to go to one place.
pub type Destination = Arc<str>;

/// What a store indexes a record by. It follows from the record alone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IndexEntry {
    /// Its id.
    pub id: RecordId,
    /// Its topic.
    pub topic: Topic,
    /// Its `record/kind`.
    pub kind: String,
    /// Its author.
    pub author: Fingerprint,
    /// The id of the delegation that it was signed under.
    pub delegation: Option<Fingerprint>,
    /// Its subjects, sorted, each once.
    pub subjects: Vec<Fingerprint>,
    /// Its tags, sorted, each as it is known in all topics and in its own.
    pub tags: Vec<Fingerprint>,
    /// Its `authored/at` in Unix milliseconds, rounded down.
    pub authored: i64,
    /// Its `record/parent`.
    pub parent: Option<RecordId>,
    /// Its `record/supersedes`.
    pub supersedes: Option<RecordId>,
    /// The records that it names, if it is a withdrawal.
    pub withdraws: Vec<RecordId>,
    /// The length of its canonical form.
    pub size: u64,
}

/// A record that is taken back if it is the withdrawer's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Withdrawn {
    /// Its id.
    pub id: RecordId,
    /// Stands for the withdrawal's topic, author and delegation.
    pub by: Fingerprint,
}

impl IndexEntry {
    /// The entry for `record`.
    pub fn of(record: &Record) -> Self {
        let mut subjects: Vec<_> = record.subjects().map(|about| about.fingerprint()).collect();
        subjects.sort_unstable();
        subjects.dedup();
        let in_both =
            |tag| [None, Some(record.topic())].map(|topic| Fingerprint::of_tag(tag, topic));
        let mut tags: Vec<_> = record.tags().flat_map(in_both).collect();
        tags.sort_unstable();
        tags.dedup();
        Self {
            id: record.id(),
            topic: record.topic().clone(),
            kind: record.kind().to_owned(),
            author: record.author().fingerprint(),
            delegation: record.delegation().map(|proof| Fingerprint::of_signer(proof.id())),
            subjects,
            tags,
            authored: time::millisecond(record.authored_at()),
            parent: record.reference(Relation::Parent),
            supersedes: record.reference(Relation::Supersedes),
            withdraws: record.withdrawn_ids(),
            size: record.canonical().len() as u64,
        }
    }

    /// Its author and its delegation, either of which may be revoked.
    pub fn signers(&self) -> (Fingerprint, Option<Fingerprint>) {
        (self.author, self.delegation)
    }

    /// What it takes back.
    pub(crate) fn withdrawn(&self) -> impl Iterator<Item = Withdrawn> {
        self.withdraws.iter().map(|id| Withdrawn { id: *id, by: self.withdrawer(self.delegation) })
    }

    /// What would take it back: its author's withdrawal, or one under its own delegation.
    pub fn exposures(&self) -> impl Iterator<Item = Withdrawn> {
        let delegations = [None].into_iter().chain(self.delegation.map(Some));
        delegations.map(|delegation| Withdrawn { id: self.id, by: self.withdrawer(delegation) })
    }

    fn withdrawer(&self, delegation: Option<Fingerprint>) -> Fingerprint {
        let delegation = delegation.map_or([0; 16], |id| id.0);
        let parts = [&self.author.0[..], &delegation, self.topic.as_str().as_bytes()];
        Fingerprint(Digest::of_parts(parts).0.as_chunks().0[0])
    }
}

/// The operator's word on a record, or a marker's recommendation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Verdict {
    /// The record that it is about, which may arrive later.
    pub target: RecordId,
    /// To hide, or to show again.
    pub hide: bool,
    /// The marker's author. `None` for the operator.
    pub moderator: Option<Fingerprint>,
    /// The marker's id.
    pub marker: Option<RecordId>,
    /// The delegation that the marker was signed under.
    pub delegation: Option<Fingerprint>,
    /// The marker's `authored/at`, to the millisecond.
    pub at: Timestamp,
}
