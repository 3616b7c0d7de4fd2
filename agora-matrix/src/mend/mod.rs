//! No silent difference: what the relay holds is in its topic's rooms, or is sent, or is reported.
//!
//! `visits` keeps the relay's picture of each room true, at a bounded cost to the homeserver.
//! `comparison` holds the records against that picture, whatever made them differ. `recovery` finds
//! the rooms that the account is in and the relay has lost track of.

mod comparison;
mod recovery;
mod visits;

use std::collections::BTreeMap;

use agora_core::{RecordId, Topic};

pub(crate) use self::comparison::Comparer;
use self::comparison::Open;
pub(crate) use self::recovery::recover;
pub(crate) use self::visits::{keep_leaving, keep_visiting};
use crate::wire::RoomNumber;

/// A check that fails this often in a row needs the operator.
const TOLERATED_FAILURES: u32 = 3;

/// Why a check came to no result.
pub(crate) type Unchecked = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Check {
    Announcing,
    Visit(RoomNumber),
}

/// What the checks have found. After a restart they find it again.
#[derive(Default)]
pub(crate) struct Findings {
    /// Topics with a record that is not known to be in a room.
    open: BTreeMap<Topic, Open>,
    /// How often each has failed in a row, and the last cause.
    failing: BTreeMap<Check, (u32, String)>,
    /// The patterns match more topics than are followed.
    pub(crate) too_many_topics: bool,
}

impl Findings {
    pub(crate) fn note(&mut self, check: Check, outcome: Result<(), Unchecked>) {
        let before = self.failing.remove(&check).map_or(0, |(count, _)| count);
        if let Err(cause) = outcome {
            tracing::debug!(?check, %cause, "a check came to no result");
            self.failing.insert(check, (before.saturating_add(1), cause.to_string()));
        }
    }

    /// The checks that keep failing, each with its cause.
    pub(crate) fn failing(&self) -> impl Iterator<Item = (Check, &str)> {
        let lasting = self.failing.iter().filter(|(_, (count, _))| *count >= TOLERATED_FAILURES);
        lasting.map(|(check, (_, cause))| (*check, cause.as_str()))
    }

    /// The topics whose missing records wait for the operator, each with the first of those.
    pub(crate) fn reported(&self) -> impl Iterator<Item = (&Topic, RecordId)> {
        self.open.iter().filter_map(|(topic, open)| Some((topic, open.missing?.1)))
    }
}
