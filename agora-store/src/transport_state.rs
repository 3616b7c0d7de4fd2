//! The port for transports' state.

use std::ops::Range;

use agora_core::RecordId;
use agora_core::ports::{Edit, Note, StoreError, TransportState};
use async_trait::async_trait;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, query};

use crate::columns::{self, Hex, integer, list};
use crate::edits;
use crate::store::SqliteStore;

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
            "SELECT * FROM transport_state LEFT JOIN attachments USING (note)
             WHERE space = CAST(? AS TEXT)
                 AND key >= CAST(? AS BLOB) AND key < CAST(? AS BLOB)
             ORDER BY key LIMIT ? + 0",
        );
        let select = select.bind(space).bind(keys.start).bind(keys.end).bind(integer(limit));
        self.readers.read(select, note).await
    }

    async fn notes_of(
        &self,
        space: &'static str,
        records: &[RecordId],
    ) -> Result<Vec<Note>, StoreError> {
        let select = query(
            "SELECT n.*, attachment FROM json_each(?2) AS wanted
             CROSS JOIN transport_state AS n INDEXED BY notes_by_record
                 ON record = unhex(wanted.value) AND space = CAST(?1 AS TEXT)
             LEFT JOIN attachments USING (note) ORDER BY n.key",
        );
        let records = list(records.iter().map(|id| Hex(id.0)));
        self.readers.read(select.bind(space).bind(records), note).await
    }

    async fn count_notes(
        &self,
        space: &'static str,
        keys: Range<Vec<u8>>,
    ) -> Result<u64, StoreError> {
        let select =
            query("SELECT count(*) FROM transport_state WHERE space = ? AND key >= ? AND key < ?");
        let select = select.bind(space).bind(keys.start).bind(keys.end);
        Ok(self.readers.read(select, |row| row.try_get(0)).await?.pop().unwrap_or_default())
    }

    async fn edit(&self, edits: Vec<Edit>) -> Result<(), StoreError> {
        self.writer
            .run(async move |session| {
                session.insist(async |db| edits::apply(db, &edits).await).await
            })
            .await
    }
}
