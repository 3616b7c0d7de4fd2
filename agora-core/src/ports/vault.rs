//! The vault's entries.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::vault::{ArtifactId, Entry, Holdings, Outline, VaultSubject};
use crate::{Digest, Trouble};

/// Where entries are kept. When a call that changes it returns `Ok`, the change survives a crash
/// or a power cut. Only [`Self::list_deleted`] shows a deleted entry. A head is deleted,
/// replaced and brought back together with its parts, which are in no list.
#[async_trait]
pub trait VaultStore: Send + Sync {
    /// What is wrong with it.
    fn troubles(&self) -> Vec<Trouble>;

    /// Stores `entry`, unless the subject has one with its artifact id or would pass `quota`.
    /// With `replaces`, it must have one whose ciphertext has that digest, which is then deleted.
    /// Where the subject's deleted entries are in the way, the oldest go for good.
    async fn put(
        &self,
        subject: &VaultSubject,
        entry: Entry,
        replaces: Option<Digest>,
        quota: Holdings,
        now: Timestamp,
    ) -> Result<Put, StoreError>;

    /// The canonical form of an entry.
    async fn get(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
    ) -> Result<Option<Vec<u8>>, StoreError>;

    /// A subject's entries, in the order of their artifact ids' bytes.
    async fn list(
        &self,
        subject: &VaultSubject,
        after: Option<&ArtifactId>,
        limit: usize,
    ) -> Result<Vec<Artifact>, StoreError>;

    /// Those of a subject's deleted entries that can be brought back, in the order of their handles.
    async fn list_deleted(
        &self,
        subject: &VaultSubject,
        after: Option<Handle>,
        limit: usize,
    ) -> Result<Vec<(Handle, Artifact)>, StoreError>;

    /// Marks an entry as deleted. Deleting a part that has no head yet gives up its whole upload.
    async fn delete(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
        now: Timestamp,
    ) -> Result<Deletion, StoreError>;

    /// Brings back the deleted entry whose ciphertext has the digest `version`, or else the last to
    /// be deleted. `None` if there is none.
    async fn undelete(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
        version: Option<Digest>,
        quota: Holdings,
    ) -> Result<Option<Put>, StoreError>;

    /// Dates the deletion of all deleted entries with this artifact id back to [`ERASED`].
    async fn erase(&self, subject: &VaultSubject, artifact: &ArtifactId) -> Result<(), StoreError>;

    /// Gives up one upload that has had no new part since `idle_since`. False if there is none.
    async fn abandon_upload(&self, idle_since: Timestamp) -> Result<bool, StoreError>;

    /// Removes the copies of purged entries from the store's log. False if a reader is in the way.
    async fn scrub(&self) -> Result<bool, StoreError>;

    /// Entries with this artifact id under any subject, in the order of their handles: `limit` at
    /// most, and past the first only as many as fit `max_bytes`.
    async fn look_up(
        &self,
        artifact: &ArtifactId,
        after: Option<Handle>,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Namesakes, StoreError>;

    /// What `subject` holds, or else the whole vault, without deleted entries.
    async fn holdings(&self, subject: Option<&VaultSubject>) -> Result<Holdings, StoreError>;

    /// Does a bounded part of removing what was deleted up to `deleted_by`, and of returning its
    /// space to the disk. True if there is more to do.
    async fn purge(&self, deleted_by: Timestamp) -> Result<bool, StoreError>;
}

/// An entry that was deleted at this time cannot be brought back, and goes at the next purge.
pub const ERASED: Timestamp = Timestamp::MIN;

/// What became of an entry that was to be deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    /// It is deleted now.
    Done,
    /// There is none.
    Unknown,
    /// It stays, as a part of a file that is not deleted.
    InUse,
}

/// A random number that a store gives an entry. It tells nothing of its subject or its time.
pub type Handle = i64;

/// What became of an entry that was offered.
#[derive(Debug)]
pub enum Put {
    /// It is stored now.
    New(Artifact),
    /// The same entry was stored before.
    Again(Artifact),
    /// Another entry has its artifact id, or the one that it was to replace has not.
    Conflict,
    /// It is a head, and the subject does not have just its parts.
    PartsMissing,
    /// It does not fit beside what the subject holds, which is this.
    OverQuota(Holdings),
}

/// A stored entry, as a list describes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    /// Its artifact id.
    #[serde(rename = "artifact/id")]
    pub id: ArtifactId,
    /// Its kind.
    #[serde(rename = "artifact/kind")]
    pub kind: String,
    /// The entry's own id.
    #[serde(rename = "vault-entry/id")]
    pub entry_id: String,
    /// When it was stored.
    #[serde(rename = "stored/at")]
    pub stored_at: Timestamp,
    /// The digest of its ciphertext.
    #[serde(rename = "ciphertext/sha256")]
    pub ciphertext_digest: Digest,
    /// The length of its canonical form, which is what counts against the quota.
    pub bytes: u64,
    /// When it was deleted, if it is.
    #[serde(rename = "deleted/at", default, skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
    /// What a reader needs to open its label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<Outline>,
}

/// Entries that share an artifact id.
#[derive(Debug, Default)]
pub struct Namesakes {
    /// Their canonical forms.
    pub entries: Vec<Vec<u8>>,
    /// The handle of the last one, if more follow.
    pub more_after: Option<Handle>,
}
