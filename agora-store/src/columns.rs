//! Between the domain's types and SQLite's.

use agora_core::ports::Which;
use agora_core::{Digest, Fingerprint, RecordId, Removal, Topic};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use crate::error::bad_value;

/// Positions, sizes and limits, all of which are far below 2^63.
pub(crate) fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// A list as JSON, for `json_each`: one prepared statement then serves any length.
pub(crate) fn list(items: impl IntoIterator<Item: Serialize>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    serde_json::to_string(&items).expect("the store lists only plain values")
}

/// Bytes within a [`list`], for `unhex`.
pub(crate) struct Hex<T>(pub(crate) T);

impl<T: AsRef<[u8]>> Serialize for Hex<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(&self.0))
    }
}

pub(crate) fn fingerprint(bytes: &[u8]) -> sqlx::Result<Fingerprint> {
    bytes.try_into().map(Fingerprint).map_err(|_| bad_value("a column of fingerprints"))
}

/// A tombstone's reasons, by its column `erased`.
pub(crate) const REMOVALS: [Removal; 3] =
    [Removal::RetentionExpired, Removal::RemovedByPolicy, Removal::Superseded];

/// Values of one length as a column holds them: one after another, or NULL for none.
pub(crate) fn joined<const N: usize>(
    values: impl Iterator<Item = [u8; N]>,
) -> Option<Hex<Vec<u8>>> {
    Some(Hex(values.flatten().collect::<Vec<_>>())).filter(|bytes| !bytes.0.is_empty())
}

/// A value that SQL has packed as JSON, since sqlx costs by the row.
pub(crate) fn unlist<T: DeserializeOwned>(packed: &str) -> sqlx::Result<T> {
    serde_json::from_str(packed).map_err(|error| sqlx::Error::Decode(error.into()))
}

/// The condition that picks `which` by a column `flags`. Spelt out, so that an index on it still
/// gives the order of the column behind.
pub(crate) fn flags_of(which: Which) -> &'static str {
    match which {
        Which::Shown => "flags = 0",
        Which::Flagged => "flags IN (1, 2, 3, 4, 5, 6, 7)",
        Which::All => "flags IN (0, 1, 2, 3, 4, 5, 6, 7)",
    }
}

/// What the table `forgotten` knows a scope by.
pub(crate) fn bucket(scope: Fingerprint) -> Hex<[u8; 2]> {
    Hex([scope.0[0], scope.0[1]])
}

pub(crate) fn record_id(bytes: &[u8]) -> sqlx::Result<RecordId> {
    bytes.try_into().map(Digest).map_err(|_| bad_value("records.id"))
}

pub(crate) fn topic(key: &str) -> sqlx::Result<Topic> {
    key.parse().map_err(|_| bad_value("topics.key"))
}

pub(crate) fn time(milliseconds: i64) -> sqlx::Result<Timestamp> {
    Timestamp::from_millisecond(milliseconds).map_err(|_| bad_value("a column of times"))
}

/// The variant whose name in JSON is in `column`.
pub(crate) fn named<T: DeserializeOwned>(row: &SqliteRow, column: &str) -> sqlx::Result<T> {
    serde_json::from_value(row.try_get::<&str, _>(column)?.into()).map_err(|_| bad_value(column))
}

/// The name of `variant` in JSON.
pub(crate) fn name_of(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}
