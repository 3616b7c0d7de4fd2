//! Which of the events that carried records, or claimed to, are kept.

use std::collections::{BTreeMap, HashMap};

use agora_core::ports::{Edit, Note, StoreError};
use agora_core::{Code, Digest, Outcome, Receipt, RecordId, Refusal};
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::book::Draft;
use super::layout::{
    CARRIERS, DEFERRED, EVENTS, REJECTED, carrier_key, decode, encode, event_key, keys_of_event,
    number_key,
};
use super::room::{Reason, Room};
use crate::carrier::CarrierVersion;
use crate::wire::RoomNumber;

/// The most carriers that wait for admission. A further one leaves its room incomplete.
pub(crate) const MAX_DEFERRED: u64 = 10_000;
pub(super) const MAX_REJECTED: u64 = 1024;
/// Anyone can send a record to its room again, in ever new spellings.
const MAX_SOURCES_PER_RECORD: usize = 16;

/// A Matrix event of an Agora type, apart from its envelope.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CarrierEvent {
    pub(crate) id: String,
    /// As the homeserver vouches.
    pub(crate) sender: String,
    pub(crate) version: CarrierVersion,
    /// As the event claims, like `hops`.
    pub(crate) relay_id: Option<String>,
    pub(crate) hops: u32,
    /// Which of a bundle's records this is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) line: Option<u16>,
}

impl CarrierEvent {
    /// The event's id and, in a bundle, a NUL and the line.
    pub(super) fn name(&self) -> String {
        self.line.map_or_else(|| self.id.clone(), |line| format!("{}\0{line}", self.id))
    }
}

/// An event, and what admission made of it.
#[derive(Clone, Debug)]
pub(crate) struct Carrier {
    pub(crate) event: CarrierEvent,
    /// As the event had it in v2, as the homeserver printed it in v1. `None` if it could not be
    /// unpacked.
    pub(crate) envelope: Option<Bytes>,
    /// The record's id and the length of its canonical form, if it was admitted.
    pub(crate) decision: Result<(RecordId, u64), Refused>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Refused {
    /// It will be tried again by itself, and not only by an operator's replay.
    pub(crate) deferred: bool,
    pub(crate) reason: Reason,
}

impl From<&Refusal> for Refused {
    fn from(refusal: &Refusal) -> Self {
        let reason = Reason::new(refusal.code().as_str(), refusal.message());
        Self { deferred: refusal.is_deferred(), reason }
    }
}

/// A carrier as it is kept: either a source of a record, or refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct KeptCarrier {
    /// Its place in the order of local admission.
    pub(crate) sequence: i64,
    pub(crate) room: RoomNumber,
    /// The Matrix id that the room had then.
    pub(crate) room_id: String,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub(crate) received_at: Timestamp,
    /// Its bytes differ from those that the record first came in.
    pub(crate) alternate: bool,
    pub(crate) event: CarrierEvent,
    pub(crate) refused: Option<Refused>,
    #[serde(skip)]
    pub(crate) record: Option<RecordId>,
    /// In a source, `None` stands for the record's own bytes.
    #[serde(skip)]
    pub(crate) envelope: Option<Bytes>,
}

impl KeptCarrier {
    pub(super) fn from_note(note: Note) -> Result<Self, StoreError> {
        let kept = decode(&note)?;
        Ok(Self { record: note.record, envelope: note.attachment, ..kept })
    }
}

/// A kept carrier, as its event's id leads to it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) sequence: i64,
    pub(super) standing: Standing,
    /// The room's reading in which the event was last met.
    #[serde(default)]
    pub(super) reading: u64,
}

/// An [`Entry`], with what else is known of its carrier.
#[derive(Clone, Copy)]
pub(super) struct Known {
    pub(super) entry: Entry,
    /// `None` if it was refused.
    pub(super) record: Option<RecordId>,
    /// When a refused one was first read.
    pub(super) received_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Standing {
    Accepted,
    /// Accepted, and its predecessors are accounted for: it counts as seen.
    Traced,
    Rejected,
    Deferred,
}

/// Where a carrier is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pointer {
    pub(super) sequence: i64,
    pub(super) room: RoomNumber,
    /// Its [name](CarrierEvent::name).
    pub(super) event_id: String,
}

