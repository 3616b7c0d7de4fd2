//! What a plan changes.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

use super::facts::{Held, Tombstone};
use super::revisions::Link;
use crate::entry::{Destination, Key, Position, Verdict, Withdrawn};
use crate::policy::Protection;
use crate::{Fingerprint, RecordId, Topic};

/// To be applied all or none. Where two members speak of the same row, the later one holds.
#[derive(Debug, Default)]
pub struct Changes {
    /// The last position that is given out, if any is.
    pub head: Option<Position>,
    /// Records that come, change or go, each once.
    pub records: Vec<Change>,
    /// Records that go, also in the plan that stores them, and when they came. Their entries stay in
    /// their topics' logs.
    pub departed: Vec<(Key, RecordId, Timestamp)>,
    /// Evicted records that are back. Their tombstones go.
    pub revived: Vec<RecordId>,
    /// To write over any with the same id.
    pub tombstones: Vec<Tombstone>,
    /// To write over any with the same target, moderator and marker.
    pub verdicts: Vec<Verdict>,
    /// Records that have gone, and whose verdicts go with them if they were markers.
    pub void_markers: Vec<RecordId>,
    /// Links between revisions that no longer have effect.
    pub unlinked: Vec<Link>,
    /// Those that now have.
    pub linked: Vec<Link>,
    /// Withdrawals that are no longer in force. What they noted is dropped.
    pub void_withdrawals: Vec<RecordId>,
    /// What is taken back when it arrives, each with its withdrawal.
    pub withdrawn: Vec<(Withdrawn, RecordId)>,
    /// Withdrawals that have gone, and when. What they noted lasts as long as a tombstone.
    pub ended_withdrawals: Vec<(RecordId, Timestamp)>,
    /// Each nonce that is spent, with its spender and its expiry.
    pub nonces: Vec<(Fingerprint, RecordId, Timestamp)>,
    /// New rows of the outbox.
    pub queued: Vec<Queued>,
    /// Records that may now leave the relay, or now may not.
    pub may_leave: Vec<(Key, Topic, bool)>,
    /// Each topic's protection, where it has grown.
    pub protected: HashMap<Topic, Protection>,
    /// The last position that retention took from each topic.
    pub pruned_topics: HashMap<Topic, Position>,
    /// The same for subjects and authors, with the time.
    pub pruned_scopes: HashMap<Fingerprint, (Position, Timestamp)>,
    /// By how much each kind in each topic grows.
    pub counts: HashMap<(Topic, String), Counts>,
    /// By how much the pinned records of the whole store grow.
    pub pinned: Counts,
}

impl Changes {
    /// Whether it erases a record, whose bytes must then leave every file.
    pub fn erases(&self) -> bool {
        self.tombstones.iter().any(|tombstone| tombstone.reason.is_for_good())
    }

    /// Whether a record that was shown may no longer be. Eviction is no such hurry.
    pub(crate) fn retracts(&self) -> bool {
        let flags = |side: &Option<Held>| side.as_ref().map(|held| held.flags.is_empty());
        let hides =
            |one: &Change| (flags(&one.before), flags(&one.after)) == (Some(true), Some(false));
        self.erases() || self.records.iter().any(hides)
    }
}

/// One record, before and after.
#[derive(Debug, Clone)]
pub struct Change {
    /// `None` if it is new.
    pub before: Option<Held>,
    /// `None` if it goes, which a new one can at once.
    pub after: Option<Held>,
    /// There if it is new, or if another copy takes its place.
    pub content: Option<Content>,
}

impl Change {
    /// The copy that leaves the store, and takes along whatever belongs to it.
    pub fn dropped(&self) -> Option<&Held> {
        self.before.as_ref().filter(|_| self.after.is_none() || self.content.is_some())
    }

    /// The record, if it is shown at a position that no reader has passed.
    pub(crate) fn newly_shown(&self) -> Option<&Held> {
        let moved =
            |after: &&Held| self.before.as_ref().is_none_or(|b| b.position < after.position);
        self.after.as_ref().filter(|after| after.flags.is_empty()).filter(moved)
    }
}

/// What is stored of a record once, and never changed.
#[derive(Debug, Clone)]
pub struct Content {
    /// Its bytes as they are served.
    pub body: Bytes,
    /// The records that it points to and that its topic lacks.
    pub awaited: Vec<RecordId>,
}

/// A record that is to go to a destination.
#[derive(Debug, Clone)]
pub struct Queued {
    /// The record.
    pub key: Key,
    /// Its topic.
    pub topic: Topic,
    /// Where it is to go.
    pub destination: Destination,
    /// The transport's [intent](crate::ports::Transport::intent).
    pub intent: Arc<str>,
    /// False while it is hidden or revoked.
    pub may_leave: bool,
}

/// Differences in the numbers of records and in the bytes of their canonical forms.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    /// Of all records.
    pub records: i64,
    /// Their bytes.
    pub bytes: i64,
    /// Of those that are shown.
    pub shown: i64,
    /// Their bytes.
    pub shown_bytes: i64,
}

impl Counts {
    /// Counts `held` in if `sign` is 1, or out if it is -1.
    pub(super) fn count(&mut self, held: &Held, sign: i64) {
        let (size, shown) = (held.entry.size.cast_signed(), i64::from(held.flags.is_empty()));
        self.records += sign;
        self.bytes += sign * size;
        self.shown += sign * shown;
        self.shown_bytes += sign * shown * size;
    }
}
