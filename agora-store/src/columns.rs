//! Between the domain's types and SQLite's.

use agora_core::{Digest, RecordId, Topic};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use crate::error::bad_value;

/// Positions, sizes and limits, all of which are far below 2^63.
pub(crate) fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// A list as JSON, for `json_each`: one prepared statement then serves any length.
pub(crate) fn list<T: Into<serde_json::Value>>(items: impl IntoIterator<Item = T>) -> String {
    serde_json::Value::from_iter(items).to_string()
}

/// A list of byte strings as JSON, for `json_each` and `unhex`.
pub(crate) fn hex_list(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    list(items.into_iter().map(hex::encode))
}

/// As [`hex_list`], but NULL for an empty list.
pub(crate) fn hex_list_or_null(
    items: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Option<String> {
    let mut items = items.into_iter().peekable();
    items.peek().is_some().then(|| hex_list(items))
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
