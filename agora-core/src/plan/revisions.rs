//! Which `record/supersedes` have effect.

use std::collections::{BTreeSet, HashMap};

use super::facts::Held;
use crate::RecordId;
use crate::entry::Key;

/// A `record/supersedes` that has effect. Records that are joined by these are revisions of each
/// other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// The record that supersedes.
    pub newer: Key,
    /// The one that it names.
    pub older: Key,
}

impl Link {
    /// All that there are among `held`.
    pub fn among(held: &HashMap<RecordId, Held>) -> BTreeSet<Self> {
        let link = |newer: &Held| {
            let older = held.get(&newer.entry.supersedes?)?;
            let is_own = (newer.entry.author, &newer.entry.topic)
                == (older.entry.author, &older.entry.topic);
            (is_own && newer.flags.has_effect())
                .then_some(Self { newer: newer.key, older: older.key })
        };
        held.values().filter_map(link).collect()
    }
}
