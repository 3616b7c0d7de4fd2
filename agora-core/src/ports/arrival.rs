//! What admission hands to a store.

use bytes::Bytes;
use jiff::Timestamp;

use super::ClaimNonce;
use crate::policy::Bound;
use crate::{Fingerprint, Record, RecordId, Refusal, Topic};

/// The contents of an [`Admitted`](crate::Admitted) record.
#[derive(Debug)]
#[non_exhaustive]
pub struct Arrival {
    /// What to index it by.
    pub entry: IndexEntry,
    /// The bytes to store and serve: the canonical form with this relay's stamps.
    pub body: Bytes,
    /// The time in its stamp.
    pub received_at: Timestamp,
    /// Its `authored/at`, if that is too far ahead for it to be shown yet.
    pub premature: Option<Timestamp>,
    /// The records that it points to.
    pub references: Vec<Reference>,
    /// The nonce that it spends, if it has a scoped claim.
    pub claim: Option<ClaimNonce>,
    /// What it recommends, if it is a moderation marker.
    pub verdict: Option<Verdict>,
    /// A copy that is not revoked replaces one that was signed under a revoked delegation.
    pub is_revoked: bool,
    /// Whether retention will spare it.
    pub is_pinned: bool,
    /// It is stored only if each of these has room beside the pinned records.
    pub bounds: Vec<Bound>,
    /// If it goes into the outbox, the [intent](super::Transport::intent) to store with it.
    pub publish: Option<std::sync::Arc<str>>,
}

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
}

/// A pointer to another record in the same topic. One that was evicted counts as there.
#[derive(Debug)]
pub struct Reference {
    /// The record that is meant.
    pub target: RecordId,
    /// The outcome if the target is missing. With `None`, the record is stored as dangling.
    pub if_missing: Option<Refusal>,
}

/// A marker's recommendation. It has an effect while its author is a trusted moderator.
#[derive(Debug, Clone, Copy)]
pub struct Verdict {
    /// The record that it is about, which may arrive later.
    pub target: RecordId,
    /// To hide, or to show again.
    pub hide: bool,
    /// The marker's `authored/at`. The latest verdict holds.
    pub decided_at: Timestamp,
}
