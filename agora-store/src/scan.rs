//! Reading records.
//!
//! sqlx costs by the row, so SQL joins a whole slice into one row, which is then cut up without
//! copying. Large bodies are left out of it, and fetched only as far as the scan has room.

use std::collections::HashMap;

use agora_core::plan::Flags;
use agora_core::ports::{Found, Position, Row, Scan, Slice};
use agora_core::{Digest, Fingerprint, RecordId, Scope, Topic};
use bytes::Bytes;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Row as _, SqliteConnection};

use crate::columns::{self, Hex, bucket, flags_of, integer, list};
use crate::error::bad_value;
use crate::facts;
use crate::readers::Reader;

/// The most index entries that one scan examines for a filter that no index covers.
const WINDOW: usize = 10_000;
const SMALL_BODY_BYTES: usize = 2048;

/// A record's position, length, flags and whether it dangles are packed into one number.
const POSITION_SHIFT: u32 = 21;
const LENGTH_SHIFT: u32 = 4;

/// Only references that were missing on arrival are looked up again.
const IS_DANGLING: &str = "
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

/// The statement that packs the `chosen` records into these columns: numbers, ids, small bodies,
/// topic keys, and `extras`.
fn packing(chosen: &str, with_topics: bool, extras: &str) -> AssertSqlSafe<String> {
    let topics = if with_topics {
        "group_concat((SELECT key FROM records CROSS JOIN topics ON topics.id = topic
                       WHERE record = b.record), char(10))"
    } else {
        "NULL"
    };
    AssertSqlSafe(format!(
        "SELECT group_concat((chosen.position << {POSITION_SHIFT}) + (length(b.body) << {LENGTH_SHIFT})
                             + chosen.flags * 2 + ({IS_DANGLING})),
                CAST(group_concat(b.id, '') AS BLOB),
                CAST(group_concat(iif(length(b.body) > {SMALL_BODY_BYTES}, '', b.body), '') AS BLOB),
                {topics}, {extras}
         FROM ({chosen}) AS chosen CROSS JOIN bodies AS b USING (record)"
    ))
}

/// Each row with its body's length. A large body is still empty. No topic key holds a line feed.
fn unpack(packed: SqliteRow, only_topic: Option<&Topic>) -> sqlx::Result<Vec<(Row, usize)>> {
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
    rows.sort_by_key(|(row, _)| row.position);
    Ok(rows)
}

/// Fetches the large bodies. A record that has gone meanwhile is left out.
async fn fill(db: &mut SqliteConnection, rows: Vec<(Row, usize)>) -> sqlx::Result<Vec<Row>> {
    let mut rows: Vec<_> = rows.into_iter().map(|(row, _)| row).collect();
    let large: Vec<_> =
        rows.iter().filter(|row| row.body.is_empty()).map(|row| Hex(row.id.0)).collect();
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
    rows.retain_mut(|row| {
        if let Some(body) = found.remove(&row.id.0[..]) {
            row.body = body.into();
        }
        !row.body.is_empty()
    });
    Ok(rows)
}

