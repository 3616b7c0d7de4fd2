//! The outbox port. Rows are added with their records, and leave with them by a trigger.

use agora_core::ports::{Backlog, Outbox, Outgoing, Publication, StoreError};
use agora_core::{RecordId, Topic};
use async_trait::async_trait;
use serde_json::json;
use sqlx::AssertSqlSafe;

use crate::SqliteStore;
use crate::columns::{self, integer, list};
use crate::error::{bad_value, failure};

#[async_trait]
impl Outbox for SqliteStore {
    async fn publication(&self, id: RecordId) -> Result<Publication, StoreError> {
        let row: Option<(String, Option<String>, u32)> = sqlx::query_as(
            "SELECT state, reason, attempts FROM records JOIN outbox USING (position) WHERE id = ?",
        )
        .bind(id.0)
        .fetch_optional(&self.readers)
        .await
        .map_err(failure)?;
        let Some((state, reason, attempts)) = row else { return Ok(Publication::default()) };
        let state =
            serde_json::from_value(state.into()).map_err(|_| failure(bad_value("outbox.state")))?;
        Ok(Publication { state, reason, attempts })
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
        let rows: Vec<(Vec<u8>, String, Vec<u8>, u32)> = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT r.id, t.key, CAST(substr(r.body, 1, r.size - 1) || '}}' AS BLOB), o.attempts
             FROM outbox AS o CROSS JOIN records AS r USING (position)
             CROSS JOIN topics AS t ON t.id = o.topic
             WHERE state = 'pending' AND {chosen} ORDER BY o.position LIMIT ?2 + 0"
        )))
        .bind(topic.map(Topic::as_str))
        .bind(integer(limit))
        .fetch_all(&self.readers)
        .await
        .map_err(failure)?;
        let outgoing = rows.into_iter().map(|(id, topic, bytes, attempts)| {
            let (id, topic) = (columns::record_id(&id)?, columns::topic(&topic)?);
            Ok(Outgoing { id, topic, author_bytes: bytes.into(), attempts })
        });
        outgoing.collect::<sqlx::Result<_>>().map_err(failure)
    }

    async fn settle(&self, results: Vec<(RecordId, Publication)>) -> Result<(), StoreError> {
        let results = list(results.into_iter().map(|(id, publication)| {
            json!([hex::encode(id.0), publication.state, publication.reason, publication.attempts])
        }));
        let update = sqlx::query(
            "UPDATE outbox SET state = value ->> 1, reason = value ->> 2, attempts = value ->> 3
             FROM json_each(?) CROSS JOIN records ON records.id = unhex(value ->> 0)
             WHERE outbox.position = records.position",
        )
        .bind(results);
        self.writer.transact(|session| Box::pin(update.execute(&mut session.connection))).await?;
        Ok(())
    }

    async fn requeue(&self, id: RecordId) -> Result<bool, StoreError> {
        let update = sqlx::query(
            "UPDATE outbox SET state = 'pending', reason = NULL, attempts = 0
             WHERE position = (SELECT position FROM records WHERE id = ?) AND state = 'blocked'",
        )
        .bind(id.0);
        let done = self
            .writer
            .transact(|session| Box::pin(update.execute(&mut session.connection)))
            .await?;
        Ok(done.rows_affected() > 0)
    }

    async fn backlog(&self) -> Result<Backlog, StoreError> {
        let (pending, blocked, forwarded, rejected_permanent, oldest): (_, _, _, _, Option<i64>) =
            sqlx::query_as(
                "SELECT sum(records) FILTER (WHERE state = 'pending'),
                        sum(records) FILTER (WHERE state = 'blocked'),
                        sum(records) FILTER (WHERE state = 'forwarded'),
                        sum(records) FILTER (WHERE state = 'rejected-permanent'),
                        (SELECT received_at FROM outbox CROSS JOIN records USING (position)
                         WHERE state = 'pending' AND state <> 'forwarded'
                         ORDER BY outbox.position LIMIT 1)
                 FROM outbox_counts",
            )
            .fetch_one(&self.readers)
            .await
            .map_err(failure)?;
        let oldest_pending_at = oldest.map(columns::time).transpose().map_err(failure)?;
        Ok(Backlog { pending, blocked, forwarded, rejected_permanent, oldest_pending_at })
    }
}
