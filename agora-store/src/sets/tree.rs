//! The rows of a set's tree. Level 0 is its items. Each span begins where its first child does,
//! and a set that is not empty has a span at [`Item::START`] on every level.

use agora_core::reconciliation::{Item, Sum};
use sqlx::SqliteConnection;

use crate::columns::integer;

/// The level of the one span that covers a whole set.
pub(super) const ROOT: u8 = 3;

/// A span of `level` with more items than this is cut into spans of half as many.
pub(super) fn capacity(level: u8) -> u64 {
    match level {
        1 => 256,
        2 => 32_768,
        _ => u64::MAX,
    }
}

/// The first `most` rows of `level` that begin from `lower` up to `upper`, in order.
pub(super) async fn rows(
    db: &mut SqliteConnection,
    topic: i64,
    level: u8,
    (lower, upper): (Item, Item),
    most: usize,
) -> sqlx::Result<Vec<(Item, Sum)>> {
    let select = sqlx::query_scalar(if level == 0 {
        "SELECT CAST(ifnull(group_concat(item, ''), '') AS BLOB) FROM (
             SELECT item FROM set_items WHERE topic = ?1 AND item >= ?3 AND item < ?4
             ORDER BY item LIMIT ?5 + 0)"
    } else {
        "SELECT CAST(ifnull(group_concat(lower || sum, ''), '') AS BLOB) FROM (
             SELECT lower, sum FROM set_spans WHERE topic = ?1 AND level = ?2
                 AND lower >= ?3 AND lower < ?4 ORDER BY lower LIMIT ?5 + 0)"
    });
    let select = select.bind(topic).bind(level).bind(lower.to_bytes()).bind(upper.to_bytes());
    let packed: Vec<u8> = select.bind(integer(most)).fetch_one(db).await?;
    let values = packed.as_chunks().0;
    let mut rows: Vec<_> = if level == 0 {
        values.iter().map(Item::from_bytes).map(|item| (item, Sum::of(item.id))).collect()
    } else {
        let spans = values.as_chunks().0.iter();
        spans.map(|[lower, sum]| (Item::from_bytes(lower), Sum::from_bytes(sum))).collect()
    };
    rows.sort_unstable_by_key(|(item, _)| *item);
    Ok(rows)
}