pub(crate) async fn find(mut reader: Reader<'_>, id: RecordId) -> sqlx::Result<Option<Found>> {
    let chosen =
        "SELECT record, position, flags, resume FROM bodies CROSS JOIN records USING (record)
                  WHERE prefix = substr(?1, 1, 6) AND id = CAST(?1 AS BLOB)";
    let select = sqlx::query(packing(chosen, true, "ifnull(resume, 0)")).bind(id.0);
    let packed = select.fetch_one(&mut *reader).await?;
    let resume = packed.try_get(4)?;
    if let Some(row) = fill(&mut reader, unpack(packed, None)?).await?.pop() {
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

pub(crate) async fn scan(mut reader: Reader<'_>, scan: Scan<'_>) -> sqlx::Result<Slice> {
    let Scan { scope, filter, after, through, limit, max_bytes, .. } = scan;
    let plan = Plan::of(&scan);
    let only_topic = if let Scope::Topic(topic) = scope { Some(topic) } else { None };
    let topics = scope.topics().iter().map(|topic| (topic, bucket(topic.fingerprint())));
    let extras = format!("{}, {}", pruned_through(scope), plan.examined_through());
    let packed = sqlx::query(packing(&plan.chosen(), only_topic.is_none(), &extras))
        .bind(integer(after))
        .bind(integer(through))
        .bind(integer(limit))
        .bind(list(topics))
        .bind(plan.key.map(|key| key.0))
        .bind(filter.kind.as_deref())
        .bind(filter.author.as_ref().map(|author| author.fingerprint().0))
        .fetch_one(&mut *reader)
        .await?;
    let (pruned_through, mut examined_through): (_, Position) =
        (packed.try_get(4)?, packed.try_get(5)?);
    let (mut rows, mut bytes) = (unpack(packed, only_topic)?, 0);
    let fills_up = |(_, length): &(Row, usize)| {
        bytes += length;
        bytes >= max_bytes
    };
    if let Some(last) = rows.iter().position(fills_up).filter(|last| last + 1 < rows.len()) {
        rows.truncate(last + 1);
        examined_through = rows[last].0.position;
    }
    Ok(Slice { rows: fill(&mut reader, rows).await?, examined_through, pruned_through })
}

/// Which index a scan walks, and what it must check on each record besides.
struct Plan {
    /// All of a statement but its columns. It gives records in order.
    index: String,
    key: Option<Fingerprint>,
    unindexed: Vec<&'static str>,
}

impl Plan {
    fn of(Scan { scope, filter, which, .. }: &Scan<'_>) -> Self {
        const BY_SUBJECT: &str = "subjects WHERE subject = CAST(?5 AS BLOB)";
        const BY_AUTHOR: &str =
            "records INDEXED BY records_by_author WHERE author = CAST(?5 AS BLOB)";
        let keyed = match (scope, &filter.about, &filter.author) {
            (Scope::Subject(about), ..) | (_, Some(about), _) => {
                Some((BY_SUBJECT, about.fingerprint()))
            }
            (Scope::Author(author), ..) | (.., Some(author)) => {
                Some((BY_AUTHOR, author.fingerprint()))
            }
            _ => None,
        };
        let in_topics = match scope {
            Scope::Topics(_) => {
                "topic IN (SELECT t.id FROM json_each(?4) JOIN topics AS t ON t.key = value ->> 0)"
            }
            _ => "topic = (SELECT id FROM topics WHERE key = ?4 ->> 0 ->> 0)",
        };
        let mut unindexed = Vec::new();
        let source = if let Some((source, _)) = keyed {
            unindexed.extend((!scope.topics().is_empty()).then_some(in_topics));
            unindexed.extend(filter.kind.is_some().then_some("kind = CAST(?6 AS TEXT)"));
            let also_by_author = filter.about.is_some() && filter.author.is_some();
            unindexed.extend(also_by_author.then_some("author = CAST(?7 AS BLOB)"));
            source.to_owned()
        } else if filter.kind.is_some() {
            format!(
                "records INDEXED BY records_by_kind WHERE {in_topics} AND kind = CAST(?6 AS TEXT)"
            )
        } else {
            format!("records INDEXED BY records_by_topic WHERE {in_topics}")
        };
        let index = format!(
            "FROM {source} AND {} AND position > ?1 + 0 AND position <= ?2 + 0 ORDER BY position",
            flags_of(*which)
        );
        Self { index, key: keyed.map(|(_, key)| key), unindexed }
    }

    fn chosen(&self) -> String {
        let index = format!("SELECT position, record, flags {}", self.index);
        if self.unindexed.is_empty() {
            return format!("{index} LIMIT ?3 + 0");
        }
        format!(
            "SELECT entry.* FROM ({index} LIMIT {WINDOW}) AS entry
             CROSS JOIN records NOT INDEXED USING (record)
             WHERE {} ORDER BY entry.position LIMIT ?3 + 0",
            self.unindexed.join(" AND ")
        )
    }

    fn examined_through(&self) -> String {
        let otherwise = match self.unindexed.as_slice() {
            [] => "?2".to_owned(),
            _ => format!(
                "ifnull((SELECT position {} LIMIT 1 OFFSET {}), ?2)",
                self.index,
                WINDOW - 1
            ),
        };
        format!("CASE WHEN count(*) = ?3 THEN max(chosen.position) ELSE {otherwise} END")
    }
}

/// Of a scope that was forgotten, only what its bucket knows is left, which errs towards a warning.
fn pruned_through(scope: &Scope) -> &'static str {
    match scope {
        Scope::Topic(_) | Scope::Topics(_) => {
            "(SELECT max(max(ifnull(pruned_through, 0), min(ifnull(through, 0), ifnull(born, ?2))))
              FROM json_each(?4) LEFT JOIN topics AS t ON t.key = value ->> 0
              LEFT JOIN forgotten ON bucket = unhex(value ->> 1))"
        }
        Scope::Subject(_) | Scope::Author(_) => {
            "max(ifnull((SELECT through FROM pruned WHERE key = ?5), 0),
                 (SELECT max(through) FROM forgotten WHERE bucket IN (x'', substr(?5, 1, 2))))"
        }
    }
}
