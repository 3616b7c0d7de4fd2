//! What a plan needs to know of a store.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use jiff::Timestamp;

use super::standing::Flags;
use crate::entry::{IndexEntry, Key, Position, Verdict, Withdrawn};
use crate::policy::{Cohort, Protections, Tally};
use crate::{Fingerprint, RecordId, Removal, Topic};

/// What to look up.
#[derive(Debug, Default)]
pub struct Needs {
    /// As `ids`, and the body of each that is held.
    pub offered: Vec<RecordId>,
    /// The record or the tombstone of each, the verdicts on it, and whether it is awaited.
    pub ids: Vec<RecordId>,
    /// The records that supersede each id, in the topic and by the author beside it.
    pub superseding: Vec<(RecordId, Topic, Fingerprint)>,
    /// Which of these a withdrawal has noted.
    pub withdrawn: Vec<Withdrawn>,
    /// Who spent each of these nonces.
    pub nonces: Vec<Fingerprint>,
    /// What each cohort has of the kinds before it. The whole store counts its pins by itself.
    pub pinned: Vec<(Vec<String>, Cohort)>,
}

impl Needs {
    /// For these records alone.
    pub fn of(ids: impl IntoIterator<Item = RecordId>) -> Self {
        Self { ids: ids.into_iter().collect(), ..Self::default() }
    }
}

/// The answer to [`Needs`], and what a store always has at hand.
#[derive(Debug, Clone)]
pub struct Facts<'a> {
    /// The last position that was given out.
    pub head: Position,
    /// When the store was restored from backups, oldest first.
    pub restorations: &'a [Restoration],
    /// The topics that are protected whatever the rules.
    pub protections: &'a Protections,
    /// Records that are held.
    pub held: HashMap<RecordId, Held>,
    /// The bodies of those that are offered again.
    pub bodies: HashMap<RecordId, Bytes>,
    /// Records that are gone.
    pub gone: HashMap<RecordId, Tombstone>,
    /// The verdicts of the operator and of trusted moderators, by their targets.
    pub verdicts: HashMap<RecordId, Vec<Verdict>>,
    /// Ids that some record supersedes or withdraws, whoever wrote it. Few are, and the rest need
    /// no closer look.
    pub awaited: HashSet<RecordId>,
    /// What is taken back when it arrives.
    pub withdrawn: HashSet<Withdrawn>,
    /// The record that spent each nonce.
    pub nonces: HashMap<Fingerprint, RecordId>,
    /// The pinned records of each cohort.
    pub pinned: HashMap<Cohort, Tally>,
}

impl<'a> Facts<'a> {
    /// Before anything is looked up.
    pub fn new(
        head: Position,
        restorations: &'a [Restoration],
        protections: &'a Protections,
    ) -> Self {
        Self {
            head,
            restorations,
            protections,
            held: HashMap::new(),
            bodies: HashMap::new(),
            gone: HashMap::new(),
            verdicts: HashMap::new(),
            awaited: HashSet::new(),
            withdrawn: HashSet::new(),
            nonces: HashMap::new(),
            pinned: HashMap::new(),
        }
    }
}

/// A stored record, without its body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Held {
    /// What follows from the record alone.
    pub entry: IndexEntry,
    /// What the store knows it by, for as long as it is held.
    pub key: Key,
    /// Its place in delivery.
    pub position: Position,
    /// Where a reader who names this record goes on: the earliest place at which it may have
    /// been delivered.
    pub resume: Position,
    /// What keeps it from being shown.
    pub flags: Flags,
    /// Its `authored/at`, while it is premature.
    pub due: Option<Timestamp>,
    /// When it was first received.
    pub received_at: Timestamp,
}

/// What remains of a record that was removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tombstone {
    /// The record's id.
    pub id: RecordId,
    /// Its topic.
    pub topic: Topic,
    /// As [`Held::resume`].
    pub resume: Position,
    /// Why it went.
    pub reason: Removal,
    /// When.
    pub removed_at: Timestamp,
}

/// A store's first start after it was restored. Readers may have had records past `head` that it
/// no longer knows of.
#[derive(Debug, Clone, Copy)]
pub struct Restoration {
    /// The backup's last position.
    pub head: Position,
    /// When.
    pub at: Timestamp,
}
