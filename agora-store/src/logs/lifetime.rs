//! How a log begins, loses records, is pruned and ends.

use agora_core::Topic;
use agora_core::plan::Changes;
use agora_core::tlog::WIDTH;
use sqlx::{AssertSqlSafe, SqliteConnection, query, query_as, query_scalar};

use crate::columns::Hex;
use crate::script::Script;

const STEPS_AT_ONCE: usize = 16;

const BEGIN: &str = "UPDATE topics INDEXED BY unlogged_topics SET epoch = randomblob(16)
                     WHERE epoch IS NULL AND records + departures > 0";

/// Statements that end the logs of the topics that `are` so. Those that hold records begin anew.
fn end(are: &str) -> String {
    format!(
        "DELETE FROM departed WHERE topic {are};
         DELETE FROM log_tiles WHERE topic {are};
         DELETE FROM log_hashes WHERE topic {are};
         DELETE FROM witnessed WHERE topic {are};
         UPDATE topics SET epoch = iif(records > 0, randomblob(16), NULL), departures = 0, sealed = 0,
             sealed_through = 0, first_index = 0, front_left_at = NULL
         WHERE id {are}"
    )
}

/// For a backup that is put to use. It will give out entries anew, so its logs must be new ones.
pub(crate) fn begin_all_anew() -> String {
    end("IS NOT NULL")
}

/// It reads the tombstones and the counts of `changes`, so it comes after their statements.
pub(crate) fn note_changes(script: &mut Script, changes: &Changes) {
    script.for_each(
        changes.departed.iter().map(|(key, id, received_at)| (key, Hex(id.0), received_at.as_millisecond())),
        "INSERT INTO departed SELECT topic, value ->> 0, s.id, removed_at, value ->> 2
         FROM jsonb_each($1) CROSS JOIN tombstones AS s ON s.id = unhex(value ->> 1);

         UPDATE topics SET departures = departures + gone.count, front_left_at = ifnull(front_left_at, gone.at)
         FROM (SELECT topic, count(*) AS count, min(removed_at) AS at
               FROM jsonb_each($1) CROSS JOIN tombstones AS s ON s.id = unhex(value ->> 1)
               GROUP BY topic) AS gone
         WHERE topics.id = gone.topic",
    );
    if changes.head.is_some() {
        script.add(BEGIN);
    }
}

/// False if `topic` has no log.
pub(super) async fn reset(db: &mut SqliteConnection, topic: &Topic) -> sqlx::Result<bool> {
    let select = query_scalar("SELECT id FROM topics WHERE key = ? AND +epoch IS NOT NULL");
    let Some(topic) = select.bind(topic.as_str()).fetch_optional(&mut *db).await? else {
        return Ok(false);
    };
    end_one(db, topic).await.map(|()| true)
}

async fn end_one(db: &mut SqliteConnection, topic: i64) -> sqlx::Result<()> {
    query(AssertSqlSafe(end("= $1"))).bind(topic).execute(db).await.map(drop)
}

/// Prunes some tiles whose records all left `before`, and ends logs that have no other entry.
/// True if there may be more to do.
pub(crate) async fn prune(db: &mut SqliteConnection, before: i64) -> sqlx::Result<bool> {
    for _ in 0..STEPS_AT_ONCE {
        // A full tile must be sealed before it is pruned, since its hash stays.
        let select = query_as(
            "WITH front AS (
                 SELECT t.id, records, through, first_index + 256 >= records + departures AS is_last
                 FROM topics AS t INDEXED BY prunable_topics
                 LEFT JOIN log_tiles ON topic = t.id AND number = first_index / 256
                 WHERE front_left_at < ?1 AND (through IS NOT NULL OR records + departures - sealed < 256)
                 LIMIT 1)
             SELECT front.id, is_last AND records = 0, count(record), max(left_at)
             FROM front LEFT JOIN departed ON topic = front.id AND record <= ifnull(through, 1 << 62)
             GROUP BY front.id",
        );
        let front: Option<(i64, bool, u64, Option<i64>)> =
            select.bind(before).fetch_optional(&mut *db).await?;
        let Some((topic, is_all, departed, left_at)) = front else { return Ok(false) };
        match left_at.filter(|_| is_all || departed == WIDTH) {
            Some(at) if at < before && is_all => end_one(db, topic).await?,
            Some(at) if at < before => prune_tile(db, topic).await?,
            left_at => {
                let wait = query("UPDATE topics SET front_left_at = ? WHERE id = ?");
                wait.bind(left_at).bind(topic).execute(&mut *db).await?;
            }
        }
    }
    Ok(true)
}

/// A peer may have got a record a little later than this relay did, hence the hour.
async fn prune_tile(db: &mut SqliteConnection, topic: i64) -> sqlx::Result<()> {
    let prune = query(
        "UPDATE topics SET forgotten_until = (SELECT max(time) FROM (
             SELECT forgotten_until AS time UNION ALL
             SELECT min(left_at, received_at + 3600000) FROM departed AS d
             WHERE topic = $1 AND record <= (SELECT min(through) FROM log_tiles WHERE topic = $1)
                 AND NOT EXISTS (SELECT 1 FROM tombstones WHERE id = d.id AND erased)))
         WHERE id = $1;
         DELETE FROM departed WHERE topic = $1
             AND record <= (SELECT min(through) FROM log_tiles WHERE topic = $1);
         DELETE FROM log_tiles WHERE topic = $1
             AND number = (SELECT first_index / 256 FROM topics WHERE id = $1);
         UPDATE topics SET first_index = first_index + 256 WHERE id = $1;
         DELETE FROM log_hashes WHERE topic = $1
             AND (SELECT first_index % 65536 = 0 FROM topics WHERE id = $1)
             AND place / 256 < (SELECT first_index FROM topics WHERE id = $1) >> (8 * level + 8)",
    );
    prune.bind(topic).execute(db).await.map(drop)
}
