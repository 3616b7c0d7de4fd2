//! Whether a record is shown.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::entry::Verdict;
use crate::{Code, Fingerprint, RecordId, Refusal, Topic};

/// What keeps a record out of default pages and streams. Stores keep its bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags(pub u8);

impl Flags {
    /// It is dated too far ahead.
    pub const PREMATURE: Self = Self(1);
    /// The operator or a trusted moderator hid it.
    pub const HIDDEN: Self = Self(2);
    /// Its author or its delegation is revoked.
    pub const REVOKED: Self = Self(4);

    /// Whether the record is shown.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `flag` is among them.
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Whether the record's `record/supersedes` or its withdrawal counts. A hidden one's does.
    pub(super) fn has_effect(self) -> bool {
        !self.has(Self::PREMATURE) && !self.has(Self::REVOKED)
    }

    /// A premature record may: each relay holds it back by its own clock.
    pub(super) fn may_leave(self) -> bool {
        !self.has(Self::HIDDEN) && !self.has(Self::REVOKED)
    }
}

/// The part of policy that says which records are shown.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    /// Authors whose verdicts count, unless they are revoked.
    pub moderators: HashSet<Fingerprint>,
    /// Revoked authors and delegations.
    pub revoked: HashSet<Fingerprint>,
}

impl Standing {
    /// The flags of a record that `signers` signed, given the `verdicts` on it.
    pub fn flags(
        &self,
        signers: (Fingerprint, Option<Fingerprint>),
        is_premature: bool,
        verdicts: &[Verdict],
    ) -> Flags {
        let bit = |flag: Flags, holds: bool| flag.0 * u8::from(holds);
        Flags(
            bit(Flags::PREMATURE, is_premature)
                | bit(Flags::HIDDEN, self.ruling(verdicts).is_some_and(|verdict| verdict.hide))
                | bit(Flags::REVOKED, self.revokes(signers)),
        )
    }

    /// The operator's verdict, or else the latest of a trusted moderator. Hiding wins a tie.
    pub fn ruling<'a>(&self, verdicts: &'a [Verdict]) -> Option<&'a Verdict> {
        let counts = |verdict: &&Verdict| {
            let is_revoked = |author| self.revokes((author, verdict.delegation));
            self.heeds(verdict) && !verdict.moderator.is_some_and(is_revoked)
        };
        let rank = |verdict: &&Verdict| (verdict.moderator.is_none(), verdict.at, verdict.hide);
        verdicts.iter().filter(counts).max_by_key(rank)
    }

    /// Whether `verdict` is the operator's or a trusted moderator's.
    pub(super) fn heeds(&self, verdict: &Verdict) -> bool {
        verdict.moderator.is_none_or(|author| self.moderators.contains(&author))
    }

    pub(super) fn revokes(&self, (author, delegation): (Fingerprint, Option<Fingerprint>)) -> bool {
        self.revoked.contains(&author) || delegation.is_some_and(|id| self.revoked.contains(&id))
    }
}

/// What an operator can do to a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Keep it out of default pages and streams.
    Hide,
    /// Show it, whatever moderators say.
    Unhide,
    /// Remove its bytes, and refuse its id for good.
    Erase,
}

/// A decision on one record. It outlasts the record, and a restore.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// The record.
    #[serde(rename = "record/id")]
    pub id: RecordId,
    /// What is done to it.
    pub action: Action,
    /// Its topic. Without it, a record that the store does not know cannot be erased.
    #[serde(rename = "topic/key", default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Topic>,
    /// Whether the erasure is the author's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// There if the decision is a moderator's, and not the operator's.
    #[serde(skip)]
    pub marker: Option<Verdict>,
}

impl Decision {
    /// The operator's decision on a record that the store knows.
    pub fn new(id: RecordId, action: Action) -> Self {
        Self { id, action, topic: None, withdrawn: false, marker: None }
    }

    /// Refuses one that cannot hold for a record that has yet to arrive.
    pub fn check(&self) -> Result<(), Refusal> {
        if self.action == Action::Erase && self.topic.is_none() {
            return Err(Code::InvalidQuery.because("an erasure needs its record's topic/key"));
        }
        Ok(())
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.marker.unwrap_or(Verdict {
            target: self.id,
            hide: self.action == Action::Hide,
            moderator: None,
            marker: None,
            delegation: None,
            at: Timestamp::UNIX_EPOCH,
        })
    }
}
