//! Bringing a backup's vault in line with the vault whose place it takes.

use std::path::Path;

use agora_core::ports::{ERASED, Handle};
use agora_core::vault::{Entry, VaultSubject};
use jiff::Timestamp;
use sqlx::{Connection, SqliteConnection};

use super::write::{insert, live};
use crate::columns;
use crate::database::no_uri;

/// Deletes in `db` what was deleted in `old`, which lies at `path`.
///
/// Replacing a file deletes its earlier version, and that may have readers who were removed. So the
/// version that took its place comes along, or the file would be gone from both.
pub(crate) async fn carry_over(
    db: &mut SqliteConnection,
    old: &mut SqliteConnection,
    path: &Path,
    now: Timestamp,
) -> sqlx::Result<()> {
    let path = no_uri(path).into_os_string().into_encoded_bytes();
    sqlx::query("ATTACH CAST(? AS TEXT) AS old").bind(path).execute(&mut *db).await?;
    let successors: Vec<(Handle, String, String)> = sqlx::query_as(
        "SELECT handle, subject, artifact FROM old.entries AS e
         WHERE deleted_at IS NULL AND part IS NULL AND coalesce(
             (SELECT digest <> e.digest AND handle IN old.deletions FROM main.entries
              WHERE subject = e.subject AND artifact = e.artifact AND deleted_at IS NULL),
             (SELECT 1 FROM main.entries
              WHERE subject = e.subject AND artifact = e.artifact AND deleted_at IS NOT NULL))",
    )
    .fetch_all(&mut *db)
    .await?;
    delete_likewise(db, now).await?;
    sqlx::query("DETACH old").execute(&mut *db).await?;

    for (handle, subject, artifact) in successors {
        let mut copying = db.begin().await?;
        if copy_file(&mut copying, old, handle).await? {
            copying.commit().await?;
        } else {
            copying.rollback().await?;
            tracing::warn!(
                subject,
                artifact,
                "this file was replaced after the backup, and the new version is damaged; \
                 `agora vault undelete` or a restore with --forget-decisions brings the old one back"
            );
        }
    }
    Ok(())
}

/// An entry that was deleted and then stored again stays. One that was erased or purged is purged,
/// so that nobody can undelete it.
async fn delete_likewise(db: &mut SqliteConnection, now: Timestamp) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE main.entries AS e SET deleted_at = $1
         WHERE deleted_at IS NULL AND handle IN old.deletions AND NOT EXISTS (
             SELECT 1 FROM old.entries AS again WHERE subject = e.subject AND artifact = e.artifact
                 AND digest = e.digest AND deleted_at IS NULL AND NOT EXISTS (
                     SELECT 1 FROM old.uploads
                     WHERE subject = again.subject AND bundle = again.bundle));
         INSERT OR IGNORE INTO main.deletions SELECT handle FROM old.deletions
         WHERE handle NOT IN (SELECT handle FROM main.entries WHERE deleted_at IS NULL);
         DELETE FROM main.entries WHERE deleted_at IS NOT NULL AND handle IN old.deletions
             AND handle NOT IN (SELECT handle FROM old.entries WHERE deleted_at IS NOT $2)",
    )
    .bind(now.as_millisecond())
    .bind(ERASED.as_millisecond())
    .execute(db)
    .await
    .map(drop)
}

/// Makes an entry of `old` and its parts present in `db`. False if any of them is damaged.
async fn copy_file(
    db: &mut SqliteConnection,
    old: &mut SqliteConnection,
    head: Handle,
) -> sqlx::Result<bool> {
    let Some(members) = members(old, head).await else { return Ok(false) };
    for handle in members {
        let Some((subject, entry, stored_at)) = read(old, handle).await else { return Ok(false) };
        // The backup may have caught the file's upload midway.
        if live(db, &subject, entry.artifact()).await?.is_none() {
            let undelete = sqlx::query("UPDATE entries SET deleted_at = NULL WHERE handle = ?");
            if undelete.bind(handle).execute(&mut *db).await?.rows_affected() == 0 {
                insert(db, handle, &subject, &entry, stored_at).await?;
            }
        }
    }
    sqlx::query(
        "DELETE FROM uploads
         WHERE (subject, bundle) IN (SELECT subject, bundle FROM entries WHERE handle = ?)",
    )
    .bind(head)
    .execute(db)
    .await
    .map(|_| true)
}

/// An entry and all of its parts.
async fn members(old: &mut SqliteConnection, head: Handle) -> Option<Vec<Handle>> {
    let parts: Vec<(Option<Handle>, u32)> = sqlx::query_as(
        "SELECT member.handle, coalesce(head.parts, 0)
         FROM entries AS head LEFT JOIN entries AS member
             ON member.subject = head.subject AND member.bundle = head.bundle
                 AND member.deleted_at IS NULL AND member.part IS NOT NULL
         WHERE head.handle = ?",
    )
    .bind(head)
    .fetch_all(old)
    .await
    .ok()?;
    let wanted = parts.first()?.1 as usize + 1;
    let handles: Vec<_> = parts.into_iter().filter_map(|(part, _)| part).chain([head]).collect();
    (handles.len() == wanted).then_some(handles)
}

async fn read(
    old: &mut SqliteConnection,
    handle: Handle,
) -> Option<(VaultSubject, Entry, Timestamp)> {
    let (subject, digest, body, stored_at): (String, Vec<u8>, Vec<u8>, i64) = sqlx::query_as(
        "SELECT subject, digest, body, stored_at FROM entries JOIN bodies USING (handle)
         WHERE handle = ?",
    )
    .bind(handle)
    .fetch_one(old)
    .await
    .ok()?;
    let entry = Entry::parse(&body).ok().filter(|entry| entry.digest().0[..] == digest[..])?;
    Some((subject.parse().ok()?, entry, columns::time(stored_at).ok()?))
}
