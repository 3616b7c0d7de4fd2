//! What commits together with the records that came from Matrix.

use agora_core::Outcome;
use agora_core::ports::{Progress, RoomBatch, RoomChange, RoomNumber, RoomsCheckpoint, Walk};
use serde_json::json;
use sqlx::{SqliteConnection, query};

use super::{carriers, changes};
use crate::columns::name_of;

/// Beyond this many unread spans in a room, the newest grows instead.
const MAX_SPANS: i64 = 8;

/// Applies `checkpoint` inside the transaction that has just inserted its records.
pub(crate) async fn apply(
    db: &mut SqliteConnection,
    checkpoint: &RoomsCheckpoint,
    outcomes: &[Outcome],
) -> sqlx::Result<()> {
    let now = checkpoint.now.as_millisecond();
    for batch in &checkpoint.batches {
        let bound = query("SELECT 1 FROM rooms WHERE number = ? AND room_id = ? AND joined");
        if bound.bind(batch.room).bind(&batch.room_id).fetch_optional(&mut *db).await?.is_some() {
            advance(db, batch, now).await?;
            if let Some(reason) = batch.blocked.clone() {
                let blocked = RoomChange::Blocked { reason, retry_at: checkpoint.now };
                changes::apply(db, batch.room, blocked, now).await?;
            }
        }
    }
    carriers::keep(db, &checkpoint.batches, outcomes, now).await?;
    if let Some(token) = &checkpoint.sync_token {
        query("UPDATE matrix_account SET sync_token = ?").bind(token).execute(db).await?;
    }
    Ok(())
}

async fn advance(db: &mut SqliteConnection, batch: &RoomBatch, now: i64) -> sqlx::Result<()> {
    let room = batch.room;
    let seen = json!(batch.seen).to_string();
    query("INSERT OR IGNORE INTO room_events_seen SELECT ?, value FROM json_each(?)")
        .bind(room)
        .bind(&seen)
        .execute(&mut *db)
        .await?;
    let found_or_missed = query(
        "DELETE FROM room_events_missing
         WHERE room = $1 AND event_id IN (SELECT value FROM json_each($2));

         INSERT OR IGNORE INTO room_events_missing (room, event_id, named_at)
         SELECT $1, value ->> 0, value ->> 1 FROM json_each($3) WHERE NOT EXISTS
             (SELECT 1 FROM room_events_seen WHERE room = $1 AND event_id = value ->> 0)",
    )
    .bind(room)
    .bind(&seen)
    .bind(json!(batch.named).to_string());
    let mut gap_changed = found_or_missed.execute(&mut *db).await?.rows_affected() > 0;
    match &batch.progress {
        Some(Progress::Skipped { from, to }) => {
            add_span(db, room, from, to.as_deref()).await?;
            gap_changed = true;
        }
        Some(Progress::Walked(walk)) => {
            save_walk(db, room, walk).await?;
            page_read(db, room, now).await?;
        }
        Some(Progress::Finished(walk)) => {
            query("DELETE FROM room_walks WHERE id = ?").bind(walk).execute(&mut *db).await?;
            page_read(db, room, now).await?;
        }
        None => {}
    }
    if gap_changed { changes::gap_changed(db, room, now).await } else { Ok(()) }
}

async fn add_span(
    db: &mut SqliteConnection,
    room: RoomNumber,
    from: &str,
    to: Option<&str>,
) -> sqlx::Result<()> {
    let swallowed: Option<Option<String>> = sqlx::query_scalar(
        "DELETE FROM room_walks WHERE id =
             (SELECT id FROM room_walks WHERE room = ? AND kind = 'span' ORDER BY id LIMIT 1 OFFSET ?)
         RETURNING to_token",
    )
    .bind(room)
    .bind(MAX_SPANS - 1)
    .fetch_optional(&mut *db)
    .await?;
    query("INSERT INTO room_walks (room, kind, from_token, to_token) VALUES (?, 'span', ?, ?)")
        .bind(room)
        .bind(from)
        .bind(swallowed.as_ref().map_or(to, Option::as_deref))
        .execute(db)
        .await
        .map(drop)
}

/// A walk that was removed while its page was in flight stays removed.
async fn save_walk(db: &mut SqliteConnection, room: RoomNumber, walk: &Walk) -> sqlx::Result<()> {
    query(
        "INSERT INTO room_walks (room, kind) SELECT $1, $3 WHERE $2 IS NULL;
         UPDATE room_walks
         SET kind = $3, from_token = $4, depth = $5, pages = $6, landmark = $7, exhausted = $8
         WHERE id = coalesce($2, last_insert_rowid())",
    )
    .bind(room)
    .bind(walk.id)
    .bind(name_of(&walk.kind))
    .bind(&walk.from)
    .bind(walk.depth)
    .bind(walk.pages)
    .bind(&walk.landmark)
    .bind(walk.exhausted)
    .execute(db)
    .await
    .map(drop)
}

/// Sends the room to the back of the queue.
async fn page_read(db: &mut SqliteConnection, room: RoomNumber, now: i64) -> sqlx::Result<()> {
    query(
        "UPDATE rooms SET due_at = $2, failures = 0, trouble = iif(fruitless, trouble, NULL)
         WHERE number = $1;
         UPDATE rooms SET hold = NULL, hold_until = NULL, hold_delay = NULL
         WHERE number = $1 AND hold = 'waiting'",
    )
    .bind(room)
    .bind(now)
    .execute(db)
    .await
    .map(drop)
}
