//! The outbox port. Rows are added with their records, and leave with them.
//!
//! `state <> 'forwarded'` is spelt out wherever it lets SQLite use a partial index.

use agora_core::ports::{
    Backlog, Key, Outbox, Outgoing, Publication, PublicationState, StoreError, Stuck,
};
use agora_core::{RecordId, Topic};
use async_trait::async_trait;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, query};

use crate::columns::{self, integer, list, name_of};
use crate::error::bad_value;
use crate::queue;
use crate::script::Script;
use crate::store::SqliteStore;

fn publication(row: &SqliteRow) -> sqlx::Result<Publication> {
    Ok(Publication {
        state: columns::named(row, "state")?,
        reason: row.try_get("reason")?,
        message: row.try_get("message")?,
        attempts: row.try_get("attempts")?,
    })
}

impl SqliteStore {
    /// Writes each result over the row of its record if that is in the state `from`. An arrival is
    /// a fact, and is written over any.
    async fn restate_rows(
        &self,
        destination: &str,
        from: PublicationState,
        results: Vec<(Key, Publication)>,
    ) -> Result<(), StoreError> {
        let (mut script, keys): (_, Vec<_>) =
            (Script::default(), results.iter().map(|(key, _)| *key).collect());
        let results =
            results.iter().map(|(key, to)| (key, to.state, &to.reason, &to.message, to.attempts));
        queue::amend(&mut script, &keys, |script| {
            script
                .add(
                    "REPLACE INTO outbox
                     SELECT record, destination, topic, value ->> 1, intent, value ->> 2, value ->> 3, value ->> 4
                     FROM jsonb_each($1) CROSS JOIN outbox ON record = value ->> 0 AND destination = CAST($2 AS TEXT)
                     WHERE +state = $3 OR value ->> 1 = 'forwarded';
                     DELETE FROM outbox
                     WHERE record IN (SELECT value ->> 0 FROM jsonb_each($1)) AND +state = 'not-requested'",
                )
                .bind(list(results))
                .bind(destination)
                .bind(name_of(from));
        });
        self.change_outbox(script).await
    }

    async fn change_outbox(&self, script: Script) -> Result<(), StoreError> {
        if script.is_empty() {
            return Ok(());
        }
        self.writer
            .run(async move |session| {
                session.insist(async |db| script.clone().run(db).await.map(drop)).await
            })
            .await
    }
}

#[async_trait]
impl Outbox for SqliteStore {
    async fn publication(&self, id: RecordId) -> Result<Publication, StoreError> {
        let select = query(
            "SELECT outbox.* FROM bodies CROSS JOIN outbox USING (record)
             WHERE prefix = substr(?1, 1, 6) AND id = CAST(?1 AS BLOB)
             ORDER BY state = 'forwarded', state = 'pending' LIMIT 1",
        );
        Ok(self.readers.read(select.bind(id.0), publication).await?.pop().unwrap_or_default())
    }

    async fn publications(
        &self,
        destination: &str,
        keys: &[Key],
    ) -> Result<Vec<(Key, Publication)>, StoreError> {
        let select = query(
            "SELECT outbox.* FROM json_each(?1)
             CROSS JOIN outbox ON record = value AND destination = CAST(?2 AS TEXT)",
        );
        let row = |row: &SqliteRow| Ok((row.try_get("record")?, publication(row)?));
        self.readers.read(select.bind(list(keys)).bind(destination), row).await
    }

    async fn enqueue(
        &self,
        destination: &str,
        keys: &[Key],
        intent: &str,
    ) -> Result<(), StoreError> {
        let mut script = Script::default();
        queue::amend(&mut script, keys, |script| {
            script
                .add(
                    "REPLACE INTO outbox (record, destination, topic, state, intent)
                     SELECT record, $2, topic, 'pending', $3
                     FROM json_each($1) CROSS JOIN records AS r ON record = value
                     WHERE flags = 0 AND NOT EXISTS (SELECT 1 FROM outbox WHERE record = r.record
                         AND destination = CAST($2 AS TEXT) AND +state <> 'forwarded')",
                )
                .bind(list(keys))
                .bind(destination)
                .bind(intent);
        });
        self.change_outbox(script).await
    }

    async fn waiting_topics(
        &self,
        destination: &str,
        state: PublicationState,
        after: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<Topic>, StoreError> {
        // It steps from topic to topic, however many records each has.
        let select = query(
            "WITH RECURSIVE waiting (number, found) AS (
                 SELECT ifnull((SELECT id FROM topics WHERE key = ?3), 0), 0
                 UNION ALL
                 SELECT (SELECT topic FROM outbox INDEXED BY unforwarded_by_topic
                         WHERE destination = ?1 AND state = ?2 AND state <> 'forwarded' AND topic > number
                         ORDER BY topic LIMIT 1), found + 1
                 FROM waiting WHERE number IS NOT NULL AND found < ?4)
             SELECT key FROM waiting CROSS JOIN topics ON id = number WHERE found > 0 ORDER BY found",
        );
        let select = select.bind(destination).bind(name_of(state)).bind(after.map(Topic::as_str));
        self.readers.read(select.bind(integer(limit)), |row| columns::topic(row.try_get(0)?)).await
    }

