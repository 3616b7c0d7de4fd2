//! What events say about their room's graph: which were seen, and which are missing.
//!
//! An event counts as seen once its predecessors are accounted for. A source of a stored record
//! says so itself. Other ids go onto shelves, of which the older is emptied when the newer is full.
//! Live events have a pair to themselves, so that a long walk cannot push out the newest events,
//! which the next ones will name. An event that was forgotten and is named again is taken for
//! missing, and found again: forgetting costs requests, and never hides a gap.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use agora_core::ports::{Edit, Note};
use agora_core::{Outcome, Topic};
use jiff::Timestamp;

use super::announced::By;
use super::book::Draft;
use super::carriers::{self, Carrier};
use super::following::Following;
use super::layout::{SEEN, seen_key};
use super::room::{Change, Missing, Progress, Reason, Room, Walk};
use crate::config::Sender;
use crate::text::excerpt;
use crate::wire::{RoomNumber, WalkKind};

/// The ids on a full shelf.
pub(super) const SHELF: u64 = 4096;
pub(super) const SHELVES: u8 = 4;
/// The most missing events that a room keeps track of.
pub(super) const MAX_MISSING: usize = 256;
/// An admin who deletes a room removes its members first, and fails if one comes straight back.
const BEFORE_REJOINING: Duration = Duration::from_secs(10);

/// An event's place in the graph.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) id: String,
    pub(crate) depth: i64,
    pub(crate) predecessors: Vec<String>,
}

/// Events of one room.
#[derive(Clone, Debug, Default)]
pub(crate) struct Batch {
    pub(crate) room: RoomNumber,
    /// Its Matrix id when the events were asked for. If it has another by the time of the commit,
    /// only the carriers are kept.
    pub(crate) room_id: String,
    /// The walk that they are a page of, as it stood before.
    pub(crate) page_of: Option<Walk>,
    /// All of them, of whatever type.
    pub(crate) links: Vec<Link>,
    /// Those that are carriers, oldest first.
    pub(crate) carriers: Vec<Carrier>,
    /// The ids of those carriers that have their content.
    pub(crate) intact: Vec<String>,
    /// The depth and the id of the deepest-lying one that was admitted, or that names topics.
    pub(crate) first: Option<(i64, String)>,
    /// The targets of those that are redactions.
    pub(crate) redacted: Vec<String>,
    /// In a directory, the topics that they name.
    pub(crate) announced: Vec<Topic>,
    pub(crate) announced_by_us: Vec<Topic>,
    /// The entries of `matrix_blocked_senders` for which some were turned down.
    pub(crate) shunned: Vec<Sender>,
    /// Who controls the room from now on, if they change that.
    pub(crate) controllers: Option<Vec<String>>,
    pub(crate) progress: Option<Progress>,
    /// Why the room can no longer be used, if they show that.
    pub(crate) blocked: Option<Reason>,
}

/// What the notes say about some batches.
#[derive(Default)]
pub(super) struct Facts {
    /// Those of the [named](Batch::named) events that were seen.
    pub(super) seen: HashSet<(RoomNumber, String)>,
    /// Those of the announced topics that were announced before.
    pub(super) announced: HashSet<(RoomNumber, Topic)>,
    pub(super) carriers: carriers::Facts,
}

impl Batch {
    /// Its carriers so far, as a batch that says nothing of the graph.
    pub(crate) fn split_off_carriers(&mut self) -> Self {
        let (carriers, intact) =
            (std::mem::take(&mut self.carriers), std::mem::take(&mut self.intact));
        let (room_id, shunned) = (self.room_id.clone(), self.shunned.clone());
        Self { room: self.room, room_id, carriers, intact, shunned, ..Self::default() }
    }

    /// Drops what has no bearing on `room` as it now stands. Do this before looking up the facts.
    pub(super) fn narrow(&mut self, room: &Room) {
        if !room.joined || room.room_id.as_ref() != Some(&self.room_id) {
            *self = Self { intact: Vec::new(), ..self.split_off_carriers() };
        } else if self.page_of.as_ref().is_some_and(|walk| walk.kind == WalkKind::Search) {
            // A search passes old events again and again. Were their forgotten predecessors taken
            // for missing, each search would change the gap, and none would be the last.
            let mut others: HashMap<_, _> =
                self.links.drain(..).map(|link| (link.id.clone(), link)).collect();
            let mut wanted: Vec<String> = room.missing.keys().cloned().collect();
            while let Some(id) = wanted.pop() {
                if let Some(link) = others.remove(&id) {
                    wanted.extend_from_slice(&link.predecessors);
                    self.links.push(link);
                }
            }
        }
    }

