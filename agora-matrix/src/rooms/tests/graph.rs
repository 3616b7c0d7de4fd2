use std::collections::BTreeSet;

use agora_core::ports::Edit;

use super::{NOW, complete};
use crate::rooms::Following;
use crate::rooms::book::Book;
use crate::rooms::graph::{Batch, Facts, Link, MAX_MISSING, SHELF, SHELVES};
use crate::rooms::layout::{ROOMS, SEEN, encode, seen_key};
use crate::rooms::room::{Room, Walk};
use crate::wire::WalkKind::{self, Search, Span, Whole};

/// One room, and the keys of its seen events.
struct Reader {
    book: Book,
    seen: BTreeSet<Vec<u8>>,
}

impl Reader {
    fn new() -> Self {
        let mut book = Book::default();
        book.apply(&Edit::Put(ROOMS, encode(Vec::new(), &complete()))).unwrap();
        Self { book, seen: BTreeSet::new() }
    }

    fn room(&self) -> &Room {
        self.book.room(1).unwrap()
    }

    fn missing(&self) -> Vec<u64> {
        self.room().missing.keys().map(|id| id.parse().unwrap()).collect()
    }

    /// `walk` is `None` for live events, or else that of a page which is not its first.
    fn read(&mut self, walk: Option<WalkKind>, links: Vec<Link>) {
        let page_of = walk.map(|kind| Walk { kind, pages: 1, ..Walk::default() });
        let mut batch =
            Batch { room: 1, room_id: "!a".to_owned(), page_of, links, ..Batch::default() };
        batch.narrow(self.room());
        let was_seen = |id: &str| (0..SHELVES).any(|n| self.seen.contains(&seen_key(1, n, id)));
        let seen = batch.named().filter(|(id, _)| was_seen(id)).map(|(id, _)| (1, id.clone()));
        let facts = Facts { seen: seen.collect(), ..Facts::default() };
        for edit in self
            .book
            .draft(|draft| draft.take_in(vec![batch], facts, &[], &Following::default(), NOW))
            .0
        {
            match edit {
                Edit::Put(SEEN, note) => _ = self.seen.insert(note.key),
                Edit::Remove(SEEN, keys) => self.seen.retain(|key| !keys.contains(key)),
                other => self.book.apply(&other).unwrap(),
            }
        }
    }
}

fn link(id: u64, predecessors: impl IntoIterator<Item = u64>) -> Link {
    let predecessors = predecessors.into_iter().map(|id| id.to_string()).collect();
    Link { id: id.to_string(), depth: id.cast_signed(), predecessors }
}

/// Events that each name the one before.
fn line(ids: std::ops::Range<u64>) -> Vec<Link> {
    ids.map(|id| link(id, id.checked_sub(1))).collect()
}

#[test]
fn what_is_named_and_not_seen_is_missing() {
    let table: [(_, &[u64]); _] = [
        (vec![(None, line(0..3)), (None, line(3..5))], &[]),
        (vec![(None, line(0..3)), (None, line(5..7))], &[4]),
        (vec![(None, line(5..7)), (Some(Span), line(3..5))], &[2]),
        (vec![(None, line(5..7)), (Some(Search), line(0..7))], &[]),
        (vec![(None, line(0..3)), (None, vec![link(9, [1, 2, 7, 8])])], &[7, 8]),
        // A branch that a search passed is traced once something names it.
        (vec![(Some(Search), line(3..5))], &[]),
        (vec![(Some(Search), line(3..5)), (None, line(5..6))], &[4]),
        (vec![(Some(Search), line(3..5)), (None, line(5..6)), (Some(Search), line(3..5))], &[2]),
    ];
    for (row, (batches, missing)) in table.into_iter().enumerate() {
        let mut reader = Reader::new();
        for (walk, links) in batches {
            reader.read(walk, links);
        }
        assert_eq!(reader.missing(), missing, "row {row}");
    }
}

#[test]
fn seen_events_are_bounded_and_a_long_walk_spares_the_live_ones() {
    let (mut reader, head) = (Reader::new(), 3 * SHELF);
    reader.read(None, line(head..head + 1));
    for page in (0..head / 64).rev() {
        reader.read(Some(Whole), line(page * 64..page * 64 + 64));
    }
    let revision = reader.room().revision;
    for sync in head / 64..2 * head / 64 {
        reader.read(None, line(sync * 64 + 1..sync * 64 + 65));
        assert!(reader.seen.len() as u64 <= 4 * SHELF);
    }
    assert_eq!((reader.missing(), reader.room().revision), (vec![], revision));
}

#[test]
fn a_search_through_forgotten_events_leaves_the_gap_as_it_was() {
    let mut reader = Reader::new();
    reader.read(None, line(64..64 + 3 * SHELF));
    let before = reader.room().clone();
    for page in (1..=3 * SHELF / 64).rev() {
        reader.read(Some(Search), line(page * 64..page * 64 + 64));
    }
    assert_eq!((reader.missing(), reader.room()), (vec![63], &before));
}

#[test]
fn too_many_missing_events_bring_one_whole_walk_and_then_stay_on_show() {
    let mut reader = Reader::new();
    let flood = || vec![link(1000, 0..=MAX_MISSING as u64)];
    reader.read(None, flood());
    let gap = reader.room().gap();
    assert_eq!((gap.missing, gap.walk.unwrap().kind, reader.room().unread), (0, Whole, false));
    reader.read(Some(Whole), flood());
    assert_eq!((reader.missing().len(), reader.room().unread), (MAX_MISSING, true));
}
