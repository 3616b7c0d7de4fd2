//! Changes to a room that come with no events: from the relay's workers, and from the operator.

use agora_core::ports::{AuditEntry, HoldKind, RoomAction, RoomChange, RoomNumber};
use jiff::Timestamp;
use serde_json::json;
use sqlx::{SqliteConnection, query, query_as};

use crate::columns::name_of;

const AUDIT_ENTRIES: i64 = 10_000;

pub(super) async fn apply(
    db: &mut SqliteConnection,
    room: RoomNumber,
    change: RoomChange,
    now: i64,
) -> sqlx::Result<()> {
    let statement = match &change {
        RoomChange::Joined { room_id, read } => return joined(db, room, room_id, *read, now).await,
        RoomChange::Blocked { reason, retry_at } => query(
            "UPDATE rooms
             SET joined = 0, revision = revision + (blocked IS NOT $2), blocked = $2, trouble = $3,
                 failures = failures + 1, due_at = $4
             WHERE number = $1",
        )
        .bind(room)
        .bind(&reason.code)
        .bind(&reason.message)
        .bind(retry_at.as_millisecond()),
        RoomChange::Failed { trouble, retry_at } => query(
            "UPDATE rooms SET trouble = $2, failures = failures + 1, due_at = $3 WHERE number = $1",
        )
        .bind(room)
        .bind(trouble)
        .bind(retry_at.as_millisecond()),
        RoomChange::Held(hold) => query(
            "UPDATE rooms
             SET hold = $2, hold_until = $3, hold_delay = $4, revision = revision + $5,
                 failures = failures + 1
             WHERE number = $1",
        )
        .bind(room)
        .bind(name_of(&hold.kind))
        .bind(hold.not_before.map(Timestamp::as_millisecond))
        .bind(&hold.delay_ms)
        .bind(hold.kind != HoldKind::Waiting),
        RoomChange::Fruitless { revision, trouble, retry_at, resume } => query(
            "UPDATE rooms SET trouble = $3, due_at = $4, fruitless = fruitless + 1
             WHERE number = $1 AND revision = $2;
             DELETE FROM room_walks WHERE room = $1 AND kind = 'search' AND NOT $5;
             UPDATE room_walks SET exhausted = 0 WHERE room = $1",
        )
        .bind(room)
        .bind(revision)
        .bind(trouble)
        .bind(retry_at.map(Timestamp::as_millisecond))
        .bind(resume),
        RoomChange::Recovered { revision } => query(
            "UPDATE rooms
             SET due_at = NULL, gap_since = NULL, trouble = NULL, failures = 0, fruitless = 0
             WHERE number = $1 AND revision = $2;
             DELETE FROM room_walks WHERE room = $1 AND kind = 'search'",
        )
        .bind(room)
        .bind(revision),
    };
    statement.execute(db).await.map(drop)
}

async fn joined(
    db: &mut SqliteConnection,
    room: RoomNumber,
    room_id: &str,
    read: bool,
    now: i64,
) -> sqlx::Result<()> {
    let before = query_as("SELECT joined, room_id IS $2 FROM rooms WHERE number = $1");
    let before: Option<(bool, bool)> =
        before.bind(room).bind(room_id).fetch_optional(&mut *db).await?;
    let Some((was_joined, same_room)) = before else { return Ok(()) };
    if was_joined && same_room {
        return Ok(());
    }
    query(
        "DELETE FROM room_events_seen WHERE room = $1 AND NOT $4;
         DELETE FROM room_events_missing WHERE room = $1 AND NOT $4;
         UPDATE rooms
         SET room_id = $2, joined = 1, blocked = NULL, trouble = NULL, failures = 0,
             due_at = iif(gap_since IS NULL, NULL, $3), revision = revision + 1
         WHERE number = $1",
    )
    .bind(room)
    .bind(room_id)
    .bind(now)
    .bind(same_room)
    .execute(&mut *db)
    .await?;
    if read { read_whole(db, room, now).await } else { Ok(()) }
}

/// Plans a walk through the whole room. It covers every other walk, and any stretch given up.
async fn read_whole(db: &mut SqliteConnection, room: RoomNumber, now: i64) -> sqlx::Result<()> {
    query(
        "DELETE FROM room_walks WHERE room = $1;
         INSERT INTO room_walks (room, kind) VALUES ($1, 'whole');
         UPDATE rooms SET unread = 0 WHERE number = $1",
    )
    .bind(room)
    .execute(&mut *db)
    .await?;
    gap_changed(db, room, now).await
}

/// Schedules the room's history. The new revision voids any verdict on the gap as it was, be it a
/// worker's or an operator's.
pub(super) async fn gap_changed(
    db: &mut SqliteConnection,
    room: RoomNumber,
    now: i64,
) -> sqlx::Result<()> {
    query(
        "UPDATE rooms
         SET revision = revision + 1, fruitless = 0, gap_since = coalesce(gap_since, $2),
             due_at = min(coalesce(due_at, $2), $2)
         WHERE number = $1",
    )
    .bind(room)
    .bind(now)
    .execute(db)
    .await
    .map(drop)
}

pub(super) async fn amend(db: &mut SqliteConnection, entry: AuditEntry) -> sqlx::Result<bool> {
    let (room, now) = (entry.before.room, entry.at.as_millisecond());
    // A replay changes nothing that was judged, and its later batches quote the same revision.
    let claim = query("UPDATE rooms SET revision = revision + ? WHERE number = ? AND revision = ?")
        .bind(entry.action != RoomAction::Replay)
        .bind(room)
        .bind(entry.before.revision);
    if claim.execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(false);
    }
    match entry.action {
        RoomAction::Retry | RoomAction::IgnoreRetryAfter => {
            query(
                "UPDATE rooms
                 SET hold = NULL, hold_until = NULL, hold_delay = NULL, failures = 0, fruitless = 0,
                     due_at = iif(joined AND gap_since IS NULL, NULL, $2)
                 WHERE number = $1",
            )
            .bind(room)
            .bind(now)
            .execute(&mut *db)
            .await?;
        }
        RoomAction::AcceptGap => {
            query(
                "UPDATE rooms
                 SET gap_since = NULL, trouble = iif(joined, NULL, trouble),
                     due_at = iif(joined, NULL, due_at),
                     unread = unread
                         OR EXISTS (SELECT 1 FROM room_walks WHERE room = $1 AND kind <> 'search')
                 WHERE number = $1;
                 DELETE FROM room_walks WHERE room = $1;
                 UPDATE room_events_missing SET accepted = 1 WHERE room = $1",
            )
            .bind(room)
            .execute(&mut *db)
            .await?;
        }
        RoomAction::Rescan => {
            let reopen = query("UPDATE room_events_missing SET accepted = 0 WHERE room = ?");
            reopen.bind(room).execute(&mut *db).await?;
            read_whole(db, room, now).await?;
        }
        RoomAction::Replay => {}
    }
    query(
        "INSERT INTO room_audit (entry) VALUES ($1);
         DELETE FROM room_audit WHERE sequence <= last_insert_rowid() - $2",
    )
    .bind(json!(entry).to_string())
    .bind(AUDIT_ENTRIES)
    .execute(db)
    .await?;
    Ok(true)
}
