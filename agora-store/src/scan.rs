//! Reading records.
//!
//! sqlx costs by the row, so SQL joins a whole slice into one row, which is then cut up without
//! copying. Where a record has no delegation, its author fills the place.

use agora_core::ports::{Found, Marks, Position, Row, Scan, Slice};
use agora_core::{Digest, Filter, Fingerprint, RecordId, Scope, Topic};
use bytes::Bytes;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Row as _};

use crate::columns::{self, integer, list};
use crate::error::bad_value;
use crate::readers::Reader;
use crate::removal::removal;

/// The most index entries that one scan examines for a filter that no index covers.
const WINDOW: usize = 10_000;

const PREMATURE: u64 = 1;
const HIDDEN: u64 = 2;
const DANGLING: u64 = 4;
const MARKS: u64 = 8;

/// The operator's verdict, or else the latest one of a trusted moderator.
const IS_HIDDEN: &str = "
    CASE WHEN (SELECT 1 FROM verdicts) AND EXISTS (SELECT 1 FROM verdicts WHERE target = r.id)
    THEN coalesce(
        (SELECT hide FROM verdicts WHERE target = r.id AND moderator = x''),
        (SELECT hide FROM moderators CROSS JOIN verdicts ON target = r.id AND moderator = key
         WHERE key NOT IN revoked AND (delegation IS NULL OR delegation NOT IN revoked)
         ORDER BY decided_at DESC, hide DESC LIMIT 1),
        0)
    ELSE 0 END";

/// Only references that were missing on arrival are looked up again.
const IS_DANGLING: &str = "
    CASE WHEN r.awaited IS NULL THEN 0 ELSE EXISTS (
        SELECT 1 FROM json_each(r.awaited) AS a
        WHERE NOT EXISTS (SELECT 1 FROM records WHERE id = unhex(a.value) AND +topic = r.topic)
        AND NOT EXISTS (SELECT 1 FROM tombstones WHERE id = unhex(a.value) AND topic = r.topic)
    ) END";

const RANGE: &str = "position > ?1 AND position <= ?2";

/// A packed row, as the owner of its bodies' bytes.
struct Bodies(SqliteRow);

impl AsRef<[u8]> for Bodies {
    fn as_ref(&self) -> &[u8] {
        self.0.try_get(2).unwrap_or_default()
    }
}

/// The statement that packs the records at `positions` into these columns: positions with their
/// marks, fixed-width keys, bodies, topic keys, and `extras`.
fn packing(positions: &str, with_topics: bool, extras: &str) -> AssertSqlSafe<String> {
    let topics = if with_topics {
        "group_concat((SELECT key FROM topics WHERE id = r.topic), char(10))"
    } else {
        "NULL"
    };
    AssertSqlSafe(format!(
        "SELECT group_concat(r.position * {MARKS} + (r.premature IS NOT NULL) * {PREMATURE}
                             + ({IS_HIDDEN}) * {HIDDEN} + ({IS_DANGLING}) * {DANGLING}),
                CAST(group_concat(r.id || r.author || ifnull(r.delegation, r.author), '') AS BLOB),
                CAST(group_concat(r.body, char(10)) AS BLOB), {topics}, {extras}
         FROM ({positions}) AS chosen CROSS JOIN records AS r ON r.position = chosen.position"
    ))
}

/// Neither a canonical form nor a topic key holds a line feed.
fn unpack(packed: SqliteRow, only_topic: Option<&Topic>) -> sqlx::Result<Vec<Row>> {
    let Some(marked): Option<String> = packed.try_get(0)? else { return Ok(Vec::new()) };
    let (keys, topics): (Vec<u8>, Option<String>) = (packed.try_get(1)?, packed.try_get(3)?);
    let bodies = Bytes::from_owner(Bodies(packed));
    let mut ends = memchr::memchr_iter(b'\n', &bodies).chain([bodies.len()]);
    let mut topics = topics.as_deref().unwrap_or_default().split('\n');
    let (keys, _) = keys.as_chunks::<64>();
    let mut rows = Vec::with_capacity(keys.len());
    let mut start = 0;
    for (marked, keys) in marked.split(',').zip(keys) {
        let marked: u64 = marked.parse().map_err(|_| bad_value("records.position"))?;
        let end =
            ends.next().filter(|end| *end > start).ok_or_else(|| bad_value("records.body"))?;
        let [author, delegation] = [2, 3].map(|index| Fingerprint(keys.as_chunks().0[index]));
        rows.push(Row {
            position: marked / MARKS,
            id: Digest(keys.as_chunks().0[0]),
            topic: match only_topic {
                Some(topic) => topic.clone(),
                None => columns::topic(topics.next().unwrap_or_default())?,
            },
            author,
            delegation: (delegation != author).then_some(delegation),
            marks: Marks {
                premature: marked & PREMATURE != 0,
                hidden: marked & HIDDEN != 0,
                dangling: marked & DANGLING != 0,
            },
            body: bodies.slice(start..end),
        });
        start = end + 1;
    }
    if ends.next().is_some() {
        return Err(bad_value("records.body"));
    }
    rows.sort_by_key(|row| row.position);
    Ok(rows)
}

