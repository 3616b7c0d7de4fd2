//! What the store holds, told from counters and indexes.

use agora_core::Topic;
use agora_core::policy::Cohort;
use agora_core::ports::{Candidate, Position, Tally, TopicSummary, Usage};
use sqlx::query::QueryAs;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{AssertSqlSafe, FromRow, Sqlite, SqliteExecutor};

use crate::columns::{self, integer};
use crate::readers::Reader;

/// As many as one transaction of a sweep removes.
const CANDIDATES: usize = 256;
const IN_TOPIC: &str = "topic = (SELECT id FROM topics WHERE key = ?1)";

pub(crate) async fn topics(
    mut reader: Reader<'_>,
    after: Option<&Topic>,
    limit: usize,
) -> sqlx::Result<Vec<TopicSummary>> {
    let rows: Vec<(String, u64, u64)> = sqlx::query_as(
        "SELECT key, records, bytes FROM topics INDEXED BY occupied_topics
         WHERE occupied AND key > ? ORDER BY key LIMIT ? + 0",
    )
    .bind(after.map_or("", Topic::as_str))
    .bind(integer(limit))
    .fetch_all(&mut *reader)
    .await?;
    rows.into_iter()
        .map(|(key, count, bytes)| Ok(TopicSummary { topic: columns::topic(&key)?, count, bytes }))
        .collect()
}

pub(crate) async fn usage(mut reader: Reader<'_>, disk_bytes: u64) -> sqlx::Result<Usage> {
    let (records, bytes, topics) =
        sqlx::query_as("SELECT records, bytes, topics FROM store").fetch_one(&mut *reader).await?;
    Ok(Usage { held: Tally { records, bytes }, topics, disk_bytes })
}

pub(crate) async fn tally(mut reader: Reader<'_>, cohort: &Cohort) -> sqlx::Result<Tally> {
    sum(&mut *reader, cohort, "records, bytes", "true").await
}

pub(crate) async fn pinned_tally(
    connection: impl SqliteExecutor<'_>,
    cohort: &Cohort,
) -> sqlx::Result<Tally> {
    sum(connection, cohort, "pinned_records, pinned_bytes", "pinned").await
}

async fn sum(
    connection: impl SqliteExecutor<'_>,
    cohort: &Cohort,
    store_columns: &str,
    counted: &str,
) -> sqlx::Result<Tally> {
    let statement = match cohort {
        Cohort::Store => format!("SELECT {store_columns} FROM store"),
        Cohort::Topic(..) => format!(
            "SELECT ifnull(sum(records), 0), ifnull(sum(bytes), 0) FROM tallies
             WHERE {} AND {counted}",
            condition(cohort)
        ),
    };
    let (records, bytes) = about(cohort, statement).fetch_one(connection).await?;
    Ok(Tally { records, bytes })
}

pub(crate) async fn oldest(
    mut reader: Reader<'_>,
    cohort: &Cohort,
    after: Position,
) -> sqlx::Result<Vec<Candidate>> {
    let statement = format!(
        "SELECT json_group_array(json_array(position, size, received_at,
             (SELECT pinned FROM tallies WHERE topic = r.topic AND kind = r.kind),
             EXISTS (SELECT 1 FROM outbox
                     WHERE position = r.position AND +state IN ('pending', 'blocked'))))
         FROM (SELECT position, size, received_at, topic, kind FROM records
               WHERE {} AND position > ?3 ORDER BY position LIMIT {CANDIDATES}) AS r",
        condition(cohort)
    );
    let (packed,): (String,) =
        about(cohort, statement).bind(integer(after)).fetch_one(&mut *reader).await?;
    let mut rows: Vec<(Position, u64, i64, u8, u8)> =
        serde_json::from_str(&packed).map_err(|error| sqlx::Error::Decode(error.into()))?;
    rows.sort_unstable();
    rows.into_iter()
        .map(|(position, size, received_at, pinned, unsent)| {
            let received_at = columns::time(received_at)?;
            Ok(Candidate {
                position,
                size,
                received_at,
                is_pinned: pinned > 0,
                is_unsent: unsent > 0,
            })
        })
        .collect()
}

pub(crate) async fn look_back(
    mut reader: Reader<'_>,
    cohort: &Cohort,
    through: Position,
    count: usize,
) -> sqlx::Result<Option<Position>> {
    let statement = format!(
        "SELECT position FROM records WHERE {} AND position <= ?3
         ORDER BY position DESC LIMIT 1 OFFSET ?4 + 0",
        condition(cohort)
    );
    let query = about(cohort, statement).bind(integer(through)).bind(integer(count));
    Ok(query.fetch_optional(&mut *reader).await?.map(|(position,)| position))
}

/// Picks a cohort's rows from `records` or `tallies`, given the values that [`about`] binds.
fn condition(cohort: &Cohort) -> String {
    match cohort {
        Cohort::Store => "true".to_owned(),
        Cohort::Topic(_, None) => IN_TOPIC.to_owned(),
        Cohort::Topic(_, Some(_)) => format!("{IN_TOPIC} AND kind = CAST(?2 AS TEXT)"),
    }
}

fn about<T: for<'row> FromRow<'row, SqliteRow>>(
    cohort: &Cohort,
    statement: String,
) -> QueryAs<'_, Sqlite, T, SqliteArguments> {
    let (topic, kind) = match cohort {
        Cohort::Store => (None, None),
        Cohort::Topic(topic, kind) => (Some(topic.as_str()), kind.as_deref()),
    };
    sqlx::query_as(AssertSqlSafe(statement)).bind(topic).bind(kind)
}
