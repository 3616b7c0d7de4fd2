//! What the store holds, told from counters and indexes.

use agora_core::policy::{Cohort, Tally};
use agora_core::ports::{Key, Listed, Shelf, TopicSummary, Usage, Which};
use agora_core::{RecordId, Topic, TopicPattern};
use sqlx::AssertSqlSafe;

use crate::columns::{self, flags_of, integer};
use crate::readers::Reader;

/// As many as one transaction of a sweep or a review takes.
const LISTED: usize = 256;

pub(crate) async fn topics(
    mut reader: Reader,
    pattern: &TopicPattern,
    which: Which,
    after: Option<&Topic>,
    limit: usize,
) -> sqlx::Result<Vec<TopicSummary>> {
    // No key holds a control character or the byte 0xff.
    let (first, end) = pattern.prefix().map_or((pattern.as_str(), 1), |prefix| (prefix, 0xff));
    let from = after.map(|topic| format!("{topic}\u{1}")).unwrap_or_default().max(first.to_owned());
    let (counts, listings) = match which {
        Which::Shown => ("shown, shown_bytes", "2"),
        Which::Flagged | Which::All => ("records, bytes", "1, 2"),
    };
    let rows: Vec<SummaryRow> = sqlx::query_as(AssertSqlSafe(format!(
        "SELECT key, {counts}, forgotten_until FROM topics INDEXED BY listed_topics
         WHERE listing IN ({listings}) AND key >= CAST(? AS TEXT) AND key < CAST(? AS TEXT)
         ORDER BY key LIMIT ? + 0"
    )))
    .bind(from)
    .bind([first.as_bytes(), &[end]].concat())
    .bind(integer(limit))
    .fetch_all(&mut *reader)
    .await?;
    rows.into_iter().map(summary).collect()
}

type SummaryRow = (String, u64, u64, Option<i64>);

pub(crate) fn summary(
    (key, count, bytes, forgotten_until): SummaryRow,
) -> sqlx::Result<TopicSummary> {
    Ok(TopicSummary {
        topic: columns::topic(&key)?,
        count,
        bytes,
        protected: false,
        shared: false,
        fingerprint: None,
        forgotten_until: forgotten_until.map(columns::time).transpose()?,
    })
}

pub(crate) async fn usage(mut reader: Reader) -> sqlx::Result<Usage> {
    let (records, bytes, topics, used_bytes) = sqlx::query_as(
        "SELECT records, bytes, topics, (page_count - freelist_count) * page_size
         FROM store, pragma_page_count, pragma_freelist_count, pragma_page_size",
    )
    .fetch_one(&mut *reader)
    .await?;
    Ok(Usage { held: Tally { records, bytes }, topics, used_bytes })
}

pub(crate) async fn tally(mut reader: Reader, cohort: &Cohort) -> sqlx::Result<Tally> {
    let select = match cohort {
        Cohort::Store => sqlx::query_as("SELECT records, bytes FROM store"),
        Cohort::Topic(topic, None) => {
            sqlx::query_as("SELECT records, bytes FROM topics WHERE key = ?").bind(topic.as_str())
        }
        Cohort::Topic(topic, Some(kind)) => sqlx::query_as(
            "SELECT records, bytes FROM tallies
             WHERE topic = (SELECT id FROM topics WHERE key = ?) AND kind = ?",
        )
        .bind(topic.as_str())
        .bind(kind),
    };
    let (records, bytes) = select.fetch_optional(&mut *reader).await?.unwrap_or_default();
    Ok(Tally { records, bytes })
}

