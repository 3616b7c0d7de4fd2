//! The rooms in memory, and a draft of changes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use agora_core::Topic;
use agora_core::ports::{Edit, StoreError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::layout::{
    ANNOUNCED, ANNOUNCED_BY_US, AUDIT, ROOMS, SUMMARY, SUMMARY_KEY, audit_key, decode, encode,
    keys_beginning, number_key,
};
use super::room::{Absence, Room};
use crate::wire::{AuditEntry, Hold, RoomCounts, RoomFilter, RoomNumber, RoomState};

const AUDIT_ENTRIES: i64 = 10_000;

/// What belongs to no one room. The numbers are never given out twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) user_id: Option<String>,
    pub(super) sync_token: Option<String>,
    pub(super) last_room: RoomNumber,
    pub(super) last_carrier: i64,
    pub(super) last_audit: i64,
    pub(super) rejected: u64,
    pub(super) deferred: u64,
}

/// A copy of the summary and the rooms on disk. It changes only by the edits that change those.
#[derive(Default)]
pub(super) struct Book {
    pub(super) summary: Summary,
    rooms: BTreeMap<RoomNumber, Room>,
    by_topic: BTreeSet<(Topic, RoomNumber)>,
    by_id: BTreeSet<(String, RoomNumber)>,
    /// Rooms with work planned, those yet to be joined apart from the joined ones.
    due: [BTreeSet<(Timestamp, RoomNumber)>; 2],
    /// By the end of their holds.
    held: BTreeSet<(Timestamp, RoomNumber)>,
    only_read: BTreeSet<(Option<Timestamp>, RoomNumber)>,
}

