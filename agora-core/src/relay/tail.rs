//! The latest records of the scopes that have subscribers, so that feeds need not ask the store.

use std::collections::VecDeque;

use super::Served;
use crate::entry::IndexEntry;
use crate::plan::Changes;
use crate::ports::Position;

const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Tail {
    /// By position.
    records: VecDeque<(Served, IndexEntry)>,
    bytes: usize,
    /// It has every shown record past this position, of each scope while that had subscribers.
    complete_after: Position,
}

impl Tail {
    /// Takes the records that a commit shows and that are `wanted`.
    pub(super) fn extend<'a>(
        &mut self,
        changes: &'a Changes,
        through: Position,
        mut wanted: impl FnMut(&'a IndexEntry) -> bool,
    ) {
        for change in &changes.records {
            let shown = change.newly_shown().filter(|held| wanted(&held.entry));
            let Some(held) = shown else { continue };
            let is_in_order =
                self.records.back().is_none_or(|(last, _)| last.position < held.position);
            match change.content.as_ref().filter(|_| is_in_order) {
                Some(content) => {
                    self.bytes += content.body.len();
                    let record = Served {
                        id: held.entry.id,
                        topic: held.entry.topic.clone(),
                        body: content.body.clone(),
                        flags: Vec::new(),
                        position: held.position,
                    };
                    self.records.push_back((record, held.entry.clone()));
                }
                // It has moved, and only the store has its body.
                None => self.complete_after = through,
            }
        }
        while self.bytes > MAX_BYTES {
            self.drop_oldest();
        }
    }

    pub(super) fn clear(&mut self) {
        while !self.records.is_empty() {
            self.drop_oldest();
        }
    }

    /// About `max_bytes` of the records that are `wanted`, and the position that they
    /// reach. `None` if it may lack some.
    pub(super) fn read(
        &self,
        wanted: impl Fn(&IndexEntry) -> bool,
        after: Position,
        through: Position,
        max_bytes: usize,
    ) -> Option<(Vec<Served>, Position)> {
        if after < self.complete_after {
            return None;
        }
        let start = self.records.partition_point(|(record, _)| record.position <= after);
        let stretch =
            self.records.range(start..).take_while(|(record, _)| record.position <= through);
        let (mut records, mut bytes) = (Vec::new(), 0);
        for (record, _) in stretch.filter(|(_, entry)| wanted(entry)) {
            bytes += record.body.len();
            records.push(record.clone());
            if bytes >= max_bytes {
                return Some((records, record.position));
            }
        }
        Some((records, through))
    }

    fn drop_oldest(&mut self) {
        if let Some((oldest, _)) = self.records.pop_front() {
            self.bytes -= oldest.body.len();
            self.complete_after = self.complete_after.max(oldest.position);
        }
    }
}