pub(crate) async fn list(
    mut reader: Reader,
    shelf: Shelf<'_>,
    after: u64,
) -> sqlx::Result<Vec<Listed>> {
    let statement = format!(
        "SELECT json_group_array(json_array(place, record, t.key, kind, size, received_at,
             EXISTS (SELECT 1 FROM outbox WHERE record = r.record AND +state IN ('pending', 'blocked'))))
         FROM ({} ORDER BY 1 LIMIT {LISTED})
         CROSS JOIN records AS r USING (record) CROSS JOIN topics AS t ON t.id = r.topic",
        places(shelf)
    );
    let packed: String =
        select(shelf, statement).bind(integer(after)).fetch_one(&mut *reader).await?;
    let mut rows: Vec<(u64, Key, Topic, String, u64, i64, u8)> = columns::unlist(&packed)?;
    rows.sort_unstable();
    let listed = |(place, key, topic, kind, size, received_at, unsent): (_, _, _, _, _, _, u8)| {
        let received_at = columns::time(received_at)?;
        Ok(Listed { place, key, topic, kind, size, received_at, is_unsent: unsent > 0 })
    };
    rows.into_iter().map(listed).collect()
}

pub(crate) async fn ids(mut reader: Reader, keys: &[Key]) -> sqlx::Result<Vec<RecordId>> {
    let select = sqlx::query_scalar(
        "SELECT CAST(ifnull(group_concat(b.id, '' ORDER BY wanted.key), '') AS BLOB)
         FROM json_each(?) AS wanted CROSS JOIN bodies AS b ON record = value",
    );
    let ids: Vec<u8> = select.bind(columns::list(keys)).fetch_one(&mut *reader).await?;
    ids.chunks(32).map(columns::record_id).collect()
}

/// Selects `place` and `record` of those on `shelf` past the place `?3`, given the values that
/// [`select`] binds.
fn places(shelf: Shelf<'_>) -> String {
    let by_position = |index: &str, condition: &str| {
        format!(
            "SELECT position AS place, record FROM records INDEXED BY records_by_{index}
             WHERE {condition} AND position > ?3 + 0"
        )
    };
    let in_topic = "topic = (SELECT id FROM topics WHERE key = CAST(?1 AS TEXT))";
    match shelf {
        Shelf::Cohort(Cohort::Store, which) => {
            let source = match which {
                Which::Shown => "NOT INDEXED WHERE flags = 0 AND",
                Which::Flagged => "INDEXED BY flagged_records WHERE flags > 0 AND",
                Which::All => "WHERE",
            };
            format!("SELECT record AS place, record FROM records {source} record > ?3 + 0")
        }
        Shelf::Cohort(Cohort::Topic(_, None), which) => {
            by_position("topic", &format!("{in_topic} AND {}", flags_of(which)))
        }
        Shelf::Cohort(Cohort::Topic(_, Some(_)), which) => by_position(
            "kind",
            &format!("{in_topic} AND kind = CAST(?2 AS TEXT) AND {}", flags_of(which)),
        ),
        Shelf::Signer(_) => format!(
            "SELECT * FROM ({} ORDER BY 1 LIMIT {LISTED}) UNION ALL SELECT * FROM ({} ORDER BY 1 LIMIT {LISTED})",
            by_position(
                "author",
                &format!("author = CAST(?1 AS BLOB) AND {}", flags_of(Which::All))
            ),
            by_position("delegation", "delegation = CAST(?1 AS BLOB)"),
        ),
        Shelf::Due(_) => "SELECT due AS place, record FROM records INDEXED BY premature_records
                          WHERE due <= CAST(?2 AS INTEGER)"
            .to_owned(),
    }
}

fn select<T>(
    shelf: Shelf<'_>,
    statement: String,
) -> sqlx::query::QueryScalar<'_, sqlx::Sqlite, T, sqlx::sqlite::SqliteArguments>
where
    (T,): for<'row> sqlx::FromRow<'row, sqlx::sqlite::SqliteRow>,
{
    let (name, detail) = match shelf {
        Shelf::Cohort(Cohort::Store, _) => (Vec::new(), None),
        Shelf::Cohort(Cohort::Topic(topic, kind), _) => (topic.as_str().into(), kind.clone()),
        Shelf::Signer(signer) => (signer.0.into(), None),
        Shelf::Due(time) => (Vec::new(), Some(time.as_millisecond().to_string())),
    };
    sqlx::query_scalar(AssertSqlSafe(statement)).bind(name).bind(detail)
}
