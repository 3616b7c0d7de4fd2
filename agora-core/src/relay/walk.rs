//! Walking through a selection, with a bound on the work.

use std::collections::BTreeMap;

use super::{Relay, Served};
use crate::ports::{Place, Position, Scan, Selection, StoreError};
use crate::{Caller, Order, RecordId};

/// A page ends early once its records take this much.
const MAX_PAGE_BYTES: usize = 2 << 20;
/// How many records a request may look at without taking them, and how many of their bytes.
const MAX_PASSED_OVER: usize = 10_000;
const MAX_PASSED_BYTES: usize = 16 << 20;
/// Bounds one read of the store.
const MAX_SLICE_ROWS: usize = 128;
/// A window grows by this factor for as long as it has too few matches.
const GROWTH: usize = 4;

/// What one request has found, and what that has cost.
pub(super) struct Walk<'a> {
    pub(super) relay: &'a Relay,
    pub(super) caller: Caller,
    /// Without bodies, it only finds places.
    pub(super) reads_bodies: bool,
    pub(super) records: Vec<Served>,
    pub(super) replaced: BTreeMap<RecordId, RecordId>,
    pub(super) pruned_through: Position,
    pub(super) passed_over: usize,
    passed_bytes: usize,
    bytes: usize,
}

/// Why a walk stopped.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    /// Nothing more matches.
    End,
    /// More may follow this place.
    At(Option<Place>),
}

impl<'a> Walk<'a> {
    pub(super) fn new(relay: &'a Relay, caller: Caller) -> Self {
        Self {
            relay,
            caller,
            reads_bodies: true,
            records: Vec::new(),
            replaced: BTreeMap::new(),
            pruned_through: 0,
            passed_over: 0,
            passed_bytes: 0,
            bytes: 0,
        }
    }

    pub(super) fn is_full(&self, limit: usize) -> bool {
        self.records.len() >= limit || self.bytes >= MAX_PAGE_BYTES
    }

    pub(super) fn is_spent(&self) -> bool {
        self.passed_over > MAX_PASSED_OVER || self.passed_bytes > MAX_PASSED_BYTES
    }

    pub(super) fn take(&mut self, record: Served, current: Option<RecordId>) {
        self.bytes += record.body.len();
        self.replaced.extend(current.map(|current| (record.id, current)));
        self.records.push(record);
    }

    /// Takes the matches past a place that the caller may read, until it has `limit` records. It
    /// stops early only before a further one, or when its work is spent.
    pub(super) async fn through(
        &mut self,
        selection: Selection<'_>,
        order: Order,
        mut past: Option<Place>,
        limit: usize,
    ) -> Result<Stop, StoreError> {
        let is_wide = selection.scope.topics().is_empty();
        let mut rows = MAX_SLICE_ROWS.min(limit + 1 - self.records.len());
        // The place of a record that the caller may not read would tell that it matches.
        let (mut window, mut last_taken) = (rows, past);
        loop {
            let max_bytes = self.reads_bodies.then(|| MAX_PAGE_BYTES.saturating_sub(self.bytes));
            let scan = Scan { selection, order, past, limit: rows, window, max_bytes };
            let slice = self.relay.store.scan(scan).await?;
            self.pruned_through = self.pruned_through.max(slice.pruned_through);
            let (had, is_sparse) = (self.records.len(), slice.rows.len() < rows);
            for (place, row) in slice.rows {
                if is_wide && !self.relay.lets_read(&row.topic, self.caller) {
                    self.passed_bytes += row.body.len();
                    rows = MAX_SLICE_ROWS;
                } else if self.is_full(limit) {
                    return Ok(Stop::At(last_taken));
                } else {
                    last_taken = Some(place);
                    let current = slice.replaced.get(&row.id).copied();
                    self.take(row.into(), current);
                }
            }
            self.passed_over += slice.looked_at.saturating_sub(self.records.len() - had);
            past = slice.reached;
            if past.is_none() {
                return Ok(Stop::End);
            } else if self.is_spent() {
                return Ok(Stop::At(past));
            }
            let grown = if is_sparse { window * GROWTH } else { window };
            window = grown.min(MAX_PASSED_OVER + 1 - self.passed_over).max(rows);
        }
    }
}