impl Pointer {
    fn to(kept: &KeptCarrier) -> Self {
        Self { sequence: kept.sequence, room: kept.room, event_id: kept.event.name() }
    }
}

/// What a further source of a record is measured against.
#[derive(Default)]
pub(super) struct Sources {
    count: usize,
    newest: Option<Pointer>,
    has_v2: bool,
    /// The bytes that the record first came in: those of its first plain v2 source. `None`: its
    /// own.
    spelling: Option<Digest>,
}

impl Sources {
    /// Call it for each source, oldest first.
    pub(super) fn add(&mut self, source: &KeptCarrier) {
        self.count += 1;
        self.newest = Some(Pointer::to(source));
        if !self.has_v2 && !source.alternate && source.event.version == CarrierVersion::V2 {
            (self.has_v2, self.spelling) = (true, source.envelope.as_ref().map(Digest::of));
        }
    }
}

/// What the notes say about some carriers.
#[derive(Default)]
pub(super) struct Facts {
    /// All that are kept already of the same events, by their keys.
    pub(super) kept: BTreeMap<Vec<u8>, Known>,
    pub(super) sources: HashMap<RecordId, Sources>,
    /// As many of the oldest rejected carriers as these could push out, by sequence.
    pub(super) rejected: BTreeMap<i64, Pointer>,
}

/// Where and when a carrier was read.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) room: &'a Room,
    pub(super) room_id: &'a str,
    pub(super) reading: u64,
    pub(super) is_traced: bool,
    pub(super) now: Timestamp,
}

