//! Giving up a subject's oldest deleted entries, so that storing and deleting in turn cannot fill
//! the disk.

use agora_core::ports::{ERASED, Handle};
use agora_core::vault::{Holdings, VaultSubject};
use sqlx::SqliteConnection;

use super::write::excess;
use crate::columns::{integer, list};
use crate::error::bad_value;

/// Makes room for `new` beside `kept`, which includes the deleted entries.
///
/// An upload may never end, so it displaces nothing until its head comes. It has a second quota
/// meanwhile, which present entries cannot outgrow.
pub(super) async fn make_room(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    kept: Holdings,
    new: Holdings,
    is_part: bool,
    quota: Holdings,
) -> sqlx::Result<()> {
    if excess(kept, new, quota) == Holdings::default() {
        return Ok(());
    }
    let allowance = if is_part { quota } else { uploading(db, subject).await? };
    let room = Holdings {
        entries: quota.entries.saturating_add(allowance.entries),
        bytes: quota.bytes.saturating_add(allowance.bytes),
    };
    let over = excess(kept, new, room);
    // A head can displace gigabytes. What is more than its own size is left to the purge.
    let at_once =
        Holdings { entries: over.entries.min(new.entries), bytes: over.bytes.min(new.bytes) };
    let (displaced, removed) =
        (oldest(db, subject, over).await?, oldest(db, subject, at_once).await?);
    sqlx::query(
        "UPDATE entries SET deleted_at = $1 WHERE handle IN (SELECT value FROM json_each($2));
         DELETE FROM entries WHERE handle IN (SELECT value FROM json_each($3))",
    )
    .bind(ERASED.as_millisecond())
    .bind(list(displaced))
    .bind(list(removed))
    .execute(db)
    .await
    .map(drop)
}

/// The parts that have no head yet.
async fn uploading(db: &mut SqliteConnection, subject: &VaultSubject) -> sqlx::Result<Holdings> {
    let (entries, bytes) = sqlx::query_as(
        "SELECT count(*), ifnull(sum(size), 0) FROM uploads CROSS JOIN entries USING (subject, bundle)
         WHERE subject = ? AND deleted_at IS NULL",
    )
    .bind(subject.as_str())
    .fetch_one(db)
    .await?;
    Ok(Holdings { entries, bytes })
}

/// The fewest of the oldest deleted entries that come to `amount`.
async fn oldest(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    mut amount: Holdings,
) -> sqlx::Result<Vec<Handle>> {
    let mut handles = Vec::new();
    while amount != Holdings::default() {
        let next: Vec<(Handle, u64)> = sqlx::query_as(
            "SELECT handle, size FROM entries WHERE subject = $1 AND deleted_at IS NOT NULL
             ORDER BY deleted_at, part LIMIT max(16, $2) OFFSET $2",
        )
        .bind(subject.as_str())
        .bind(integer(handles.len()))
        .fetch_all(&mut *db)
        .await?;
        if next.is_empty() {
            return Err(bad_value("subjects.kept_bytes"));
        }
        for (handle, size) in next {
            handles.push(handle);
            amount.entries = amount.entries.saturating_sub(1);
            amount.bytes = amount.bytes.saturating_sub(size);
            if amount == Holdings::default() {
                break;
            }
        }
    }
    Ok(handles)
}
