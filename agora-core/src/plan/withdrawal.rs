//! Authors taking their records back.

use jiff::Timestamp;

use super::draft::Draft;
use crate::entry::{IndexEntry, Withdrawn};
use crate::policy::Withdrawals;
use crate::{Admitted, Removal};

impl Draft<'_> {
    /// Erases what the withdrawal `entry` takes back, and notes the rest for when it arrives.
    pub(super) fn take_back(&mut self, entry: &IndexEntry, now: Timestamp) {
        if self.policy.withdrawals == Withdrawals::Ignore {
            return;
        }
        for withdrawn in entry.withdrawn() {
            let is_exposed = |entry: &IndexEntry| entry.exposures().any(|one| one == withdrawn);
            if self.facts.held.get(&withdrawn.id).is_some_and(|held| is_exposed(&held.entry)) {
                self.erase(withdrawn.id, None, Removal::Superseded, now);
            } else {
                self.facts.withdrawn.insert(withdrawn);
                self.changes.withdrawn.push((withdrawn, entry.id));
            }
        }
    }

    /// Whether a withdrawal came before `entry`.
    pub(super) fn is_withdrawn(&self, entry: &IndexEntry) -> bool {
        let is_noted = |withdrawn: Withdrawn| self.facts.withdrawn.contains(&withdrawn);
        self.policy.withdrawals == Withdrawals::Erase
            && !self.facts.withdrawn.is_empty()
            && entry.exposures().any(is_noted)
    }

    /// A withdrawal that was itself withdrawn beforehand has its effect all the same, as it would
    /// have had if it had come first.
    pub(super) fn turn_away(&mut self, record: &Admitted) {
        let (entry, now) = (&record.entry, record.received_at);
        self.erase(entry.id, Some(&entry.topic), Removal::Superseded, now);
        let flags = self.flags(entry, self.is_premature(record.authored_at, now));
        if !entry.withdraws.is_empty() && flags.has_effect() {
            self.take_back(entry, now);
            self.changes.ended_withdrawals.push((entry.id, now));
        }
    }
}
