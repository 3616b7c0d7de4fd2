//! What became of the records in which two relays differed.

use agora_core::{Topic, quoted};
use serde::Serialize;

use crate::side::OURS;

/// How many topics' refusals are put into words.
const MAX_REASONS: usize = 5;

/// What became of the records in which two relays differed.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Tally {
    /// Topics that either side has.
    pub topics: u64,
    /// Records that came from the peer.
    pub pulled: u64,
    /// Records that went to it.
    pub pushed: u64,
    /// Records that are flagged or protected where they are.
    pub withheld: u64,
    /// Records that the other side has evicted, erased or had withdrawn.
    pub gone: u64,
    /// Records that the other side refused.
    pub refused: u64,
    /// The first refusal of each of the first few topics.
    #[serde(skip)]
    reasons: Vec<(Topic, String)>,
    /// Whether a refusal may be over soon.
    #[serde(skip)]
    pub(crate) may_pass: bool,
}

impl Tally {
    /// Some of the refusals, in words.
    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        self.reasons.iter().map(|(_, reason)| reason.as_str())
    }

    pub(crate) fn moved_from(&mut self, side: usize) -> &mut u64 {
        if side == OURS { &mut self.pushed } else { &mut self.pulled }
    }

    pub(crate) fn note_refusal(&mut self, by: usize, topic: &Topic, why: &str) {
        self.refused += 1;
        if self.reasons.len() < MAX_REASONS && self.reasons.iter().all(|(one, _)| one != topic) {
            let (who, key) = (["this relay", "the peer"][by], quoted(topic.as_str()));
            self.reasons.push((topic.clone(), format!("in {key}, {who} refused: {why:.300}")));
        }
    }
}
