//! Whether a record is shown: verdicts, revocations, pins, and the release of premature records.

use agora_core::RecordId;
use agora_core::ports::{Position, Standing};
use jiff::Timestamp;

use crate::columns::{self, hex_list, integer, list};
use crate::readers::Reader;
use crate::writer::Session;

pub(crate) async fn adopt(session: &mut Session, standing: Standing) -> sqlx::Result<()> {
    let connection = &mut session.connection;
    // Only differences are written, so that a relay can start on a full disk.
    sqlx::query(
        "DELETE FROM moderators WHERE key NOT IN (SELECT unhex(value) FROM json_each(?1));
         INSERT OR IGNORE INTO moderators SELECT unhex(value) FROM json_each(?1);
         DELETE FROM revoked WHERE key NOT IN (SELECT unhex(value) FROM json_each(?2));
         INSERT OR IGNORE INTO revoked SELECT unhex(value) FROM json_each(?2)",
    )
    .bind(hex_list(standing.moderators.iter().map(|key| key.0)))
    .bind(hex_list(standing.revoked.iter().map(|key| key.0)))
    .execute(&mut *connection)
    .await?;

    let pins: Vec<_> =
        standing.pins.into_iter().map(|(pattern, kind)| (pattern.to_string(), kind)).collect();
    let held: Vec<(String, String)> =
        sqlx::query_as("SELECT pattern, kind FROM pins ORDER BY rowid")
            .fetch_all(&mut *connection)
            .await?;
    if held != pins {
        sqlx::query(
            "DELETE FROM pins;
             INSERT INTO pins SELECT value ->> 0, value ->> 1 FROM json_each(?1);
             UPDATE tallies SET pinned = NOT pinned WHERE pinned <> EXISTS (
                 SELECT 1 FROM pinned_kinds AS p WHERE p.topic = tallies.topic AND p.kind = tallies.kind)",
        )
        .bind(list(pins.into_iter().map(|(pattern, kind)| vec![pattern, kind])))
        .execute(connection)
        .await?;
    }
    Ok(())
}

pub(crate) async fn set_hidden(
    session: &mut Session,
    id: RecordId,
    hide: bool,
) -> sqlx::Result<()> {
    sqlx::query("REPLACE INTO verdicts VALUES (?, x'', x'', NULL, ?, 0)")
        .bind(id.0)
        .bind(hide)
        .execute(&mut session.connection)
        .await?;
    Ok(())
}

/// The first few premature records dated up to `due`: their positions and topics.
pub(crate) async fn due(
    mut reader: Reader<'_>,
    due: Timestamp,
) -> sqlx::Result<Vec<(Position, String)>> {
    sqlx::query_as(
        "SELECT position, key FROM records INDEXED BY premature_records
         CROSS JOIN topics ON topics.id = topic WHERE premature <= ? ORDER BY premature LIMIT 256",
    )
    .bind(due.as_millisecond())
    .fetch_all(&mut *reader)
    .await
}

/// Moves records to the end of the log, where no reader's cursor has passed them.
pub(crate) async fn release(
    session: &mut Session,
    due: Vec<(Position, String)>,
) -> sqlx::Result<()> {
    for (old, topic) in due {
        let new = session.next_position(&columns::topic(&topic)?);
        // The head is set even if the record has gone meanwhile, since it will be published.
        sqlx::query(
            "UPDATE records SET position = ?2, premature = NULL WHERE position = ?1;
             UPDATE store SET head = ?2",
        )
        .bind(integer(old))
        .bind(integer(new))
        .execute(&mut session.connection)
        .await?;
    }
    Ok(())
}
