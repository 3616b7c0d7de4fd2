//! Reading entries.

use agora_core::Digest;
use agora_core::ports::{Artifact, ERASED, Handle, Namesakes};
use agora_core::vault::{ArtifactId, Holdings, Role, VaultSubject};
use sqlx::FromRow;

use crate::columns::{self, integer};
use crate::error::bad_value;
use crate::readers::Reader;

/// A row of `entries`, with its outline from `bodies`.
#[derive(FromRow)]
pub(super) struct EntryRow {
    pub(super) handle: Handle,
    pub(super) artifact: String,
    pub(super) kind: String,
    pub(super) entry_id: String,
    pub(super) ciphertext_digest: Vec<u8>,
    pub(super) digest: Vec<u8>,
    pub(super) size: u64,
    stored_at: i64,
    pub(super) deleted_at: Option<i64>,
    #[sqlx(flatten)]
    pub(super) role: RoleColumns,
    #[sqlx(default)]
    pub(super) outline: Option<String>,
}

#[derive(FromRow, Default, PartialEq)]
pub(super) struct RoleColumns {
    pub(super) bundle: Option<String>,
    pub(super) parts: Option<u32>,
    pub(super) part: Option<u32>,
}

impl From<Role> for RoleColumns {
    fn from(role: Role) -> Self {
        let (bundle, parts, part) = match role {
            Role::Alone => return Self::default(),
            Role::Head(bundle, parts) => (bundle, Some(parts), None),
            Role::Part(bundle, index) => (bundle, None, Some(index)),
        };
        Self { bundle: Some(bundle.as_str().to_owned()), parts, part }
    }
}

impl EntryRow {
    pub(super) fn described(self) -> sqlx::Result<Artifact> {
        let digest = self.ciphertext_digest.try_into().map(Digest);
        let outline = self.outline.as_deref().map(serde_json::from_str).transpose();
        Ok(Artifact {
            id: self.artifact.parse().map_err(|_| bad_value("entries.artifact"))?,
            kind: self.kind,
            entry_id: self.entry_id,
            stored_at: columns::time(self.stored_at)?,
            ciphertext_digest: digest.map_err(|_| bad_value("entries.ciphertext_digest"))?,
            bytes: self.size,
            deleted_at: self.deleted_at.map(columns::time).transpose()?,
            outline: outline.map_err(|_| bad_value("bodies.outline"))?,
        })
    }
}

pub(super) async fn get(
    mut reader: Reader,
    subject: &VaultSubject,
    artifact: &ArtifactId,
) -> sqlx::Result<Option<Vec<u8>>> {
    let found: Option<(Vec<u8>, Vec<u8>)> = sqlx::query_as(
        "SELECT coalesce(body, x''), digest FROM entries LEFT JOIN bodies USING (handle)
         WHERE subject = CAST(? AS TEXT) AND artifact = CAST(? AS TEXT) AND deleted_at IS NULL",
    )
    .bind(subject.as_str())
    .bind(artifact.as_str())
    .fetch_optional(&mut *reader)
    .await?;
    found.map(|(body, digest)| intact(body, &digest)).transpose()
}

pub(super) async fn list(
    mut reader: Reader,
    subject: &VaultSubject,
    after: Option<&ArtifactId>,
    limit: usize,
) -> sqlx::Result<Vec<Artifact>> {
    let rows: Vec<EntryRow> = sqlx::query_as(
        "SELECT entries.*, outline FROM entries LEFT JOIN bodies USING (handle)
         WHERE subject = CAST(? AS TEXT) AND artifact > ? AND deleted_at IS NULL AND part IS NULL
         ORDER BY artifact LIMIT ? + 0",
    )
    .bind(subject.as_str())
    .bind(after.map_or("", ArtifactId::as_str))
    .bind(integer(limit))
    .fetch_all(&mut *reader)
    .await?;
    rows.into_iter().map(EntryRow::described).collect()
}

pub(super) async fn list_deleted(
    mut reader: Reader,
    subject: &VaultSubject,
    after: Option<Handle>,
    limit: usize,
) -> sqlx::Result<Vec<(Handle, Artifact)>> {
    let rows: Vec<EntryRow> = sqlx::query_as(
        "SELECT entries.*, outline
         FROM entries INDEXED BY deleted_by_handle LEFT JOIN bodies USING (handle)
         WHERE subject = CAST(? AS TEXT) AND entries.handle > ? AND deleted_at > ?
             AND deleted_at IS NOT NULL AND part IS NULL
         ORDER BY entries.handle LIMIT ? + 0",
    )
    .bind(subject.as_str())
    .bind(after.unwrap_or(Handle::MIN))
    .bind(ERASED.as_millisecond())
    .bind(integer(limit))
    .fetch_all(&mut *reader)
    .await?;
    rows.into_iter().map(|row| Ok((row.handle, row.described()?))).collect()
}

pub(super) async fn look_up(
    mut reader: Reader,
    artifact: &ArtifactId,
    after: Option<Handle>,
    limit: usize,
    max_bytes: usize,
) -> sqlx::Result<Namesakes> {
    // A row without its body is the first that does not fit, and shows that more follow.
    let rows: Vec<(Handle, Vec<u8>, Option<Vec<u8>>)> = sqlx::query_as(
        "SELECT handle, digest,
                CASE WHEN number = 1 OR (number <= ?3 AND bytes <= ?4)
                THEN coalesce((SELECT body FROM bodies WHERE handle = page.handle), x'') END
         FROM (SELECT handle, digest, row_number() OVER so_far AS number,
                      sum(size) OVER so_far AS bytes
               FROM (SELECT handle, digest, size FROM entries
                     WHERE artifact = CAST(?1 AS TEXT) AND handle > ?2 AND deleted_at IS NULL
                     ORDER BY handle LIMIT ?3 + 1)
               WINDOW so_far AS (ORDER BY handle)) AS page
         ORDER BY handle",
    )
    .bind(artifact.as_str())
    .bind(after.unwrap_or(Handle::MIN))
    .bind(integer(limit))
    .bind(integer(max_bytes))
    .fetch_all(&mut *reader)
    .await?;
    let (mut entries, mut last) = (Vec::new(), None);
    for (handle, digest, body) in rows {
        let Some(body) = body else { return Ok(Namesakes { entries, more_after: last }) };
        entries.push(intact(body, &digest)?);
        last = Some(handle);
    }
    Ok(Namesakes { entries, more_after: None })
}

pub(super) async fn holdings(
    mut reader: Reader,
    subject: Option<&VaultSubject>,
) -> sqlx::Result<Holdings> {
    let query = match subject {
        Some(subject) => sqlx::query_as("SELECT entries, bytes FROM subjects WHERE subject = ?")
            .bind(subject.as_str()),
        None => sqlx::query_as("SELECT entries, bytes FROM totals"),
    };
    let (entries, bytes) = query.fetch_optional(&mut *reader).await?.unwrap_or_default();
    Ok(Holdings { entries, bytes })
}

/// No signature lets a reader tell the disk's fault from the writer's, so the store does.
fn intact(body: Vec<u8>, digest: &[u8]) -> sqlx::Result<Vec<u8>> {
    if Digest::of(&body).0 == digest { Ok(body) } else { Err(bad_value("bodies.body")) }
}