impl Book {
    pub(super) fn apply(&mut self, edit: &Edit) -> Result<(), StoreError> {
        match edit {
            Edit::Put(SUMMARY, note) => self.summary = decode(note)?,
            Edit::Put(ROOMS, note) => {
                let room: Room = decode(note)?;
                self.remove(room.number);
                self.index(&room, true);
                self.rooms.insert(room.number, room);
            }
            Edit::Remove(ROOMS, keys) => {
                if let Ok(number) = keys.start[..].try_into() {
                    self.remove(RoomNumber::from_be_bytes(number));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn remove(&mut self, number: RoomNumber) {
        if let Some(room) = self.rooms.remove(&number) {
            self.index(&room, false);
        }
    }

    fn index(&mut self, room: &Room, present: bool) {
        fn set<K: Ord>(index: &mut BTreeSet<(K, i64)>, key: Option<K>, number: i64, present: bool) {
            let Some(key) = key else { return };
            _ = if present { index.insert((key, number)) } else { index.remove(&(key, number)) };
        }
        let Room { number, followed, joined, .. } = *room;
        set(&mut self.by_topic, Some(room.topic.clone()), number, present);
        set(&mut self.by_id, room.room_id.clone(), number, present);
        let due = room.due_at.filter(|_| followed && !(joined && room.state() == RoomState::Held));
        set(&mut self.due[usize::from(joined)], due, number, present);
        // A hold without an end counts only while the operator can see its room.
        let end = |hold: &Hold| hold.not_before.or(followed.then_some(Timestamp::MAX));
        set(&mut self.held, room.hold.as_ref().and_then(end), number, present);
        set(&mut self.only_read, room.is_only_read().then_some(room.read_at), number, present);
    }

    pub(super) fn room(&self, number: RoomNumber) -> Option<&Room> {
        self.rooms.get(&number)
    }

    /// Every room, followed or set aside.
    pub(super) fn rooms(&self) -> impl Iterator<Item = &Room> {
        self.rooms.values()
    }

    pub(super) fn rooms_of(&self, topic: &Topic) -> impl Iterator<Item = &Room> {
        self.look_up(&self.by_topic, topic)
    }

    fn look_up<'a, K: Ord + Clone>(
        &'a self,
        index: &'a BTreeSet<(K, RoomNumber)>,
        key: &K,
    ) -> impl Iterator<Item = &'a Room> {
        let entries = index.range((key.clone(), 0)..=(key.clone(), RoomNumber::MAX));
        entries.map(|(_, number)| &self.rooms[number])
    }

    /// The rooms that are followed only because they were read, the longest ago first.
    pub(super) fn only_read(&self) -> impl Iterator<Item = &Room> {
        self.only_read.iter().map(|(_, number)| &self.rooms[number])
    }

    pub(super) fn read_topics(&self) -> u64 {
        self.only_read().map(|room| &room.topic).collect::<BTreeSet<_>>().len() as u64
    }

    /// Followed rooms that match, troubled or not, by number.
    pub(super) fn select(&self, filter: &RoomFilter) -> Vec<Room> {
        let RoomFilter { room: number, topic, room_id, after, limit, .. } = filter;
        let candidates: Box<dyn Iterator<Item = &Room>> = match (number, topic, room_id) {
            (Some(number), ..) => Box::new(self.room(*number).into_iter()),
            (_, Some(topic), _) => Box::new(self.rooms_of(topic)),
            (.., Some(id)) => Box::new(self.look_up(&self.by_id, id)),
            _ => {
                let later = self.rooms.range((Bound::Excluded(after), Bound::Unbounded));
                Box::new(later.map(|(_, room)| room))
            }
        };
        candidates
            .filter(|room| room.followed && room.number > *after)
            .filter(|room| topic.as_ref().is_none_or(|topic| *topic == room.topic))
            .filter(|room| room_id.is_none() || *room_id == room.room_id)
            .take(limit.unwrap_or(usize::MAX))
            .cloned()
            .collect()
    }

    /// Followed rooms with work planned, soonest first: joined ones, or those yet to be joined.
    pub(super) fn due(&self, joined: bool, limit: usize) -> Vec<Room> {
        let due = self.due[usize::from(joined)].iter().take(limit);
        due.map(|(_, number)| self.rooms[number].clone()).collect()
    }

    /// The end of the hold that lasts longest, whether or not it has passed.
    pub(super) fn held_until(&self) -> Timestamp {
        self.held.last().map_or(Timestamp::MIN, |(end, _)| *end)
    }

    pub(super) fn counts(&self) -> RoomCounts {
        let followed = || self.rooms().filter(|room| room.is_on_show());
        let count = |test: fn(&&Room) -> bool| followed().filter(test).count() as u64;
        let forgotten = self.rooms().filter(|room| room.forgotten_at.is_some());
        let mut rooms = BTreeMap::new();
        followed().for_each(|room| *rooms.entry(room.state()).or_default() += 1);
        RoomCounts {
            rooms,
            oldest_gap_since: followed().filter_map(|room| room.gap_since).min(),
            read_topics: self.read_topics(),
            rejected_carriers: self.summary.rejected,
            deferred_carriers: self.summary.deferred,
            rationed_rooms: count(|room| room.absence == Some(Absence::Rationed)),
            controlled_rooms: count(|room| !room.controllers.is_empty()),
            forgotten_topics: forgotten.map(|room| &room.topic).collect::<BTreeSet<_>>().len()
                as u64,
        }
    }

    /// The edits that bring about what `rule` does to a draft, and what it returns.
    pub(super) fn draft<T>(&self, rule: impl FnOnce(&mut Draft) -> T) -> (Vec<Edit>, T) {
        let summary = self.summary.clone();
        let mut draft = Draft { book: self, summary, rooms: BTreeMap::new(), edits: Vec::new() };
        let value = rule(&mut draft);
        let Draft { summary, rooms, mut edits, .. } = draft;
        // What a directory announces is learnt anew with each reading.
        for room in rooms.values().filter(|room| room.is_directory()) {
            if self.room(room.number).is_some_and(|before| before.reading != room.reading) {
                let forget = |space| Edit::Remove(space, keys_beginning(room.number, ""));
                edits.extend([ANNOUNCED, ANNOUNCED_BY_US].map(forget));
            }
        }
        let changed = rooms.values().filter(|room| self.room(room.number) != Some(room));
        edits.extend(changed.map(|room| Edit::Put(ROOMS, encode(number_key(room.number), room))));
        if summary != self.summary {
            edits.push(Edit::Put(SUMMARY, encode(SUMMARY_KEY.into(), &summary)));
        }
        (edits, value)
    }
}

/// Changes that will commit together.
pub(super) struct Draft<'a> {
    /// As it was before them.
    pub(super) book: &'a Book,
    pub(super) summary: Summary,
    rooms: BTreeMap<RoomNumber, Room>,
    /// Those to notes that the book does not hold.
    pub(super) edits: Vec<Edit>,
}

impl Draft<'_> {
    /// `room` of the book, with the changes so far.
    pub(super) fn edit(&mut self, room: &Room) -> &mut Room {
        self.rooms.entry(room.number).or_insert_with(|| room.clone())
    }

    pub(super) fn add(&mut self, topic: &Topic, domain: &str, now: Timestamp) -> &mut Room {
        self.summary.last_room += 1;
        self.edit(&Room::new(self.summary.last_room, topic.clone(), domain.to_owned(), now))
    }

    pub(super) fn remove(&mut self, room: &Room) {
        self.edits.push(Edit::remove(ROOMS, number_key(room.number)));
    }

    /// Carries out an operator's action and adds it to the audit trail. False if the room no
    /// longer has the entry's revision.
    pub(super) fn amend(&mut self, entry: &AuditEntry) -> bool {
        let room = self.book.room(entry.before.room);
        let Some(room) = room.filter(|room| room.revision == entry.before.revision) else {
            return false;
        };
        self.edit(room).obey(entry.action, entry.at);
        self.summary.last_audit += 1;
        let sequence = self.summary.last_audit;
        self.edits.push(Edit::Put(AUDIT, encode(audit_key(sequence), entry)));
        if sequence > AUDIT_ENTRIES {
            self.edits.push(Edit::remove(AUDIT, audit_key(sequence - AUDIT_ENTRIES)));
        }
        true
    }
}
