//! Taking records away, and giving their space back. A tombstone's trigger deletes its record.

use agora_core::ports::{Position, StoreError, Tally};
use agora_core::{RecordId, Removal};
use jiff::Timestamp;
use sqlx::Executor;

use crate::columns::list;
use crate::writer::{Session, Writer};

/// A tombstone's reason, from its `erased` column.
pub(crate) fn removal(erased: bool) -> Removal {
    if erased { Removal::RemovedByPolicy } else { Removal::RetentionExpired }
}

pub(crate) async fn evict(
    session: &mut Session,
    positions: Vec<Position>,
    now: Timestamp,
) -> sqlx::Result<Tally> {
    let tallies: Vec<(u64, u64)> = sqlx::query_as(
        "SELECT count(*), ifnull(sum(size), 0)
         FROM json_each(?1) CROSS JOIN records ON position = value;

         UPDATE topics SET pruned_through = max(pruned_through, last)
         FROM (SELECT topic, max(position) AS last
               FROM json_each(?1) CROSS JOIN records ON position = value GROUP BY topic)
         WHERE topics.id = topic;

         INSERT INTO pruned
         SELECT scope, max(position), ?2 FROM (
             SELECT author AS scope, position FROM json_each(?1) CROSS JOIN records ON position = value
             UNION ALL
             SELECT unhex(subject.value), position FROM json_each(?1) AS chosen
             CROSS JOIN records ON position = chosen.value
             CROSS JOIN json_each(records.subjects) AS subject
         ) GROUP BY scope
         ON CONFLICT DO UPDATE SET through = max(through, excluded.through), removed_at = ?2;

         INSERT INTO tombstones SELECT records.id, position, topic, 0, ?2
         FROM json_each(?1) CROSS JOIN records ON position = value",
    )
    .bind(list(positions))
    .bind(now.as_millisecond())
    // Fetching one row only would leave the later statements unrun.
    .fetch_all(&mut session.connection)
    .await?;
    Ok(tallies.first().map_or_else(Tally::default, |&(records, bytes)| Tally { records, bytes }))
}

pub(crate) async fn erase(
    writer: &Writer,
    id: RecordId,
    now: Timestamp,
) -> Result<bool, StoreError> {
    let known = writer.transact(move |session| Box::pin(bury_for_good(session, id, now))).await?;
    if known {
        // Older copies of its pages may lie in free pages and in the log.
        while writer.transact(|session| Box::pin(release_free_pages(session))).await? {}
        if !writer.run(|session| Box::pin(session.truncate_log())).await? {
            return Err(StoreError::Busy);
        }
    }
    Ok(known)
}

async fn bury_for_good(session: &mut Session, id: RecordId, now: Timestamp) -> sqlx::Result<bool> {
    let buried = sqlx::query(
        "INSERT INTO tombstones SELECT id, position, topic, 1, ?2 FROM records WHERE id = ?1;
         UPDATE tombstones SET erased = 1 WHERE id = ?1",
    )
    .bind(id.0)
    .bind(now.as_millisecond())
    .execute(&mut session.connection)
    .await?;
    Ok(buried.rows_affected() > 0)
}

pub(crate) async fn tidy(writer: &Writer, evicted_before: Timestamp) -> Result<bool, StoreError> {
    if writer.transact(move |session| Box::pin(forget(session, evicted_before))).await? {
        return Ok(true);
    }
    shrink(writer).await
}

/// Gives some free pages back to the disk. True if there are more.
pub(crate) async fn shrink(writer: &Writer) -> Result<bool, StoreError> {
    if !writer.transact(|session| Box::pin(release_free_pages(session))).await? {
        return Ok(false);
    }
    // The file gets shorter only at a checkpoint.
    writer
        .run(|session| {
            Box::pin(async {
                let more = has_free_pages(session).await?;
                if !more {
                    session.truncate_log().await?;
                }
                Ok(more)
            })
        })
        .await
}

/// True if there was anything to forget.
async fn forget(session: &mut Session, evicted_before: Timestamp) -> sqlx::Result<bool> {
    let forgotten = sqlx::query(
        "UPDATE store SET forgotten_through = max(forgotten_through, last)
         FROM (SELECT max(through) AS last FROM (
             SELECT through FROM pruned WHERE removed_at < ?1 ORDER BY removed_at, key LIMIT 512))
         WHERE last IS NOT NULL;

         DELETE FROM pruned WHERE key IN (
             SELECT key FROM pruned WHERE removed_at < ?1 ORDER BY removed_at, key LIMIT 512);

         DELETE FROM claim_nonces WHERE key IN (
             SELECT key FROM claim_nonces WHERE expires_at < ?1 LIMIT 512);

         DELETE FROM tombstones WHERE id IN (
             SELECT id FROM tombstones WHERE NOT erased AND removed_at < ?1 LIMIT 512)",
    )
    .bind(evicted_before.as_millisecond())
    .execute(&mut session.connection)
    .await?;
    Ok(forgotten.rows_affected() > 0)
}

/// Gives up to 1 MiB back to the disk. True if there was any.
async fn release_free_pages(session: &mut Session) -> sqlx::Result<bool> {
    let any = has_free_pages(session).await?;
    if any {
        session.connection.execute("PRAGMA incremental_vacuum(256)").await?;
    }
    Ok(any)
}

async fn has_free_pages(session: &mut Session) -> sqlx::Result<bool> {
    sqlx::query_scalar("PRAGMA freelist_count").fetch_one(&mut session.connection).await
}
