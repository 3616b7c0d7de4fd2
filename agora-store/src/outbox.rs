//! The outbox port. Rows are added with their records, and leave with them by a trigger.

use agora_core::ports::{
    Backlog, Lane, Outbox, Outgoing, Position, Publication, StoreError, Stuck,
};
use agora_core::{RecordId, Topic};
use async_trait::async_trait;
use serde_json::json;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Row};

use crate::columns::{self, integer, list};
use crate::store::{SqliteStore, Statement};

/// Rows that one transaction changes for a whole topic, so that ingest never waits long.
const ROWS_AT_ONCE: u32 = 2048;

fn publication(row: &SqliteRow) -> sqlx::Result<Publication> {
    Ok(Publication {
        state: columns::named(row, "state")?,
        reason: row.try_get("reason")?,
        message: row.try_get("message")?,
        attempts: row.try_get("attempts")?,
    })
}

impl SqliteStore {
    /// Runs `update` until it changes fewer rows than it may.
    async fn update_in_parts(
        &self,
        update: impl Fn() -> Statement<'static>,
    ) -> Result<(), StoreError> {
        loop {
            if self.write(update().bind(ROWS_AT_ONCE)).await? < ROWS_AT_ONCE.into() {
                return Ok(());
            }
        }
    }
}

#[async_trait]
impl Outbox for SqliteStore {
    async fn publication(&self, id: RecordId) -> Result<Publication, StoreError> {
        let select = sqlx::query(
            "SELECT outbox.* FROM records JOIN outbox USING (position) WHERE id = CAST(? AS BLOB)",
        );
        Ok(self.read(select.bind(id.0), publication).await?.pop().unwrap_or_default())
    }