    /// The predecessors outside the batch, each with the depth of an event that names it.
    pub(super) fn named(&self) -> impl Iterator<Item = (&String, i64)> {
        let present: HashSet<_> = self.links.iter().map(|link| &link.id).collect();
        (self.links.iter())
            .flat_map(|link| link.predecessors.iter().map(|id| (id, link.depth)))
            .filter(move |(id, _)| !present.contains(id))
    }
}

impl Draft<'_> {
    /// Takes in narrowed `batches`. `outcomes` are those of their admitted carriers, in order.
    pub(super) fn take_in(
        &mut self,
        batches: Vec<Batch>,
        mut facts: Facts,
        outcomes: &[Outcome],
        following: &Following,
        now: Timestamp,
    ) {
        let mut outcomes = outcomes.iter();
        for batch in batches {
            let Some(room) = self.book.room(batch.room) else { continue };
            let shelved = shelve(self.edit(room), &batch);
            self.edits.extend(shelved);
            trace(self.edit(room), &batch, &facts.seen, now);
            self.edit(room).landmarks.take_in(&batch);
            self.announce(room, &batch.announced, &mut facts.announced, now);
            batch.announced_by_us.iter().for_each(|topic| self.note_announced(room, By::Us, topic));
            let is_bound = room.room_id.as_ref() == Some(&batch.room_id);
            let reading = if is_bound { self.edit(room).reading } else { 0 };
            for event_id in &batch.intact {
                self.meet(room, event_id, reading, &mut facts.carriers);
            }
            let traced: HashSet<_> = batch.links.iter().map(|link| &link.id).collect();
            for carrier in batch.carriers {
                let is_traced = traced.contains(&carrier.event.id);
                let origin =
                    carriers::Origin { room, room_id: &batch.room_id, reading, is_traced, now };
                self.keep(carrier, origin, &mut outcomes, &mut facts.carriers);
            }
            // The list may have been reloaded since they were judged.
            self.edit(room).note_shunned(batch.shunned, &following.blocked, now);
            if let Some(controllers) = batch.controllers {
                self.edit(room).controllers = controllers;
            }
            if let Some(reason) = batch.blocked {
                let retry_at = now + BEFORE_REJOINING;
                self.edit(room).handle(Change::Blocked { reason, retry_at }, now);
            }
        }
        self.trim_rejected(facts.carriers);
    }
}

fn shelve(room: &mut Room, batch: &Batch) -> Vec<Edit> {
    // A walk's first page borders on what comes later, as live events do.
    let is_history = batch.page_of.as_ref().is_some_and(|walk| walk.pages > 0);
    let count = &mut room.seen[usize::from(is_history)];
    let mut edits = Vec::new();
    for link in &batch.links {
        let shelf = 2 * u8::from(is_history) + u8::from(*count / SHELF % 2 == 1);
        if *count > 0 && count.is_multiple_of(SHELF) {
            let whole_shelf =
                seen_key(room.number, shelf, "")..seen_key(room.number, shelf + 1, "");
            edits.push(Edit::Remove(SEEN, whole_shelf));
        }
        let key = seen_key(room.number, shelf, &link.id);
        edits.push(Edit::Put(SEEN, Note { key, ..Note::default() }));
        *count += 1;
    }
    edits
}

fn trace(room: &mut Room, batch: &Batch, seen: &HashSet<(RoomNumber, String)>, now: Timestamp) {
    let (mut changed, mut overflows) = (false, false);
    for link in &batch.links {
        changed |= room.missing.remove(&link.id).is_some();
    }
    for (id, named_at) in batch.named() {
        let id = excerpt(id);
        if room.missing.contains_key(&id) || seen.contains(&(room.number, id.clone())) {
            continue;
        }
        if room.missing.len() < MAX_MISSING {
            room.missing.insert(id, Missing { named_at, accepted: false });
            changed = true;
        } else {
            overflows = true;
        }
    }
    let reads_whole = room.walks.iter().any(|walk| walk.kind == WalkKind::Whole);
    if let Some(progress) = batch.progress.clone() {
        room.advance(progress, now);
    }
    if overflows && !reads_whole && !room.unread {
        // A whole walk meets again every event that names a missing one.
        room.missing.retain(|_, one| one.accepted);
        room.read_whole(now);
    } else {
        room.unread |= overflows;
        if changed {
            room.gap_changed(now);
        }
    }
}
