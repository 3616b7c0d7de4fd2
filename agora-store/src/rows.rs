//! Reading records.
//!
//! sqlx costs by the row, so SQL joins many records into one row, which is then cut up without
//! copying. Large bodies are left out of it, and fetched only as far as the reader has room.

use std::collections::HashMap;

use agora_core::plan::Flags;
use agora_core::ports::{Found, Key, Row};
use agora_core::{Digest, RecordId, Topic};
use bytes::Bytes;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Row as _, SqliteConnection};

use crate::columns::{self, Hex, integer, list};
use crate::error::bad_value;
use crate::facts;
use crate::readers::Reader;

const SMALL_BODY_BYTES: usize = 2048;

/// A record's position, length, flags and whether it dangles are packed into one number.
const POSITION_SHIFT: u32 = 21;
const LENGTH_SHIFT: u32 = 4;

/// Only references that were missing on arrival are looked up again.
pub(crate) const IS_DANGLING: &str = "
    CASE WHEN b.awaited IS NULL THEN 0 ELSE EXISTS (
        SELECT 1 FROM json_each(b.awaited) AS a CROSS JOIN records AS own ON own.record = b.record
        WHERE NOT EXISTS (SELECT 1 FROM bodies CROSS JOIN records USING (record)
                          WHERE prefix = substr(unhex(a.value), 1, 6) AND id = unhex(a.value)
                              AND +topic = own.topic)
        AND NOT EXISTS (SELECT 1 FROM tombstones WHERE id = unhex(a.value) AND topic = own.topic)
    ) END";

/// A packed row, as the owner of its bodies' bytes.
struct Bodies(SqliteRow);

impl AsRef<[u8]> for Bodies {
    fn as_ref(&self) -> &[u8] {
        self.0.try_get(2).unwrap_or_default()
    }
}

/// The statement that packs the `chosen` records, given by `record`, `position` and `flags`, into
/// these columns: numbers, ids, small bodies, topic keys, and `extras`.
pub(crate) fn packing(chosen: &str, with_topics: bool, extras: &str) -> String {
    let topics = if with_topics {
        "group_concat((SELECT key FROM records CROSS JOIN topics ON topics.id = topic
                       WHERE record = b.record), char(10))"
    } else {
        "NULL"
    };
    format!(
        "SELECT group_concat((chosen.position << {POSITION_SHIFT}) + (length(b.body) << {LENGTH_SHIFT})
                             + chosen.flags * 2 + ({IS_DANGLING})),
                CAST(group_concat(b.id, '') AS BLOB),
                CAST(group_concat(iif(length(b.body) > {SMALL_BODY_BYTES}, '', b.body), '') AS BLOB),
                {topics}, {extras}
         FROM ({chosen}) AS chosen CROSS JOIN bodies AS b USING (record)"
    )
}

/// Each row with its body's length. A large body is still empty. No topic key holds a line feed.
pub(crate) fn unpack(
    packed: SqliteRow,
    only_topic: Option<&Topic>,
) -> sqlx::Result<Vec<(Row, usize)>> {
    let Some(numbers): Option<String> = packed.try_get(0)? else { return Ok(Vec::new()) };
    let (ids, topics): (Vec<u8>, Option<String>) = (packed.try_get(1)?, packed.try_get(3)?);
    let mut bodies = Bytes::from_owner(Bodies(packed));
    let mut topics = topics.as_deref().unwrap_or_default().split('\n');
    let (ids, _) = ids.as_chunks::<32>();
    let mut rows = Vec::with_capacity(ids.len());
    for (number, id) in numbers.split(',').zip(ids) {
        let number: u64 = number.parse().map_err(|_| bad_value("records.position"))?;
        let length = usize::try_from((number % (1 << POSITION_SHIFT)) >> LENGTH_SHIFT).unwrap_or(0);
        let packed_length = if length > SMALL_BODY_BYTES { 0 } else { length };
        if length == 0 || packed_length > bodies.len() {
            return Err(bad_value("bodies.body"));
        }
        let row = Row {
            position: number >> POSITION_SHIFT,
            id: Digest(*id),
            topic: match only_topic {
                Some(topic) => topic.clone(),
                None => columns::topic(topics.next().unwrap_or_default())?,
            },
            flags: Flags(number.to_le_bytes()[0] >> 1 & 7),
            is_dangling: number & 1 != 0,
            body: bodies.split_to(packed_length),
        };
        rows.push((row, length));
    }
    Ok(rows)
}

