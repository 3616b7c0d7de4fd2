//! What a store is asked for a selection, and what it answers.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Position;
use crate::plan::Flags;
use crate::{Digest, Filter, Order, RecordId, Scope, Topic};

/// A stored record.
#[derive(Debug, Clone)]
pub struct Row {
    /// Its position.
    pub position: Position,
    /// Its id.
    pub id: RecordId,
    /// Its topic.
    pub topic: Topic,
    /// What keeps it from being shown.
    pub flags: Flags,
    /// It points to a record that has not arrived in its topic.
    pub is_dangling: bool,
    /// Its bytes as they are served.
    pub body: Bytes,
}

/// A choice of records by their flags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Which {
    /// Those that have none.
    Shown,
    /// Those that have some.
    Flagged,
    /// Both.
    All,
}

/// Some of a store's records, whoever may read them.
#[derive(Debug, Clone, Copy)]
pub struct Selection<'a> {
    /// Whose.
    pub scope: &'a Scope,
    /// Which of them.
    pub filter: &'a Filter,
    /// With which flags.
    pub which: Which,
    /// Their last position is this one at most.
    pub through: Position,
}

/// Where a record stands in an order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// Its position, or its [`authored`](super::IndexEntry::authored).
    pub number: i64,
    /// What breaks a tie. Positions have none.
    pub id: RecordId,
}

impl Place {
    /// The place of a position.
    pub fn at(position: Position) -> Self {
        Self { number: position.cast_signed(), id: Digest([0; 32]) }
    }

    /// The reverse.
    pub fn position(self) -> Position {
        self.number.cast_unsigned()
    }
}

/// A request for the next part of a selection.
#[derive(Debug, Clone, Copy)]
pub struct Scan<'a> {
    /// What is selected.
    pub selection: Selection<'a>,
    /// With [`Order::LatestPerTopic`], only the very last record of each named topic is looked at.
    pub order: Order,
    /// It begins past this place, or else at the order's start.
    pub past: Option<Place>,
    /// The most rows to return.
    pub limit: usize,
    /// About how many records to look at for them. It is `limit` at least.
    pub window: usize,
    /// No further row is returned once the bodies take this much. With `None`, they may be left empty.
    pub max_bytes: Option<usize>,
}

/// The answer to a [`Scan`].
#[derive(Debug, Default)]
pub struct Slice {
    /// Every match up to `reached`, in order.
    pub rows: Vec<(Place, Row)>,
    /// Where the next scan goes on. `None` at the selection's end.
    pub reached: Option<Place>,
    /// How many records it looked at.
    pub looked_at: usize,
    /// The current revision of each row that is replaced.
    pub replaced: BTreeMap<RecordId, RecordId>,
    /// In the default order, from a place: the last position that retention may have removed from
    /// the scope. Otherwise 0.
    pub pruned_through: Position,
}

/// The numbers of matches.
#[derive(Debug, Default)]
pub struct Census {
    /// In each topic that has any.
    pub by_topic: Vec<(Topic, u64)>,
    /// How many records it looked at.
    pub looked_at: usize,
    /// False if there was more to look at.
    pub is_exact: bool,
}

/// A record's revisions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revisions {
    /// The one that is not replaced.
    pub current: RecordId,
    /// By `authored/at`.
    pub revisions: Vec<RecordId>,
}

impl Revisions {
    /// The most that a relay lists.
    pub const MAX_LISTED: usize = 1000;
}
