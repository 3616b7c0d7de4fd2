//! Changing transports' notes, inside the transaction that is open.

use agora_core::ports::Edit;
use sqlx::{SqliteConnection, query};

pub(crate) async fn apply(db: &mut SqliteConnection, edits: &[Edit]) -> sqlx::Result<()> {
    for edit in edits {
        let statement = match edit {
            Edit::Put(space, note) => query(
                "DELETE FROM attachments
                 WHERE note = (SELECT note FROM transport_state WHERE space = $1 AND key = $2);
                 INSERT INTO transport_state (space, key, value, record) SELECT $1, $2, $3, $4
                 WHERE +$4 IS NULL OR EXISTS (SELECT 1 FROM bodies
                     WHERE prefix = substr($4, 1, 6) AND id = CAST($4 AS BLOB))
                 ON CONFLICT DO UPDATE SET value = $3, record = $4;
                 INSERT INTO attachments
                 SELECT note, $5 FROM transport_state WHERE +$5 IS NOT NULL AND space = $1 AND key = $2",
            )
            .bind(*space)
            .bind(&note.key)
            .bind(&note.value[..])
            .bind(note.record.map(|id| id.0))
            .bind(note.attachment.as_deref()),
            Edit::Remove(space, keys) => query(
                "DELETE FROM attachments WHERE note IN (SELECT note FROM transport_state
                     WHERE space = CAST($1 AS TEXT) AND key >= CAST($2 AS BLOB) AND key < CAST($3 AS BLOB));
                 DELETE FROM transport_state
                 WHERE space = CAST($1 AS TEXT) AND key >= CAST($2 AS BLOB) AND key < CAST($3 AS BLOB)",
            )
            .bind(*space)
            .bind(&keys.start)
            .bind(&keys.end),
        };
        statement.execute(&mut *db).await?;
    }
    Ok(())
}
