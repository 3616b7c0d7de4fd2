//! The write plan: every rule that depends on what is stored. It does no I/O.
//!
//! A store asks [`Planner::ROUNDS`] what to look up, hands the [`Facts`] to [`Planner::plan`], and
//! applies the [`Changes`] in one transaction. A new rule is a row in this module's tests.

mod changes;
mod draft;
mod facts;
mod needs;
mod revisions;
mod standing;
#[cfg(test)]
mod tests;
mod withdrawal;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::changes::{Change, Changes, Content, Counts, Queued};
use self::draft::Draft;
pub use self::facts::{Facts, Held, Needs, Restoration, Tombstone};
pub use self::revisions::Link;
pub use self::standing::{Action, Decision, Flags, Standing};
use crate::policy::{Policy, Protection};
use crate::{Admitted, Author, Outcome, RecordId, Topic, TopicPattern};

/// Something that is asked of a store.
#[derive(Debug)]
pub enum Write {
    /// To store these records, in order. It has an outcome for each.
    Offer(Vec<Admitted>),
    /// To carry out these decisions, also on records that have not arrived.
    Decide(Vec<Decision>, Timestamp),
    /// To replace these records with tombstones.
    Evict(Vec<RecordId>, Timestamp),
    /// To judge anew whether these records are shown.
    Review(Vec<RecordId>, Timestamp),
    /// To keep these topics from callers without a token.
    Protect(Vec<(Topic, Protection)>),
}

/// Plans writes under one policy. A store's writer holds one, so that a write is judged by the
/// policy of its commit and not by that of its admission.
#[derive(Debug)]
pub struct Planner {
    policy: Arc<Policy>,
    standing: Standing,
}

impl Planner {
    /// A planner for a relay under `policy`.
    pub fn new(policy: Arc<Policy>) -> Self {
        let standing = Standing {
            moderators: policy.trusted_moderators.iter().map(Author::fingerprint).collect(),
            revoked: policy.revoked.0.clone(),
        };
        Self { policy, standing }
    }

    /// A planner for a store whose configuration is not at hand, by the standing that it kept.
    pub fn offline(standing: Standing) -> Self {
        Self { policy: Arc::default(), standing }
    }

    /// Who moderates, and who is revoked.
    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    /// Each pinned kind, after the pattern of the topics that it is pinned in.
    pub fn pins(&self) -> Vec<(&TopicPattern, &String)> {
        self.policy.retention.pins().collect()
    }

    /// The outcomes of `write`, and what it changes.
    pub fn plan(&self, write: &Write, facts: Facts<'_>) -> (Vec<Outcome>, Changes) {
        let mut draft = Draft::new(&self.policy, &self.standing, facts);
        let mut outcomes = Vec::new();
        match write {
            Write::Offer(records) => outcomes.extend(records.iter().map(|one| draft.offer(one))),
            Write::Decide(decisions, now) => {
                for decision in decisions {
                    draft.decide(decision, *now);
                }
            }
            Write::Evict(ids, now) => ids.iter().for_each(|id| draft.evict(*id, *now)),
            Write::Review(ids, now) => ids.iter().for_each(|id| draft.review(*id, Some(*now))),
            Write::Protect(topics) => {
                for (topic, protection) in topics {
                    draft.protect(topic, *protection);
                }
            }
        }
        (outcomes, draft.finish())
    }
}