/// Fetches the large bodies. A record that has gone meanwhile is left out.
pub(crate) async fn fill<T>(
    db: &mut SqliteConnection,
    mut rows: Vec<(T, Row)>,
) -> sqlx::Result<Vec<(T, Row)>> {
    let large = rows.iter().filter(|(_, row)| row.body.is_empty());
    let large: Vec<_> = large.map(|(_, row)| Hex(row.id.0)).collect();
    if large.is_empty() {
        return Ok(rows);
    }
    let found: Vec<(Vec<u8>, Vec<u8>)> = sqlx::query_as(
        "SELECT b.id, body FROM json_each(?)
         CROSS JOIN bodies AS b ON prefix = substr(unhex(value), 1, 6) AND b.id = unhex(value)",
    )
    .bind(list(large))
    .fetch_all(db)
    .await?;
    let mut found: HashMap<_, _> = found.into_iter().collect();
    rows.retain_mut(|(_, row)| {
        if let Some(body) = found.remove(&row.id.0[..]) {
            row.body = body.into();
        }
        !row.body.is_empty()
    });
    Ok(rows)
}

pub(crate) async fn find(mut reader: Reader, id: RecordId) -> sqlx::Result<Option<Found>> {
    let chosen =
        "SELECT record, position, flags, resume FROM bodies CROSS JOIN records USING (record)
                  WHERE prefix = substr(?1, 1, 6) AND id = CAST(?1 AS BLOB)";
    let select = sqlx::query(AssertSqlSafe(packing(chosen, true, "ifnull(resume, 0)"))).bind(id.0);
    let packed = select.fetch_one(&mut *reader).await?;
    let resume = packed.try_get(4)?;
    let found = unpack(packed, None)?.into_iter().map(|(row, _)| (resume, row)).collect();
    if let Some((resume, row)) = fill(&mut reader, found).await?.pop() {
        return Ok(Some(Found::Record(row, resume)));
    }
    // Second, since a record only ever moves this way.
    let select = sqlx::query(
        "SELECT s.id, key AS topic, resume, erased, removed_at
         FROM tombstones AS s CROSS JOIN topics ON topics.id = s.topic WHERE s.id = CAST(? AS BLOB)",
    );
    let found = select.bind(id.0).fetch_optional(&mut *reader).await?;
    found.map(|row| facts::tombstone(&row).map(Found::Gone)).transpose()
}

/// The records with these keys, in the order of the keys.
pub(crate) async fn by_key(
    db: &mut SqliteConnection,
    keys: &[Key],
) -> sqlx::Result<Vec<(Key, Row)>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let chosen =
        "SELECT record, position, flags FROM json_each(?) CROSS JOIN records ON record = value";
    let select = sqlx::query(AssertSqlSafe(packing(chosen, true, "json_group_array(b.record)")));
    let packed = select.bind(list(keys)).fetch_one(&mut *db).await?;
    let keys: Vec<Key> = columns::unlist(packed.try_get(4)?)?;
    let mut rows: Vec<_> =
        keys.into_iter().zip(unpack(packed, None)?.into_iter().map(|(row, _)| row)).collect();
    rows.sort_by_key(|(key, _)| *key);
    fill(db, rows).await
}

/// A few megabytes of the records past the key `after`, and the last one's key. `None` at the end.
pub(crate) async fn in_bulk(
    db: &mut SqliteConnection,
    after: Key,
) -> sqlx::Result<Option<(Key, Vec<(Key, Row)>)>> {
    const MOST_BYTES: usize = 4 << 20;
    let select = sqlx::query_scalar(
        "SELECT json_group_array(json_array(record, size) ORDER BY record)
         FROM (SELECT record, size FROM records WHERE record > ? ORDER BY record LIMIT 4096)",
    );
    let sizes: String = select.bind(integer(after)).fetch_one(&mut *db).await?;
    let mut bytes = 0;
    let fits = |(_, size): &(Key, usize)| {
        bytes += size;
        bytes <= MOST_BYTES
    };
    let keys: Vec<_> = columns::unlist::<Vec<(Key, usize)>>(&sizes)?
        .into_iter()
        .take_while(fits)
        .map(|(key, _)| key)
        .collect();
    let Some(last) = keys.last() else { return Ok(None) };
    Ok(Some((*last, by_key(db, &keys).await?)))
}
