//! The port for transports' state. A note leaves with its record by a trigger.

use std::ops::Range;

use agora_core::RecordId;
use agora_core::ports::{Edit, Note, StoreError, TransportState};
use async_trait::async_trait;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection, query};

use crate::columns::{self, integer};
use crate::store::SqliteStore;

/// Applies `edits` inside the transaction that is open.
pub(crate) async fn apply(db: &mut SqliteConnection, edits: Vec<Edit>) -> sqlx::Result<()> {
    for edit in edits {
        let statement = match edit {
            Edit::Put(space, note) => query(
                "INSERT INTO transport_state VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT DO UPDATE SET value = ?3, record = ?4, attachment = ?5",
            )
            .bind(space)
            .bind(note.key)
            .bind(&note.value[..])
            .bind(note.record.map(|id| id.0))
            .bind(note.attachment.as_deref()),
            Edit::Remove(space, keys) => query(
                "DELETE FROM transport_state WHERE space = CAST(? AS TEXT)
                     AND key >= CAST(? AS BLOB) AND key < CAST(? AS BLOB)",
            )
            .bind(space)
            .bind(keys.start)
            .bind(keys.end),
        };
        statement.execute(&mut *db).await?;
    }
    Ok(())
}

fn note(row: &SqliteRow) -> sqlx::Result<Note> {
    Ok(Note {
        key: row.try_get("key")?,
        value: row.try_get::<Vec<u8>, _>("value")?.into(),
        record: row.try_get::<Option<_>, _>("record")?.map(columns::record_id).transpose()?,
        attachment: row.try_get::<Option<Vec<u8>>, _>("attachment")?.map(Into::into),
    })
}

#[async_trait]
impl TransportState for SqliteStore {
    async fn notes(
        &self,
        space: &'static str,
        keys: Range<Vec<u8>>,
        limit: usize,
    ) -> Result<Vec<Note>, StoreError> {
        let select = query(
            "SELECT * FROM transport_state WHERE space = CAST(? AS TEXT)
                 AND key >= CAST(? AS BLOB) AND key < CAST(? AS BLOB)
             ORDER BY key LIMIT ? + 0",
        );
        let select = select.bind(space).bind(keys.start).bind(keys.end).bind(integer(limit));
        self.read(select, note).await
    }

    async fn notes_of(
        &self,
        space: &'static str,
        record: RecordId,
    ) -> Result<Vec<Note>, StoreError> {
        let select = query(
            "SELECT * FROM transport_state INDEXED BY notes_by_record
             WHERE space = CAST(? AS TEXT) AND record = CAST(? AS BLOB) ORDER BY key",
        );
        self.read(select.bind(space).bind(record.0), note).await
    }

    async fn count_notes(
        &self,
        space: &'static str,
        keys: Range<Vec<u8>>,
    ) -> Result<u64, StoreError> {
        let select =
            query("SELECT count(*) FROM transport_state WHERE space = ? AND key >= ? AND key < ?");
        let select = select.bind(space).bind(keys.start).bind(keys.end);
        Ok(self.read(select, |row| row.try_get(0)).await?.pop().unwrap_or_default())
    }

    async fn edit(&self, edits: Vec<Edit>) -> Result<(), StoreError> {
        self.writer.transact(|session| Box::pin(apply(&mut session.connection, edits))).await
    }
}
