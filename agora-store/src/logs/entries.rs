//! Reading a log's entries and hashes. Each read is one statement, and so of one moment.

use agora_core::tlog::{Epoch, Hash};
use agora_core::{Digest, RecordId};
use sqlx::{AssertSqlSafe, SqliteConnection, query_scalar};

use crate::columns::integer;
use crate::error::bad_value;

/// Of a row of [`following`].
pub(super) const IDS: &str = "CAST(group_concat(
    ifnull(entry.id, (SELECT id FROM bodies WHERE record = entry.record)), '' ORDER BY entry.record) AS BLOB)";

/// A table of the 256 entries of `topic` whose keys follow `after`. Each of its parts comes from
/// an index in order, so the cost does not grow with the log.
pub(super) fn following(topic: &str, after: &str) -> String {
    format!(
        "(SELECT position AS record, NULL AS id FROM records INDEXED BY records_by_topic
          WHERE topic = {topic} AND flags = 0 AND position > {after} AND +record = +position
          UNION ALL
          SELECT record, NULL FROM records INDEXED BY displaced_records
          WHERE topic = {topic} AND record > {after} AND (flags > 0 OR position <> record)
          UNION ALL
          SELECT record, id FROM departed WHERE topic = {topic} AND record > {after}
          ORDER BY 1 LIMIT 256) AS entry"
    )
}

pub(super) async fn of_tile(
    db: &mut SqliteConnection,
    epoch: Epoch,
    number: u64,
) -> sqlx::Result<Vec<RecordId>> {
    let select = query_scalar(AssertSqlSafe(format!(
        "SELECT CASE WHEN sealed / 256 = CAST(?2 AS INTEGER) THEN (SELECT {IDS} FROM {})
                ELSE (SELECT ids FROM log_tiles WHERE topic = t.id AND number = CAST(?2 AS INTEGER)) END
         FROM topics AS t WHERE epoch = CAST(?1 AS BLOB)",
        following("t.id", "t.sealed_through")
    )));
    let found: Option<Option<Vec<u8>>> =
        select.bind(epoch).bind(integer(number)).fetch_optional(db).await?;
    ids(&found.flatten().unwrap_or_default())
}

pub(super) async fn hashes(
    db: &mut SqliteConnection,
    epoch: Epoch,
    level: u32,
    number: u64,
) -> sqlx::Result<Vec<Hash>> {
    let select = query_scalar(
        "SELECT CAST(group_concat(hash, '' ORDER BY place) AS BLOB)
         FROM topics AS t CROSS JOIN log_hashes ON topic = t.id
         WHERE epoch = CAST(?1 AS BLOB) AND level = CAST(?2 AS INTEGER)
             AND place BETWEEN ?3 * 256 AND ?3 * 256 + 255",
    );
    let found: Option<Vec<u8>> =
        select.bind(epoch).bind(level).bind(integer(number)).fetch_one(db).await?;
    split(&found.unwrap_or_default())
}

pub(super) fn ids(joined: &[u8]) -> sqlx::Result<Vec<RecordId>> {
    Ok(split(joined)?.into_iter().map(Digest).collect())
}

pub(super) fn split(joined: &[u8]) -> sqlx::Result<Vec<Hash>> {
    match joined.as_chunks() {
        (whole, []) => Ok(whole.to_vec()),
        _ => Err(bad_value("a column of a log")),
    }
}
