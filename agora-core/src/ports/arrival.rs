//! What admission hands to a store.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

use super::Destination;
use crate::scoped_claim::ClaimNonce;
use crate::{Author, Fingerprint, Record, RecordId, Refusal, Topic};

/// The contents of an [`Admitted`](crate::Admitted) record.
#[derive(Debug)]
pub struct Arrival {
    /// What to index it by.
    pub entry: IndexEntry,
    /// The bytes to store and serve: the canonical form with this relay's stamps.
    pub body: Bytes,
    /// The time in its stamp.
    pub(crate) received_at: Timestamp,
    pub(crate) authored_at: Timestamp,
    pub(crate) author: Author,
    pub(crate) source: Source,
    pub(crate) references: Vec<Reference>,
    /// The nonce that it spends, if it has a scoped claim.
    pub(crate) claim: Option<ClaimNonce>,
    /// What it recommends, if it is a moderation marker.
    pub(crate) verdict: Option<Verdict>,
    /// Where it is to go if it may, each with the [intent](super::Transport::intent) to keep.
    pub(crate) routes: Vec<(Destination, Arc<str>)>,
}

/// Who offered a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A client, at this address if that is known.
    Client(Option<IpAddr>),
    /// The transport of this name.
    Transport(&'static str),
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

    /// Its author and its delegation, either of which may be revoked.
    pub fn signers(&self) -> (Fingerprint, Option<Fingerprint>) {
        (self.author, self.delegation)
    }
}

/// A pointer to another record in the same topic. One that was evicted counts as there.
#[derive(Debug)]
pub(crate) struct Reference {
    pub(crate) target: RecordId,
    /// The outcome if the target is missing. With `None`, the record is stored as dangling.
    pub(crate) if_missing: Option<Refusal>,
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