impl Draft<'_> {
    /// Notes that an event was met with its content. Its sources stay sources, whatever today's
    /// policy makes of it.
    pub(super) fn meet(&mut self, room: &Room, event_id: &str, reading: u64, facts: &mut Facts) {
        for (key, known) in facts.kept.range_mut(keys_of_event(room.number, event_id)) {
            if known.record.is_some() && known.entry.reading < reading {
                known.entry.reading = reading;
                let note = Note { record: known.record, ..encode(key.clone(), &known.entry) };
                self.edits.push(Edit::Put(EVENTS, note));
            }
        }
    }

    /// Keeps `carrier` if it may be kept. If it was admitted, it takes the next of `outcomes`.
    pub(super) fn keep<'o>(
        &mut self,
        Carrier { event, envelope, decision }: Carrier,
        Origin { room, room_id, reading, is_traced, now }: Origin,
        outcomes: &mut impl Iterator<Item = &'o Outcome>,
        facts: &mut Facts,
    ) {
        let admitted = decision.map(|(_, size)| {
            (outcomes.next().expect("the store gives an outcome for each record"), size)
        });
        let before = facts.kept.get(&event_key(room.number, &event.name())).copied();
        if before.is_some_and(|known| known.record.is_some()) {
            return;
        }
        // A bundle may have been refused whole before.
        for event_id in [event.name(), event.id.clone()] {
            let known = facts.kept.get(&event_key(room.number, &event_id)).copied();
            if let Some(Known { entry, record: None, .. }) = known {
                let pointer = Pointer { sequence: entry.sequence, room: room.number, event_id };
                self.drop_refused(&pointer, entry.standing, facts);
                self.uncount(room.number);
            }
        }
        let mut kept = KeptCarrier {
            sequence: self.summary.last_carrier + 1,
            room: room.number,
            room_id: room_id.to_owned(),
            received_at: now,
            alternate: false,
            event,
            refused: None,
            record: None,
            envelope,
        };
        let refused = match admitted {
            Ok((Ok(receipt), size)) => {
                let sources = facts.sources.entry(receipt.id).or_default();
                // The newest makes way, or a record whose sources were all lost could get no other.
                let is_full = sources.count >= MAX_SOURCES_PER_RECORD;
                let displaced = sources.newest.take_if(|_| is_full);
                make_source(&mut kept, receipt, size, sources);
                if let Some(displaced) = displaced {
                    self.drop_notes(&displaced, facts);
                    self.uncount(displaced.room);
                }
                self.edit(room).carriers += 1;
                let standing = if is_traced { Standing::Traced } else { Standing::Accepted };
                self.put(&kept, standing, reading, facts);
                return;
            }
            // The bytes of a record that was evicted or erased must not return by this door.
            Ok((Err(refusal), _)) if refusal.code() == Code::RecordGone => return,
            Ok((Err(refusal), _)) => Refused::from(refusal),
            Err(refused) => refused,
        };
        if let Some(Known { entry, received_at: Some(received_at), .. }) = before {
            (kept.sequence, kept.received_at) = (entry.sequence, received_at);
        }
        self.edit(room).carriers += 1;
        if refused.deferred && self.summary.deferred >= MAX_DEFERRED {
            self.edit(room).unread = true;
        } else {
            self.put_refused(kept, refused, facts);
        }
    }

    /// Drops the oldest rejected carriers, beyond their limit.
    pub(super) fn trim_rejected(&mut self, mut facts: Facts) {
        while self.summary.rejected > MAX_REJECTED
            && let Some((_, oldest)) = facts.rejected.pop_first()
        {
            self.drop_refused(&oldest, Standing::Rejected, &mut facts);
        }
    }

    fn put(&mut self, kept: &KeptCarrier, standing: Standing, reading: u64, facts: &mut Facts) {
        let KeptCarrier { sequence, room, record, .. } = *kept;
        let (key, entry) =
            (event_key(room, &kept.event.name()), Entry { sequence, standing, reading });
        let note = encode(carrier_key(room, sequence), kept);
        self.edits.extend([
            Edit::Put(CARRIERS, Note { record, attachment: kept.envelope.clone(), ..note }),
            Edit::Put(EVENTS, Note { record, ..encode(key.clone(), &entry) }),
        ]);
        facts.kept.insert(key, Known { entry, record, received_at: Some(kept.received_at) });
        self.summary.last_carrier = self.summary.last_carrier.max(sequence);
    }

    fn put_refused(&mut self, kept: KeptCarrier, refused: Refused, facts: &mut Facts) {
        let standing = if refused.deferred { Standing::Deferred } else { Standing::Rejected };
        let kept = KeptCarrier { refused: Some(refused), ..kept };
        self.put(&kept, standing, 0, facts);
        let pointer = Pointer::to(&kept);
        let (space, count) = self.list_of(standing);
        *count += 1;
        self.edits.push(Edit::Put(space, encode(number_key(pointer.sequence), &pointer)));
        if standing == Standing::Rejected {
            facts.rejected.insert(pointer.sequence, pointer);
        }
    }

    fn drop_refused(&mut self, pointer: &Pointer, standing: Standing, facts: &mut Facts) {
        let (space, count) = self.list_of(standing);
        *count = count.saturating_sub(1);
        facts.rejected.remove(&pointer.sequence);
        self.edits.push(Edit::remove(space, number_key(pointer.sequence)));
        self.drop_notes(pointer, facts);
    }

    fn drop_notes(&mut self, pointer: &Pointer, facts: &mut Facts) {
        let key = event_key(pointer.room, &pointer.event_id);
        facts.kept.remove(&key);
        self.edits.extend([
            Edit::remove(CARRIERS, carrier_key(pointer.room, pointer.sequence)),
            Edit::remove(EVENTS, key),
        ]);
    }

    /// A carrier that gives way to another was not pruned.
    fn uncount(&mut self, room: RoomNumber) {
        if let Some(room) = self.book.room(room) {
            let room = self.edit(room);
            room.carriers = room.carriers.saturating_sub(1);
        }
    }

    /// The space that lists the refused carriers of this standing, and their number.
    fn list_of(&mut self, standing: Standing) -> (&'static str, &mut u64) {
        match standing {
            Standing::Deferred => (DEFERRED, &mut self.summary.deferred),
            _ => (REJECTED, &mut self.summary.rejected),
        }
    }
}

/// Only a v2 event has exact bytes, and they are kept only where they are not the record's own.
fn make_source(kept: &mut KeptCarrier, receipt: &Receipt, size: u64, sources: &mut Sources) {
    let is_v2 = kept.event.version == CarrierVersion::V2;
    // The stored body is the canonical form with the stamps before its last brace.
    let is_own = |bytes: &[u8]| {
        bytes.len() as u64 == size
            && bytes.strip_suffix(b"}").is_some_and(|open| receipt.body.starts_with(open))
    };
    kept.record = Some(receipt.id);
    kept.envelope.take_if(|bytes| !is_v2 || is_own(bytes));
    kept.alternate =
        is_v2 && !receipt.is_new && kept.envelope.as_ref().map(Digest::of) != sources.spelling;
    sources.add(kept);
}
