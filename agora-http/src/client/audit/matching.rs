//! Pairing a log's entries with the records on pages. It does no I/O.
//!
//! Both come in nearly the same order, so only the few that are out of step are kept.

use std::collections::{HashMap, VecDeque};

use agora_core::RecordId;

use super::EntryCounts;

const MAX_NAMED: usize = 20;

/// What became of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Served,
    Flagged,
    Gone,
    Unknown,
    Altered,
    LeftOut,
}

#[derive(Debug, Default)]
pub(super) struct Matching {
    /// Entries without a fate, and how often each is in the log.
    waiting: HashMap<RecordId, u64>,
    /// Those that nobody has asked the relay about yet, in the log's order.
    unasked: VecDeque<RecordId>,
    /// Records on pages without an entry so far, and what that entry's fate would be.
    strays: HashMap<RecordId, Fate>,
    faults: Faults,
}

#[derive(Debug, Default)]
pub(super) struct Faults {
    pub(super) counts: EntryCounts,
    /// The first few records that are at fault, and how.
    pub(super) named: Vec<(RecordId, &'static str)>,
}

impl Matching {
    pub(super) fn handle_entries(&mut self, ids: &[RecordId]) {
        for id in ids {
            if let Some(fate) = self.strays.remove(id) {
                self.faults.count(*id, fate, 1);
            } else if *self.waiting.entry(*id).and_modify(|times| *times += 1).or_insert(1) == 1 {
                self.unasked.push_back(*id);
            }
        }
        self.unasked.retain(|id| self.waiting.contains_key(id));
    }

    /// Entries that are not this audit's to count, but that account for their records.
    pub(super) fn handle_other_entries(&mut self, ids: &[RecordId]) {
        for id in ids {
            if self.strays.remove(id) == Some(Fate::Altered) {
                self.faults.count(*id, Fate::Altered, 1);
            }
        }
    }

    pub(super) fn handle_record(&mut self, id: RecordId, fate: Fate) {
        if self.awaits(id) {
            self.handle_fate(id, fate);
        } else if self.strays.get(&id) != Some(&Fate::Altered) {
            self.strays.insert(id, fate);
        }
    }

    pub(super) fn handle_fate(&mut self, id: RecordId, fate: Fate) {
        if let Some(times) = self.waiting.remove(&id) {
            self.faults.count(id, fate, times);
        }
    }

    /// The oldest `count` entries to ask about, once there are as many newer ones, whose records
    /// may be on the next page.
    pub(super) fn poll_unasked(&mut self, count: usize) -> Option<Vec<RecordId>> {
        (self.unasked.len() >= 2 * count).then(|| self.unasked.drain(..count).collect())
    }

    pub(super) fn awaits(&self, id: RecordId) -> bool {
        self.waiting.contains_key(&id)
    }

    pub(super) fn waiting(&self) -> impl ExactSizeIterator<Item = RecordId> {
        self.waiting.keys().copied()
    }

    pub(super) fn strays(&self) -> usize {
        self.strays.len()
    }

    pub(super) fn is_clean(&self) -> bool {
        self.waiting.is_empty() && self.strays.is_empty() && self.faults.named.is_empty()
    }

    /// What still waits was left out of the pages, and what still strays has no entry.
    pub(super) fn finish(mut self) -> Faults {
        for (id, times) in sorted(self.waiting) {
            self.faults.count(id, Fate::LeftOut, times);
        }
        for (id, _) in sorted(self.strays) {
            self.faults.counts.unlogged += 1;
            self.faults.name(id, "is on the topic's pages, but not in its log");
        }
        self.faults
    }
}

/// So that each attempt names the same records.
fn sorted<T>(items: HashMap<RecordId, T>) -> Vec<(RecordId, T)> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable_by_key(|(id, _)| *id);
    items
}

impl Faults {
    fn count(&mut self, id: RecordId, fate: Fate, times: u64) {
        let EntryCounts { served, flagged, gone, missing, .. } = &mut self.counts;
        let (count, fault) = match fate {
            Fate::Served => (served, None),
            Fate::Flagged => (flagged, None),
            Fate::Gone => (gone, None),
            Fate::Unknown => {
                (missing, Some("is in the log, but the relay says that it does not know it"))
            }
            Fate::Altered => {
                (missing, Some("is in the log, but what is served under its id does not verify"))
            }
            Fate::LeftOut => (
                missing,
                Some("is in the log and not flagged, but is left out of the topic's pages"),
            ),
        };
        *count += times;
        if let Some(fault) = fault {
            self.name(id, fault);
        }
    }

    fn name(&mut self, id: RecordId, fault: &'static str) {
        if self.named.len() < MAX_NAMED {
            self.named.push((id, fault));
        }
    }
}