pub(crate) async fn find(mut reader: Reader<'_>, id: RecordId) -> sqlx::Result<Option<Found>> {
    let statement =
        packing("SELECT position FROM records WHERE id = CAST(? AS BLOB)", true, "NULL");
    let packed = sqlx::query(statement).bind(id.0).fetch_one(&mut *reader).await?;
    if let Some(row) = unpack(packed, None)?.pop() {
        return Ok(Some(Found::Record(row)));
    }
    // Second, since a record only ever moves this way.
    let tombstone: Option<(Position, String, bool)> = sqlx::query_as(
        "SELECT position, key, erased FROM tombstones JOIN topics ON topics.id = topic
         WHERE tombstones.id = CAST(? AS BLOB)",
    )
    .bind(id.0)
    .fetch_optional(&mut *reader)
    .await?;
    let Some((position, topic, erased)) = tombstone else { return Ok(None) };
    Ok(Some(Found::Gone { position, topic: columns::topic(&topic)?, reason: removal(erased) }))
}

pub(crate) async fn scan(mut reader: Reader<'_>, scan: Scan<'_>) -> sqlx::Result<Slice> {
    let Scan { scope, filter, after, through, limit } = scan;
    let plan = Plan::of(scope, filter);
    let only_topic = if let Scope::Topic(topic) = scope { Some(topic) } else { None };
    let extras = format!("{}, {}", pruned_through(scope), plan.examined_through());
    let packed = sqlx::query(packing(&plan.positions(), only_topic.is_none(), &extras))
        .bind(integer(after))
        .bind(integer(through))
        .bind(integer(limit))
        .bind(
            only_topic
                .map_or_else(|| list(scope.topics().iter().map(Topic::as_str)), Topic::to_string),
        )
        .bind(plan.key.map(|key| key.0))
        .bind(filter.kind.as_deref())
        .bind(filter.author.as_ref().map(|author| author.fingerprint().0))
        .fetch_one(&mut *reader)
        .await?;
    let (pruned_through, examined_through) = (packed.try_get(4)?, packed.try_get(5)?);
    Ok(Slice { rows: unpack(packed, only_topic)?, examined_through, pruned_through })
}

/// Which index a scan walks, and what it must check on each record besides.
struct Plan {
    /// Selects `position`, in order.
    index: String,
    key: Option<Fingerprint>,
    unindexed: Vec<&'static str>,
}

impl Plan {
    fn of(scope: &Scope, filter: &Filter) -> Self {
        const BY_SUBJECT: &str = "subjects WHERE key = CAST(?5 AS BLOB)";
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
                "topic IN (SELECT t.id FROM json_each(?4) JOIN topics AS t ON t.key = value)"
            }
            _ => "topic = (SELECT id FROM topics WHERE key = ?4)",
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
        let index = format!("SELECT position FROM {source} AND {RANGE} ORDER BY position");
        Self { index, key: keyed.map(|(_, key)| key), unindexed }
    }

    fn positions(&self) -> String {
        let index = &self.index;
        if self.unindexed.is_empty() {
            return format!("{index} LIMIT ?3 + 0");
        }
        format!(
            "SELECT entry.position FROM ({index} LIMIT {WINDOW}) AS entry
             CROSS JOIN records NOT INDEXED ON records.position = entry.position
             WHERE {} ORDER BY entry.position LIMIT ?3 + 0",
            self.unindexed.join(" AND ")
        )
    }

    fn examined_through(&self) -> String {
        let otherwise = match self.unindexed.as_slice() {
            [] => "?2".to_owned(),
            _ => format!("ifnull(({} LIMIT 1 OFFSET {}), ?2)", self.index, WINDOW - 1),
        };
        format!("CASE WHEN count(*) = ?3 THEN max(r.position) ELSE {otherwise} END")
    }
}

fn pruned_through(scope: &Scope) -> &'static str {
    match scope {
        Scope::Topic(_) => "ifnull((SELECT pruned_through FROM topics WHERE key = ?4), 0)",
        Scope::Topics(_) => {
            "ifnull((SELECT max(pruned_through) FROM topics
                     WHERE key IN (SELECT value FROM json_each(?4))), 0)"
        }
        Scope::Subject(_) | Scope::Author(_) => {
            "max(ifnull((SELECT through FROM pruned WHERE key = ?5), 0),
                 (SELECT forgotten_through FROM store))"
        }
    }
}