    async fn pending(
        &self,
        destination: &str,
        topics: &[Topic],
        limit: usize,
    ) -> Result<Vec<Outgoing>, StoreError> {
        let select = query(
            "SELECT record, b.id, name AS key, body, size, intent, attempts FROM (
                 SELECT record, t.key AS name, size, intent, attempts,
                        sum(size) OVER (PARTITION BY t.id ORDER BY record) - size AS ahead
                 FROM json_each(?2) CROSS JOIN topics AS t ON t.key = value
                 CROSS JOIN outbox AS o ON o.destination = CAST(?1 AS TEXT) AND o.record IN (
                     SELECT record FROM outbox INDEXED BY unforwarded_by_topic
                     WHERE destination = CAST(?1 AS TEXT) AND state = 'pending' AND state <> 'forwarded'
                         AND topic = t.id ORDER BY record LIMIT ?3 + 0)
                 CROSS JOIN records USING (record))
             CROSS JOIN bodies AS b USING (record) WHERE ahead < 1048576",
        );
        let outgoing = |row: &SqliteRow| {
            let (body, size): (&[u8], u32) = (row.try_get("body")?, row.try_get("size")?);
            let members = body
                .get(..size.saturating_sub(1) as usize)
                .ok_or_else(|| bad_value("records.size"))?;
            Ok(Outgoing {
                key: row.try_get("record")?,
                id: columns::record_id(row.try_get("id")?)?,
                topic: columns::topic(row.try_get("key")?)?,
                author_bytes: [members, b"}"].concat().into(),
                intent: row.try_get("intent")?,
                attempts: row.try_get("attempts")?,
            })
        };
        let select = select.bind(destination).bind(list(topics)).bind(integer(limit));
        let mut records = self.readers.read(select, outgoing).await?;
        records.sort_by_key(|record| record.key);
        Ok(records)
    }

    async fn settle(
        &self,
        destination: &str,
        results: Vec<(Key, Publication)>,
    ) -> Result<(), StoreError> {
        self.restate_rows(destination, PublicationState::Pending, results).await
    }

    async fn restate(
        &self,
        destination: &str,
        topic: &Topic,
        from: PublicationState,
        to: Publication,
    ) -> Result<(), StoreError> {
        // In parts, so that ingest never waits long.
        let mut after = 0;
        loop {
            let select = query(
                "SELECT record FROM outbox INDEXED BY unforwarded_by_topic
                 WHERE destination = ? AND state = ? AND state <> 'forwarded'
                     AND topic = (SELECT id FROM topics WHERE key = ?) AND record > ?
                 ORDER BY record LIMIT 1024",
            );
            let select = select.bind(destination).bind(name_of(from)).bind(topic.as_str());
            let select = select.bind(integer(after));
            let rows = self.readers.read(select, |row| Ok((row.try_get(0)?, to.clone()))).await?;
            let Some((last, _)) = rows.last() else { return Ok(()) };
            after = *last;
            self.restate_rows(destination, from, rows).await?;
        }
    }

    async fn requeue(&self, id: RecordId) -> Result<(), StoreError> {
        let select = query(
            "SELECT destination, record FROM bodies CROSS JOIN outbox USING (record)
             WHERE prefix = substr(?1, 1, 6) AND id = ?1 AND +state = 'blocked'",
        );
        let row = |row: &SqliteRow| Ok((row.try_get::<String, _>(0)?, row.try_get(1)?));
        for (destination, key) in self.readers.read(select.bind(id.0), row).await? {
            let pending = vec![(key, PublicationState::Pending.into())];
            self.restate_rows(&destination, PublicationState::Blocked, pending).await?;
        }
        Ok(())
    }

    async fn backlog(&self) -> Result<Backlog, StoreError> {
        let select = query(
            "SELECT sum(records) FILTER (WHERE state = 'pending'),
                    sum(records) FILTER (WHERE state = 'blocked'),
                    sum(records) FILTER (WHERE state = 'forwarded'),
                    sum(records) FILTER (WHERE state = 'rejected-permanent'),
                    (SELECT received_at FROM records WHERE record = (
                         SELECT min(record) FROM outbox INDEXED BY unforwarded
                         WHERE state = 'pending' AND state <> 'forwarded'))
             FROM outbox_counts",
        );
        let backlog = |row: &SqliteRow| {
            let oldest: Option<_> = row.try_get(4)?;
            Ok(Backlog {
                pending: row.try_get(0)?,
                blocked: row.try_get(1)?,
                forwarded: row.try_get(2)?,
                rejected_permanent: row.try_get(3)?,
                oldest_pending_at: oldest.map(columns::time).transpose()?,
            })
        };
        Ok(self.readers.read(select, backlog).await?.pop().unwrap_or_default())
    }

    async fn unsent(&self, destination: &str, topic: &Topic) -> Result<(u64, u64), StoreError> {
        let select = query(
            "SELECT count(*) FILTER (WHERE state = 'pending'), count(*) FILTER (WHERE state = 'blocked')
             FROM outbox INDEXED BY unforwarded_by_topic
             WHERE destination = ? AND state IN ('pending', 'blocked') AND state <> 'forwarded'
                 AND topic = (SELECT id FROM topics WHERE key = ?)",
        );
        let counts = |row: &SqliteRow| Ok((row.try_get(0)?, row.try_get(1)?));
        let select = select.bind(destination).bind(topic.as_str());
        Ok(self.readers.read(select, counts).await?.pop().unwrap_or_default())
    }

    async fn stuck(&self, after: Key, limit: usize) -> Result<Vec<Stuck>, StoreError> {
        let select = query(
            "SELECT o.*, b.id, t.key FROM outbox AS o INDEXED BY unforwarded
             CROSS JOIN bodies AS b USING (record) CROSS JOIN topics AS t ON t.id = o.topic
             WHERE state <> 'forwarded' AND state IN ('blocked', 'rejected-permanent') AND record > ?
             ORDER BY record LIMIT ?",
        );
        let stuck = |row: &SqliteRow| {
            Ok(Stuck {
                position: row.try_get("record")?,
                id: columns::record_id(row.try_get("id")?)?,
                topic: columns::topic(row.try_get("key")?)?,
                publication: publication(row)?,
            })
        };
        self.readers.read(select.bind(integer(after)).bind(integer(limit)), stuck).await
    }
}
