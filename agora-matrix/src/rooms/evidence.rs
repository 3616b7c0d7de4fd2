//! What shows that a record is in a room, and which events show that the room has lost nothing.
//!
//! Each source bears the reading in which its event was last met. When the homeserver no longer has
//! one of the room's landmarks, the room is read anew, and what is not met again stops counting.

use std::collections::{HashMap, HashSet};

use agora_core::ports::{Note, StoreError};
use agora_core::{RecordId, b64, random_bytes};
use serde::{Deserialize, Serialize};

use super::carriers::Entry;
use super::graph::Batch;
use super::layout::{EVENTS, decode, event_key, keys_beginning, keys_of_event, split_key};
use super::ledger::Ledger;
use super::room::Room;
use crate::text::excerpt;
use crate::wire::WalkKind;

/// With this many tips or redactions unchecked, reading the room anew is the check.
const MAX_UNCHECKED: usize = 64;
const PROBES_AT_A_VISIT: usize = 8;

/// What the sources say of a record, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// Only a room that the alias no longer names has had it.
    Former,
    /// A room had it, and no longer does.
    Lost,
    /// A room has it.
    Present,
}

/// The events that a room loses first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Landmarks {
    /// Those that no later event names. What is written after a rollback never names the lost ones.
    tips: Vec<String>,
    /// The targets of redactions, which the homeserver may or may not have applied.
    redacted: Vec<String>,
    /// The source or the announcement of least depth, with which a purge begins.
    first: Option<(i64, String)>,
}

impl Landmarks {
    pub(super) fn take_in(&mut self, batch: &Batch) {
        let named: HashSet<_> = batch.links.iter().flat_map(|link| &link.predecessors).collect();
        self.tips.retain(|tip| !named.contains(tip));
        if batch.page_of.as_ref().is_none_or(|walk| walk.from.is_none()) {
            let ids = batch.links.iter().map(|link| &link.id);
            ids.filter(|id| !named.contains(id)).for_each(|id| note(&mut self.tips, id));
        }
        // A whole walk meets each redaction before its target.
        if batch.page_of.as_ref().is_none_or(|walk| walk.kind != WalkKind::Whole) {
            batch.redacted.iter().for_each(|id| note(&mut self.redacted, id));
        }
        self.first = self.first.take().into_iter().chain(batch.first.clone()).min();
    }

    /// The events to ask the homeserver for, given its `newest`. `None` if there are too many.
    pub(crate) fn to_probe(&self, newest: &str) -> Option<Vec<String>> {
        let tips = self.tips.iter().filter(|tip| *tip != newest);
        let doubts = self.redacted.iter().chain(tips).take(PROBES_AT_A_VISIT);
        let all = doubts.chain(self.first.as_ref().map(|(_, id)| id)).cloned();
        (self.tips.len().max(self.redacted.len()) < MAX_UNCHECKED).then(|| all.collect())
    }

    pub(crate) fn is_first(&self, event_id: &str) -> bool {
        self.first.as_ref().is_some_and(|(_, id)| id == event_id)
    }

    pub(crate) fn is_tip(&self, event_id: &str) -> bool {
        self.tips.iter().any(|tip| tip == event_id)
    }

    /// A rollback that took one of the `probed` tips would take `newest` too.
    pub(super) fn settle(&mut self, probed: &[String], newest: String) {
        self.redacted.retain(|id| !probed.contains(id));
        self.tips.retain(|id| !probed.contains(id) && *id != newest);
        self.tips.push(newest);
    }
}

fn note(ids: &mut Vec<String>, id: &str) {
    if ids.len() < MAX_UNCHECKED && ids.iter().all(|known| known != id) {
        ids.push(excerpt(id));
    }
}

/// What `note` of [`EVENTS`] says, if it is that of a source in `room`.
fn evidence(room: &Room, note: &Note) -> Result<Option<Evidence>, StoreError> {
    let is_here = split_key(&note.key).is_some_and(|(number, _)| number == room.number);
    let evidence = match decode(note)? {
        Entry { reading, .. } if reading < room.bound_at => Evidence::Former,
        Entry { reading, .. } if reading < room.reading => Evidence::Lost,
        _ => Evidence::Present,
    };
    Ok((is_here && note.record.is_some()).then_some(evidence))
}

impl Ledger {
    /// The strongest evidence for each of `records` that any of `rooms` has had.
    pub(crate) async fn evidence(
        &self,
        rooms: &[Room],
        records: &[RecordId],
    ) -> Result<HashMap<RecordId, Evidence>, StoreError> {
        let mut strongest = HashMap::new();
        for note in self.state.notes_of(EVENTS, records).await? {
            for room in rooms {
                if let Some((id, found)) = note.record.zip(evidence(room, &note)?) {
                    let known = strongest.entry(id).or_insert(found);
                    *known = found.max(*known);
                }
            }
        }
        Ok(strongest)
    }

    /// Whether a record counts as present because of this event.
    pub(crate) async fn relies_on(&self, room: &Room, event_id: &str) -> Result<bool, StoreError> {
        let notes = self.state.notes(EVENTS, keys_of_event(room.number, event_id), usize::MAX);
        Ok(first_present(room, &notes.await?)?.is_some())
    }

    /// An event that is relied on, chosen by chance: event ids are hashes.
    pub(crate) async fn any_source(&self, room: &Room) -> Result<Option<String>, StoreError> {
        let all = keys_beginning(room.number, "");
        let anywhere = event_key(room.number, &format!("${}", b64::encode(random_bytes::<6>())));
        for start in [anywhere, all.start] {
            let notes = self.state.notes(EVENTS, start..all.end.clone(), 8).await?;
            if let Some(id) = first_present(room, &notes)? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}

fn first_present(room: &Room, notes: &[Note]) -> Result<Option<String>, StoreError> {
    for note in notes {
        if evidence(room, note)? == Some(Evidence::Present) {
            let name = split_key(&note.key).and_then(|(_, name)| name.split('\0').next());
            return Ok(name.map(str::to_owned));
        }
    }
    Ok(None)
}
