//! Storing entries, inside the writer's transaction.

use agora_core::ports::{Handle, Put};
use agora_core::vault::{ArtifactId, Entry, Holdings, VaultSubject};
use agora_core::{Digest, random_bytes};
use jiff::Timestamp;
use sqlx::SqliteConnection;

use super::deleted::{Group, has_head};
use super::read::{EntryRow, RoleColumns};
use super::room::make_room;
use crate::columns::integer;

/// Every refusal comes before the first change, since the transaction is committed either way.
pub(super) async fn put(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    entry: &Entry,
    replaces: Option<Digest>,
    quota: Holdings,
    now: Timestamp,
) -> sqlx::Result<Put> {
    let outgoing = match (live(db, subject, entry.artifact()).await?, replaces) {
        (Some(row), _) if row.digest == entry.digest().0 => return row.described().map(Put::Again),
        (Some(row), Some(version))
            if row.ciphertext_digest == version.0 && row.role.part.is_none() =>
        {
            Group::of(db, subject, &row).await?
        }
        (None, None) => Group::default(),
        _ => return Ok(Put::Conflict),
    };
    let role = RoleColumns::from(entry.role());
    if let Some(bundle) = &role.bundle {
        if has_head(db, subject, bundle).await? {
            return Ok(Put::Conflict);
        }
        if let Some(parts) = role.parts
            && !has_parts(db, subject, bundle, parts).await?
        {
            return Ok(Put::PartsMissing);
        }
    }
    let (used, kept) = usage(db, subject).await?;
    let new = Holdings { entries: 1, bytes: entry.canonical().len() as u64 };
    let freed = outgoing.holdings();
    let staying = Holdings {
        entries: used.entries.saturating_sub(freed.entries),
        bytes: used.bytes.saturating_sub(freed.bytes),
    };
    if excess(staying, new, quota) != Holdings::default() {
        return Ok(Put::OverQuota(used));
    }

    outgoing.set_deleted(db, Some(now)).await?;
    if let Some(bundle) = &role.bundle {
        let note = match role.part {
            Some(_) => sqlx::query("REPLACE INTO uploads VALUES ($2, $3, $1)"),
            None => sqlx::query("DELETE FROM uploads WHERE subject = $2 AND bundle = $3"),
        };
        note.bind(now.as_millisecond())
            .bind(subject.as_str())
            .bind(bundle)
            .execute(&mut *db)
            .await?;
    }
    make_room(db, subject, kept, new, role.part.is_some(), quota).await?;
    insert(db, Handle::from_be_bytes(random_bytes()), subject, entry, now)
        .await?
        .described()
        .map(Put::New)
}

pub(super) async fn insert(
    db: &mut SqliteConnection,
    handle: Handle,
    subject: &VaultSubject,
    entry: &Entry,
    now: Timestamp,
) -> sqlx::Result<EntryRow> {
    let (role, outline) = (RoleColumns::from(entry.role()), entry.outline());
    sqlx::query("INSERT INTO bodies (handle, outline, body) VALUES (?, ?, ?)")
        .bind(handle)
        .bind(&outline)
        .bind(entry.canonical().as_bytes())
        .execute(&mut *db)
        .await?;
    let insert =
        "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?) RETURNING *";
    let mut stored: EntryRow = sqlx::query_as(insert)
        .bind(handle)
        .bind(subject.as_str())
        .bind(entry.artifact().as_str())
        .bind(entry.kind())
        .bind(entry.id())
        .bind(entry.ciphertext_digest().0)
        .bind(entry.digest().0)
        .bind(integer(entry.canonical().len()))
        .bind(now.as_millisecond())
        .bind(role.bundle)
        .bind(role.parts)
        .bind(role.part)
        .fetch_one(db)
        .await?;
    stored.outline = outline;
    Ok(stored)
}

pub(super) async fn live(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    artifact: &ArtifactId,
) -> sqlx::Result<Option<EntryRow>> {
    sqlx::query_as(
        "SELECT entries.*, outline FROM entries LEFT JOIN bodies USING (handle)
         WHERE subject = ? AND artifact = ? AND deleted_at IS NULL",
    )
    .bind(subject.as_str())
    .bind(artifact.as_str())
    .fetch_optional(db)
    .await
}

async fn has_parts(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
    bundle: &str,
    parts: u32,
) -> sqlx::Result<bool> {
    sqlx::query_scalar(
        "SELECT count(*) = $3 AND coalesce(max(part), 0) < $3 FROM entries
         WHERE subject = $1 AND bundle = $2 AND deleted_at IS NULL",
    )
    .bind(subject.as_str())
    .bind(bundle)
    .bind(parts)
    .fetch_one(db)
    .await
}

/// What the subject holds, without its deleted entries and with them.
pub(super) async fn usage(
    db: &mut SqliteConnection,
    subject: &VaultSubject,
) -> sqlx::Result<(Holdings, Holdings)> {
    let (entries, bytes, kept_entries, kept_bytes) = sqlx::query_as(
        "SELECT entries, bytes, kept_entries, kept_bytes FROM subjects WHERE subject = ?",
    )
    .bind(subject.as_str())
    .fetch_optional(db)
    .await?
    .unwrap_or_default();
    Ok((Holdings { entries, bytes }, Holdings { entries: kept_entries, bytes: kept_bytes }))
}

/// By how much `held` and `new` together would pass `quota`.
pub(super) fn excess(held: Holdings, new: Holdings, quota: Holdings) -> Holdings {
    Holdings {
        entries: (held.entries + new.entries).saturating_sub(quota.entries),
        bytes: (held.bytes + new.bytes).saturating_sub(quota.bytes),
    }
}