    async fn pending(
        &self,
        topic: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<Outgoing>, StoreError> {
        let chosen = match topic {
            Some(_) => "o.topic = (SELECT id FROM topics WHERE key = ?1)",
            None => "state <> 'forwarded'",
        };
        let select = sqlx::query(AssertSqlSafe(format!(
            "SELECT r.id, t.key, CAST(substr(r.body, 1, r.size - 1) || '}}' AS BLOB) AS signed,
                    o.intent, o.attempts
             FROM outbox AS o CROSS JOIN records AS r USING (position)
             CROSS JOIN topics AS t ON t.id = o.topic
             WHERE state = 'pending' AND {chosen} ORDER BY o.position LIMIT ?2 + 0"
        )))
        .bind(topic.map(Topic::as_str))
        .bind(integer(limit));
        let outgoing = |row: &SqliteRow| {
            Ok(Outgoing {
                id: columns::record_id(row.try_get("id")?)?,
                topic: columns::topic(row.try_get("key")?)?,
                author_bytes: row.try_get::<Vec<u8>, _>("signed")?.into(),
                intent: row.try_get("intent")?,
                attempts: row.try_get("attempts")?,
            })
        };
        self.read(select, outgoing).await
    }

    async fn settle(&self, results: Vec<(RecordId, Publication)>) -> Result<(), StoreError> {
        let results = list(results.into_iter().map(|(id, publication)| {
            let Publication { state, reason, message, attempts } = publication;
            json!([hex::encode(id.0), state, reason, message, attempts])
        }));
        // Without the last condition, SQLite may join by scanning the whole outbox.
        let update = sqlx::query(
            "WITH settled AS MATERIALIZED
                 (SELECT position, value FROM json_each(?)
                  CROSS JOIN records ON records.id = unhex(value ->> 0))
             UPDATE outbox
             SET state = value ->> 1, reason = value ->> 2, message = value ->> 3,
                 attempts = value ->> 4
             FROM settled WHERE outbox.position = settled.position
                 AND outbox.position IN (SELECT position FROM settled)",
        )
        .bind(results);
        self.write(update).await.map(drop)
    }

    async fn requeue(&self, id: RecordId) -> Result<bool, StoreError> {
        let update = sqlx::query(
            "UPDATE outbox SET state = 'pending', reason = NULL, message = NULL, attempts = 0
             WHERE position = (SELECT position FROM records WHERE id = ?) AND state = 'blocked'",
        )
        .bind(id.0);
        Ok(self.write(update).await? > 0)
    }

    async fn backlog(&self) -> Result<Backlog, StoreError> {
        let select = sqlx::query(
            "SELECT sum(records) FILTER (WHERE state = 'pending'),
                    sum(records) FILTER (WHERE state = 'blocked'),
                    sum(records) FILTER (WHERE state = 'forwarded'),
                    sum(records) FILTER (WHERE state = 'rejected-permanent'),
                    (SELECT received_at FROM outbox CROSS JOIN records USING (position)
                     WHERE state = 'pending' AND state <> 'forwarded'
                     ORDER BY outbox.position LIMIT 1)
             FROM outbox_counts",
        );
        let backlog = |row: &SqliteRow| {
            Ok(Backlog {
                pending: row.try_get(0)?,
                blocked: row.try_get(1)?,
                forwarded: row.try_get(2)?,
                rejected_permanent: row.try_get(3)?,
                oldest_pending_at: row
                    .try_get::<Option<_>, _>(4)?
                    .map(columns::time)
                    .transpose()?,
            })
        };
        Ok(self.read(select, backlog).await?.pop().unwrap_or_default())
    }

    async fn unsent(&self, topic: &Topic) -> Result<(u64, u64), StoreError> {
        let select = sqlx::query(
            "SELECT (SELECT count(*) FROM outbox WHERE topic = id AND state = 'pending'),
                    (SELECT count(*) FROM outbox WHERE topic = id AND state = 'blocked')
             FROM topics WHERE key = ?",
        );
        let counts = |row: &SqliteRow| Ok((row.try_get(0)?, row.try_get(1)?));
        Ok(self.read(select.bind(topic.as_str()), counts).await?.pop().unwrap_or_default())
    }

    async fn stuck(&self, after: Position, limit: usize) -> Result<Vec<Stuck>, StoreError> {
        let select = sqlx::query(
            "SELECT o.*, r.id, t.key FROM outbox AS o INDEXED BY unforwarded
             CROSS JOIN records AS r USING (position) CROSS JOIN topics AS t ON t.id = o.topic
             WHERE state <> 'forwarded' AND state IN ('blocked', 'rejected-permanent')
                 AND o.position > ?
             ORDER BY o.position LIMIT ?",
        );
        let stuck = |row: &SqliteRow| {
            Ok(Stuck {
                position: row.try_get("position")?,
                id: columns::record_id(row.try_get("id")?)?,
                topic: columns::topic(row.try_get("key")?)?,
                publication: publication(row)?,
            })
        };
        self.read(select.bind(integer(after)).bind(integer(limit)), stuck).await
    }

    async fn lanes(&self, limit: usize) -> Result<Vec<Lane>, StoreError> {
        let select = sqlx::query(
            "SELECT key, due_at, failures FROM outbox_lanes CROSS JOIN topics ON id = topic
             ORDER BY due_at LIMIT ? + 0",
        );
        let lane = |row: &SqliteRow| {
            Ok(Lane {
                topic: columns::topic(row.try_get("key")?)?,
                due_at: columns::time(row.try_get("due_at")?)?,
                failures: row.try_get("failures")?,
            })
        };
        self.read(select.bind(integer(limit)), lane).await
    }

    async fn reschedule(&self, lane: Lane) -> Result<(), StoreError> {
        let update = sqlx::query(
            "DELETE FROM outbox_lanes WHERE topic = (SELECT id FROM topics WHERE key = $1)
             AND NOT EXISTS
                 (SELECT 1 FROM outbox WHERE topic = outbox_lanes.topic AND state = 'pending');
             UPDATE outbox_lanes SET due_at = $2, failures = $3
             WHERE topic = (SELECT id FROM topics WHERE key = $1)",
        )
        .bind(lane.topic.as_str())
        .bind(lane.due_at.as_millisecond())
        .bind(lane.failures);
        self.write(update).await.map(drop)
    }

    async fn block_topic(&self, topic: &Topic, blocked: Publication) -> Result<(), StoreError> {
        self.update_in_parts(|| {
            sqlx::query(
                "UPDATE outbox SET state = 'blocked', reason = ?, message = ?, attempts = ?
                 WHERE position IN (SELECT position FROM topics CROSS JOIN outbox ON topic = id
                                    WHERE key = ? AND state = 'pending' LIMIT ?)",
            )
            .bind(&blocked.reason)
            .bind(&blocked.message)
            .bind(blocked.attempts)
            .bind(topic.as_str())
        })
        .await
    }

    async fn requeue_topic(&self, topic: &Topic) -> Result<(), StoreError> {
        self.update_in_parts(|| {
            sqlx::query(
                "UPDATE outbox SET state = 'pending', reason = NULL, message = NULL, attempts = 0
                 WHERE position IN (SELECT position FROM topics CROSS JOIN outbox ON topic = id
                                    WHERE key = ? AND state = 'blocked' LIMIT ?)",
            )
            .bind(topic.as_str())
        })
        .await?;
        let hurry = sqlx::query(
            "UPDATE outbox_lanes SET due_at = 0, failures = 0
             WHERE topic = (SELECT id FROM topics WHERE key = ?)",
        );
        self.write(hurry.bind(topic.as_str())).await.map(drop)
    }
}
