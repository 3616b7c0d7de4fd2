//! Deleting entries, bringing them back and purging them, inside the writer's transaction.

use agora_core::Digest;
use agora_core::ports::{Deletion, ERASED, Handle, Put};
use agora_core::vault::{ArtifactId, Holdings, VaultSubject};
use jiff::Timestamp;
use sqlx::SqliteConnection;

use super::read::EntryRow;
use super::write::{excess, live, usage};
use crate::columns::list;

/// An entry with its parts, if it has any: their handles and sizes.
#[derive(Default)]
pub(super) struct Group(Vec<(Handle, u64)>);

impl Group {
    pub(super) async fn of(
        db: &mut SqliteConnection,
        subject: &VaultSubject,
        row: &EntryRow,
    ) -> sqlx::Result<Self> {
        let Some(bundle) = &row.role.bundle else { return Ok(Self(vec![(row.handle, row.size)])) };
        // One of each, should the same file have been deleted twice within a millisecond.
        let members = sqlx::query_as(
            "SELECT handle, size FROM entries
             WHERE subject = ? AND bundle = ? AND deleted_at IS ? GROUP BY part",
        );
        members
            .bind(subject.as_str())
            .bind(bundle)
            .bind(row.deleted_at)
            .fetch_all(db)
            .await
            .map(Self)
    }

    pub(super) fn holdings(&self) -> Holdings {
        Holdings { entries: self.0.len() as u64, bytes: self.0.iter().map(|(_, size)| size).sum() }
    }

    pub(super) async fn set_deleted(
        &self,
        db: &mut SqliteConnection,
        at: Option<Timestamp>,
    ) -> sqlx::Result<()> {
        sqlx::query(
            "UPDATE entries SET deleted_at = ? WHERE handle IN (SELECT value FROM json_each(?))",
        )
        .bind(at.map(Timestamp::as_millisecond))
        .bind(list(self.0.iter().map(|(handle, _)| handle)))
        .execute(db)
        .await
        .map(drop)
    }
}

pub(super) async fn has_head(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    bundle: &str,
) -> sqlx::Result<bool> {
    sqlx::query_scalar(
        "SELECT count(*) > 0 FROM entries
         WHERE subject = ? AND bundle = ? AND deleted_at IS NULL AND part IS NULL",
    )
    .bind(subject.as_str())
    .bind(bundle)
    .fetch_one(db)
    .await
}

pub(super) async fn delete(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    artifact: &ArtifactId,
    now: Timestamp,
) -> sqlx::Result<Deletion> {
    let Some(row) = live(db, subject, artifact).await? else { return Ok(Deletion::Unknown) };
    match (&row.role.bundle, row.role.part) {
        (Some(bundle), Some(_)) if has_head(db, subject, bundle).await? => {
            return Ok(Deletion::InUse);
        }
        (Some(bundle), Some(_)) => abandon(db, subject.as_str(), bundle).await?,
        _ => Group::of(db, subject, &row).await?.set_deleted(db, Some(now)).await?,
    }
    Ok(Deletion::Done)
}

pub(super) async fn undelete(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    artifact: &ArtifactId,
    version: Option<Digest>,
    quota: Holdings,
) -> sqlx::Result<Option<Put>> {
    match live(db, subject, artifact).await? {
        Some(row) if version.is_some_and(|version| row.ciphertext_digest == version.0) => {
            return row.described().map(Put::Again).map(Some);
        }
        Some(_) => return Ok(Some(Put::Conflict)),
        None => {}
    }
    let found: Option<EntryRow> = sqlx::query_as(
        "SELECT entries.*, outline
         FROM entries INDEXED BY deleted_by_artifact LEFT JOIN bodies USING (handle)
         WHERE subject = $1 AND artifact = $2 AND deleted_at IS NOT NULL AND deleted_at > $3
             AND part IS NULL AND ciphertext_digest = coalesce($4, ciphertext_digest)
         ORDER BY deleted_at DESC, stored_at DESC LIMIT 1",
    )
    .bind(subject.as_str())
    .bind(artifact.as_str())
    .bind(ERASED.as_millisecond())
    .bind(version.map(|version| version.0.to_vec()))
    .fetch_optional(&mut *db)
    .await?;
    let Some(mut row) = found else { return Ok(None) };
    // An upload of the very same parts would be in the way.
    if let Some(bundle) = &row.role.bundle {
        abandon(db, subject.as_str(), bundle).await?;
    }
    let (group, (used, _)) = (Group::of(db, subject, &row).await?, usage(db, subject).await?);
    if excess(used, group.holdings(), quota) != Holdings::default() {
        return Ok(Some(Put::OverQuota(used)));
    }
    group.set_deleted(db, None).await?;
    row.deleted_at = None;
    row.described().map(Put::New).map(Some)
}

pub(super) async fn erase(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    artifact: &ArtifactId,
) -> sqlx::Result<()> {
    sqlx::query(
        "WITH named AS MATERIALIZED (
             SELECT handle, bundle FROM entries INDEXED BY deleted_by_artifact
             WHERE subject = $2 AND artifact = $3 AND deleted_at IS NOT NULL)
         UPDATE entries SET deleted_at = $1 WHERE handle IN (
             SELECT handle FROM named UNION
             SELECT member.handle FROM named CROSS JOIN entries AS member
             WHERE subject = $2 AND member.bundle = named.bundle AND deleted_at IS NOT NULL)",
    )
    .bind(ERASED.as_millisecond())
    .bind(subject.as_str())
    .bind(artifact.as_str())
    .execute(db)
    .await
    .map(drop)
}

pub(super) async fn abandon_idle(
    db: &mut SqliteConnection,
    idle_since: Timestamp,
) -> sqlx::Result<bool> {
    let idle: Option<(String, String)> =
        sqlx::query_as("SELECT subject, bundle FROM uploads WHERE touched_at <= ? LIMIT 1")
            .bind(idle_since.as_millisecond())
            .fetch_optional(&mut *db)
            .await?;
    let Some((subject, bundle)) = idle else { return Ok(false) };
    abandon(db, &subject, &bundle).await.map(|()| true)
}

/// Only for a bundle that has no head.
async fn abandon(db: &mut SqliteConnection, subject: &str, bundle: &str) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE entries SET deleted_at = $1 WHERE subject = $2 AND bundle = $3 AND deleted_at IS NULL;
         DELETE FROM uploads WHERE subject = $2 AND bundle = $3",
    )
    .bind(ERASED.as_millisecond())
    .bind(subject)
    .bind(bundle)
    .execute(db)
    .await
    .map(drop)
}

/// Removes a few entries, since each may take megabytes. True if there were any.
pub(super) async fn purge(db: &mut SqliteConnection, deleted_by: Timestamp) -> sqlx::Result<bool> {
    let purged = sqlx::query(
        "DELETE FROM entries WHERE handle IN (
             SELECT handle FROM entries WHERE deleted_at <= ? ORDER BY deleted_at, part LIMIT 16)",
    )
    .bind(deleted_by.as_millisecond())
    .execute(db)
    .await?;
    Ok(purged.rows_affected() > 0)
}
