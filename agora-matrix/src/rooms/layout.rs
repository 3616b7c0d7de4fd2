//! The form of the notes on disk. Values are JSON, and a number in a key takes eight bytes, the
//! most significant first. Changing any of it takes a migration.

use std::ops::Range;

use agora_core::ports::{Note, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::wire::RoomNumber;

/// The summary, under [`SUMMARY_KEY`].
pub(super) const SUMMARY: &str = "matrix";
pub(super) const SUMMARY_KEY: &[u8] = b"summary";
/// Rooms, by number.
pub(super) const ROOMS: &str = "matrix.rooms";
/// Empty notes, by room, shelf and event id.
pub(super) const SEEN: &str = "matrix.seen";
/// Kept carriers, by room and sequence. The envelope is the attachment.
pub(super) const CARRIERS: &str = "matrix.carriers";
/// How each kept carrier stands, by room and [name](super::CarrierEvent::name).
pub(super) const EVENTS: &str = "matrix.events";
/// Where the refused carriers are, by sequence.
pub(super) const REJECTED: &str = "matrix.rejected";
pub(super) const DEFERRED: &str = "matrix.deferred";
/// Empty notes, by a directory's room and the topic that it announces.
pub(super) const ANNOUNCED: &str = "matrix.announced";
/// The same, for those that this relay's account has announced.
pub(super) const ANNOUNCED_BY_US: &str = "matrix.announced-by-us";
/// What the bundles that may be under way hold, by room and the key of their first record.
pub(super) const FROZEN: &str = "matrix.frozen";
/// The audit trail, newest first.
pub(super) const AUDIT: &str = "matrix.audit";

pub(super) fn number_key(number: i64) -> Vec<u8> {
    number.to_be_bytes().into()
}

pub(super) fn audit_key(sequence: i64) -> Vec<u8> {
    number_key(i64::MAX - sequence)
}

pub(super) fn carrier_key(room: RoomNumber, sequence: i64) -> Vec<u8> {
    [room.to_be_bytes(), sequence.to_be_bytes()].concat()
}

pub(super) fn event_key(room: RoomNumber, event_id: &str) -> Vec<u8> {
    [&room.to_be_bytes(), event_id.as_bytes()].concat()
}

/// The keys of the carriers in one event: a bundle has many.
pub(super) fn keys_of_event(room: RoomNumber, event_id: &str) -> Range<Vec<u8>> {
    event_key(room, event_id)..event_key(room, &format!("{event_id}\u{1}"))
}

/// The keys that are `room` and then text that begins with `prefix`.
pub(super) fn keys_beginning(room: RoomNumber, prefix: &str) -> Range<Vec<u8>> {
    event_key(room, prefix)..[event_key(room, prefix), vec![0xff]].concat()
}

/// The room and the text of such a key.
pub(super) fn split_key(key: &[u8]) -> Option<(RoomNumber, &str)> {
    let (room, text) = key.split_first_chunk()?;
    Some((RoomNumber::from_be_bytes(*room), str::from_utf8(text).ok()?))
}

pub(super) fn seen_key(room: RoomNumber, shelf: u8, event_id: &str) -> Vec<u8> {
    [&room.to_be_bytes()[..], &[shelf], event_id.as_bytes()].concat()
}

/// The keys that are numbers greater than `after`.
pub(super) fn numbers_past(after: i64) -> Range<Vec<u8>> {
    number_key(after.max(-1).saturating_add(1))..vec![0x80]
}

pub(super) fn carriers_past(room: RoomNumber, after: i64) -> Range<Vec<u8>> {
    let Range { start, end } = numbers_past(after);
    [number_key(room), start].concat()..[number_key(room), end].concat()
}

pub(super) fn encode(key: Vec<u8>, value: &impl Serialize) -> Note {
    let value = serde_json::to_vec(value).expect("its maps have only strings as keys");
    Note { key, value: value.into(), ..Note::default() }
}

pub(super) fn decode<T: DeserializeOwned>(note: &Note) -> Result<T, StoreError> {
    serde_json::from_slice(&note.value).map_err(|error| {
        let (kind, key) = (std::any::type_name::<T>(), note.key.escape_ascii());
        StoreError::Corrupt(format!("the note {key} is no {kind}: {error}"))
    })
}
