//! Topics' transparency logs. `migrations/relay/0007_topic_logs.sql` explains their layout.

mod audit;
mod cosigned;
mod entries;
mod lifetime;
mod sealing;

use agora_core::ports::{LogState, StoreError, TopicLogs};
use agora_core::tlog::{Checkpoint, Epoch, Hash};
use agora_core::{RecordId, Topic};
use async_trait::async_trait;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Row, query};

pub(crate) use self::audit::check;
pub(crate) use self::cosigned::carry_over_cosigned;
pub(crate) use self::lifetime::{begin_all_anew, note_changes, prune};
use crate::columns::{self, Hex, list};
use crate::error::bad_value;
use crate::script::Script;
use crate::store::SqliteStore;

/// Of `topics AS t`.
const STATE: &str = "t.key, t.epoch, t.records + t.departures AS size, t.sealed, t.first_index,
                     (SELECT checkpoint FROM witnessed WHERE topic = t.id) AS witnessed";

fn state(row: &SqliteRow) -> sqlx::Result<LogState> {
    let witnessed = row.try_get::<Option<&str>, _>("witnessed")?.map(str::parse).transpose();
    Ok(LogState {
        topic: columns::topic(row.try_get("key")?)?,
        epoch: epoch(row)?,
        size: row.try_get("size")?,
        sealed: row.try_get("sealed")?,
        first_index: row.try_get("first_index")?,
        witnessed: witnessed.map_err(|_| bad_value("witnessed.checkpoint"))?,
    })
}

fn epoch(row: &SqliteRow) -> sqlx::Result<Epoch> {
    row.try_get::<&[u8], _>("epoch")?.try_into().map_err(|_| bad_value("topics.epoch"))
}

fn states_where(condition: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("SELECT {STATE} FROM topics AS t WHERE {condition}"))
}

#[async_trait]
impl TopicLogs for SqliteStore {
    async fn log(&self, topic: &Topic) -> Result<Option<LogState>, StoreError> {
        let select = query(states_where("key = CAST(? AS TEXT) AND +epoch IS NOT NULL"));
        Ok(self.readers.read(select.bind(topic.as_str()), state).await?.pop())
    }

    async fn log_of_epoch(&self, epoch: Epoch) -> Result<Option<LogState>, StoreError> {
        let select = query(states_where("epoch = CAST(? AS BLOB)"));
        Ok(self.readers.read(select.bind(epoch), state).await?.pop())
    }

    async fn log_of_record(&self, id: RecordId) -> Result<Option<(LogState, u64)>, StoreError> {
        let select = query(AssertSqlSafe(format!(
            "SELECT {STATE}, ifnull((SELECT number FROM log_tiles
                                     WHERE topic = t.id AND through >= entry.record
                                     ORDER BY through LIMIT 1), t.sealed / 256) AS number
             FROM (SELECT topic, record FROM bodies CROSS JOIN records USING (record)
                   WHERE prefix = substr(?1, 1, 6) AND id = CAST(?1 AS BLOB)
                   UNION ALL
                   SELECT topic, record FROM departed INDEXED BY departed_by_id
                   WHERE substr(id, 1, 6) = substr(?1, 1, 6) AND id = CAST(?1 AS BLOB)
                   LIMIT 1) AS entry
             CROSS JOIN topics AS t ON t.id = entry.topic"
        )));
        let found = |row: &SqliteRow| Ok((state(row)?, row.try_get("number")?));
        Ok(self.readers.read(select.bind(id.0), found).await?.pop())
    }

    async fn logs(&self, after: Option<&Topic>) -> Result<Vec<LogState>, StoreError> {
        let select = query(states_where(
            "key > CAST(? AS TEXT) AND +epoch IS NOT NULL ORDER BY key LIMIT 256",
        ));
        self.readers.read(select.bind(after.map_or("", Topic::as_str)), state).await
    }

    async fn entries(&self, epoch: Epoch, number: u64) -> Result<Vec<RecordId>, StoreError> {
        self.readers
            .run(|mut db| async move { entries::of_tile(&mut db, epoch, number).await })
            .await
    }

    async fn hashes(&self, epoch: Epoch, level: u32, number: u64) -> Result<Vec<Hash>, StoreError> {
        self.readers
            .run(|mut db| async move { entries::hashes(&mut db, epoch, level, number).await })
            .await
    }

    async fn departed(&self, ids: &[RecordId]) -> Result<Vec<(RecordId, Topic)>, StoreError> {
        let select = query(
            "SELECT DISTINCT d.id, t.key FROM json_each(?) AS wanted
             CROSS JOIN departed AS d INDEXED BY departed_by_id
                 ON substr(d.id, 1, 6) = substr(unhex(value), 1, 6) AND d.id = unhex(value)
             CROSS JOIN topics AS t ON t.id = d.topic",
        );
        let found = |row: &SqliteRow| {
            Ok((columns::record_id(row.try_get(0)?)?, columns::topic(row.try_get(1)?)?))
        };
        self.readers.read(select.bind(list(ids.iter().map(|id| Hex(id.0)))), found).await
    }

    async fn seal(&self, only: Option<Epoch>) -> Result<bool, StoreError> {
        let script =
            self.readers.run(|mut db| async move { sealing::prepare(&mut db, only).await }).await?;
        self.run_script(script).await
    }

    async fn reset_log(&self, topic: &Topic) -> Result<bool, StoreError> {
        let topic = topic.clone();
        self.writer
            .run(async move |session| {
                session.insist(async |db| lifetime::reset(db, &topic).await).await
            })
            .await
    }

    async fn keep_witnessed(
        &self,
        checkpoints: Vec<(Epoch, Checkpoint)>,
    ) -> Result<(), StoreError> {
        let mut script = Script::default();
        script.for_each(
            checkpoints.iter().map(|(epoch, checkpoint)| (Hex(epoch), checkpoint)),
            "REPLACE INTO witnessed SELECT t.id, value ->> 1
             FROM jsonb_each($1) CROSS JOIN topics AS t ON t.epoch = unhex(value ->> 0)",
        );
        self.run_script(script).await.map(drop)
    }
}

impl SqliteStore {
    /// False if it is empty.
    async fn run_script(&self, script: Script) -> Result<bool, StoreError> {
        if script.is_empty() {
            return Ok(false);
        }
        let commit =
            async move |db: &mut sqlx::SqliteConnection| script.clone().run(db).await.map(|_| true);
        self.writer.run(async move |session| session.insist(commit).await).await
    }
}
