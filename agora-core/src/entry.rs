//! What a store knows a record by, apart from its bytes.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{Fingerprint, Record, RecordId, Topic};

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
    /// The length of its canonical form.
    pub size: u64,
}

impl IndexEntry {
    /// The entry for `record`.
    pub fn of(record: &Record) -> Self {
        let mut subjects: Vec<_> = record.subjects().map(|about| about.fingerprint()).collect();
        subjects.sort_unstable();
        subjects.dedup();
        Self {
            id: record.id(),
            topic: record.topic().clone(),
            kind: record.kind().to_owned(),
            author: record.author().fingerprint(),
            delegation: record.delegation().map(|proof| Fingerprint::of_signer(proof.id())),
            subjects,
            size: record.canonical().len() as u64,
        }
    }

    /// Its author and its delegation, either of which may be revoked.
    pub fn signers(&self) -> (Fingerprint, Option<Fingerprint>) {
        (self.author, self.delegation)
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
