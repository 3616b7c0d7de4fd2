//! Changing entries, inside the writer's transaction.

use agora_core::ports::{Handle, Put};
use agora_core::random_bytes;
use agora_core::vault::{ArtifactId, Entry, Holdings, VaultSubject};
use jiff::Timestamp;
use sqlx::SqliteConnection;

use super::read::EntryRow;
use crate::columns::{integer, list};
use crate::error::bad_value;

pub(super) async fn put(
    connection: &mut SqliteConnection,
    subject: &VaultSubject,
    entry: &Entry,
    quota: Holdings,
    now: Timestamp,
) -> sqlx::Result<Put> {
    let holder: Option<EntryRow> = sqlx::query_as(
        "SELECT * FROM entries WHERE subject = ? AND artifact = ? AND deleted_at IS NULL",
    )
    .bind(subject.as_str())
    .bind(entry.artifact().as_str())
    .fetch_optional(&mut *connection)
    .await?;
    match holder {
        Some(row) if row.digest == entry.digest().0 => return row.described().map(Put::Again),
        Some(_) => return Ok(Put::Conflict),
        None => {}
    }

    let (entries, bytes, kept_entries, kept_bytes) = sqlx::query_as(
        "SELECT entries, bytes, kept_entries, kept_bytes FROM subjects WHERE subject = ?",
    )
    .bind(subject.as_str())
    .fetch_optional(&mut *connection)
    .await?
    .unwrap_or_default();
    let size = entry.canonical().len() as u64;
    let excess = |entries: u64, bytes: u64| Holdings {
        entries: (entries + 1).saturating_sub(quota.entries),
        bytes: (bytes + size).saturating_sub(quota.bytes),
    };
    if excess(entries, bytes) != Holdings::default() {
        return Ok(Put::OverQuota(Holdings { entries, bytes }));
    }
    make_room(connection, subject, excess(kept_entries, kept_bytes)).await?;

    let handle = Handle::from_be_bytes(random_bytes());
    sqlx::query("INSERT INTO bodies VALUES (?, ?)")
        .bind(handle)
        .bind(entry.canonical().as_bytes())
        .execute(&mut *connection)
        .await?;
    let stored: EntryRow =
        sqlx::query_as("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL) RETURNING *")
            .bind(handle)
            .bind(subject.as_str())
            .bind(entry.artifact().as_str())
            .bind(entry.kind())
            .bind(entry.id())
            .bind(entry.ciphertext_digest().0)
            .bind(entry.digest().0)
            .bind(integer(size))
            .bind(now.as_millisecond())
            .fetch_one(connection)
            .await?;
    stored.described().map(Put::New)
}

/// Purges the subject's oldest deleted entries until `excess` is gone, so that storing and
/// deleting in turn never takes more of the disk than the quota.
async fn make_room(
    connection: &mut SqliteConnection,
    subject: &VaultSubject,
    mut excess: Holdings,
) -> sqlx::Result<()> {
    while excess != Holdings::default() {
        let oldest: Vec<(Handle, u64)> = sqlx::query_as(
            "SELECT handle, size FROM entries WHERE subject = ? AND deleted_at IS NOT NULL
             ORDER BY deleted_at LIMIT 256",
        )
        .bind(subject.as_str())
        .fetch_all(&mut *connection)
        .await?;
        if oldest.is_empty() {
            return Err(bad_value("subjects.kept_bytes"));
        }
        let mut handles = Vec::new();
        for (handle, size) in oldest {
            handles.push(handle);
            excess.entries = excess.entries.saturating_sub(1);
            excess.bytes = excess.bytes.saturating_sub(size);
            if excess == Holdings::default() {
                break;
            }
        }
        sqlx::query("DELETE FROM entries WHERE handle IN (SELECT value FROM json_each(?))")
            .bind(list(handles))
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}

pub(super) async fn delete(
    connection: &mut SqliteConnection,
    subject: &VaultSubject,
    artifact: &ArtifactId,
    now: Timestamp,
) -> sqlx::Result<bool> {
    let marked = sqlx::query(
        "INSERT INTO deletions
         SELECT handle FROM entries WHERE subject = $2 AND artifact = $3 AND deleted_at IS NULL;
         UPDATE entries SET deleted_at = $1
         WHERE subject = $2 AND artifact = $3 AND deleted_at IS NULL",
    )
    .bind(now.as_millisecond())
    .bind(subject.as_str())
    .bind(artifact.as_str())
    .execute(connection)
    .await?;
    Ok(marked.rows_affected() > 0)
}

/// Removes a few entries, since each may take megabytes. True if there were any.
pub(super) async fn purge(
    connection: &mut SqliteConnection,
    deleted_by: Timestamp,
) -> sqlx::Result<bool> {
    let purged = sqlx::query(
        "DELETE FROM entries
         WHERE handle IN (SELECT handle FROM entries WHERE deleted_at <= ? LIMIT 16)",
    )
    .bind(deleted_by.as_millisecond())
    .execute(connection)
    .await?;
    Ok(purged.rows_affected() > 0)
}
