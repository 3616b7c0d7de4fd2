//! The vault's operations: a relay's policy and clock, joined to a store of entries.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Access, ArtifactId, Entry, Holdings, MAX_ENTRY_BYTES, Passport, Role, VaultSubject};
use crate::ports::{Artifact, Deletion, ERASED, Handle, Put, StoreError, VaultStore};
use crate::{Cause, Claimant, Code, Digest, KeyProof, Query, Refusal, Relay, Trouble, b64, time};

const PURGE_INTERVAL: Duration = Duration::from_mins(1);
/// How long parts wait for another part, or for their head.
const UPLOAD_PATIENCE: Duration = Duration::from_mins(15);
/// A second apart, so that they outlast the pause that a store makes after a reader was in its way.
const SCRUB_ATTEMPTS: u32 = 7;

/// Keeps entries for subjects. Run [`Vault::keep_up`] beside it.
///
/// Its operations ask for no credentials: check a token, or call [`Vault::authorize`], first.
pub struct Vault {
    relay: Arc<Relay>,
    store: Arc<dyn VaultStore>,
}

/// The entry is on disk.
#[derive(Debug, Clone)]
pub struct Deposit {
    /// The stored entry.
    pub artifact: Artifact,
    /// False if the same entry was there already.
    pub is_new: bool,
}

/// One page of a subject's entries.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ArtifactList {
    /// The entries.
    pub artifacts: Vec<Artifact>,
    /// The `since` of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// What the subject holds in all.
    pub used: Holdings,
    /// What it may hold.
    pub quota: Holdings,
}

impl Vault {
    /// A vault under the policy of `relay`.
    pub fn new(relay: Arc<Relay>, store: Arc<dyn VaultStore>) -> Self {
        Self { relay, store }
    }

    /// The part of [`Vault::authorize`] that needs no body, so that a refusal can come before the
    /// upload. It proves nothing about the caller.
    pub fn screen(
        &self,
        passport: &Passport,
        proof: &KeyProof,
        access: Access<'_>,
    ) -> Result<(), Refusal> {
        let relay = &self.relay;
        passport.check(proof.key(), access, relay.public_key(), &relay.policy(), relay.now())
    }

    /// Checks that `passport` allows `access` to the key that made `proof`, and uses the proof up.
    pub fn authorize(
        &self,
        passport: &Passport,
        proof: &KeyProof,
        access: Access<'_>,
        body: &[u8],
        claimant: Claimant,
    ) -> Result<(), Refusal> {
        // The passport first, so that strangers cannot fill the table of spent proofs.
        self.screen(passport, proof, access)?;
        self.relay.spend_proof(
            proof,
            proof.key(),
            access.method(),
            &access.resource(),
            body,
            claimant,
        )
    }

    /// Stores an entry. `Ok` means that it is on disk.
    pub async fn put(&self, subject: &VaultSubject, entry: Entry) -> Result<Deposit, Refusal> {
        self.store_entry(subject, entry, None).await
    }

    /// Stores an entry and deletes the one with its artifact id, both or neither. The ciphertext of
    /// that one must have the digest `version`.
    pub async fn replace(
        &self,
        subject: &VaultSubject,
        entry: Entry,
        version: Digest,
    ) -> Result<Deposit, Refusal> {
        self.store_entry(subject, entry, Some(version)).await
    }

    async fn store_entry(
        &self,
        subject: &VaultSubject,
        entry: Entry,
        replaces: Option<Digest>,
    ) -> Result<Deposit, Refusal> {
        let artifact = entry.artifact().clone();
        if replaces.is_some() && matches!(entry.role(), Role::Part(..)) {
            return Err(Code::VaultConflict.because("a part is replaced only with its whole file"));
        }
        let conflict = match replaces {
            Some(version) => format!(
                "{artifact} is no longer the version {version}: another writer has replaced or deleted it"
            ),
            None => format!(
                "this subject has another entry with the artifact/id {artifact}; \
                 replace or delete that one, or choose another id"
            ),
        };
        let what = format!("an entry of {} bytes", entry.canonical().len());
        let quota = self.relay.policy().vault.quota();
        let put = self.store.put(subject, entry, replaces, quota, self.relay.now()).await?;
        deposit(put, &what, conflict, quota)
    }

    /// Brings back the deleted entry whose ciphertext has the digest `version`, or else the last
    /// one with this artifact id to be deleted or replaced.
    pub async fn undelete(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
        version: Option<Digest>,
    ) -> Result<Deposit, Refusal> {
        let quota = self.relay.policy().vault.quota();
        let Some(put) = self.store.undelete(subject, artifact, version, quota).await? else {
            let message = format!("this subject keeps no such deleted entry of {artifact}");
            return Err(Code::NotFound.because(message));
        };
        let conflict = format!("another entry has the artifact/id {artifact} now; delete it first");
        deposit(put, "the deleted entry", conflict, quota)
    }

    /// The canonical form of an entry.
    pub async fn get(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
    ) -> Result<Vec<u8>, Refusal> {
        self.store.get(subject, artifact).await?.ok_or_else(|| unknown(artifact))
    }

    /// One page of a subject's entries, in the order of their artifact ids.
    pub async fn list(
        &self,
        subject: &VaultSubject,
        since: Option<&str>,
        limit: usize,
    ) -> Result<ArtifactList, Refusal> {
        Query::check_limit(limit)?;
        let after = read_cursor(since, |bytes| str::from_utf8(bytes).ok()?.parse().ok())?;
        let found = self.store.list(subject, after.as_ref(), limit + 1).await?;
        let cursors =
            found.into_iter().map(|artifact| (b64::encode(artifact.id.as_str()), artifact));
        self.page(subject, cursors.collect(), limit).await
    }

    /// One page of the deleted and replaced entries that can be brought back, in no useful order.
    pub async fn list_deleted(
        &self,
        subject: &VaultSubject,
        since: Option<&str>,
        limit: usize,
    ) -> Result<ArtifactList, Refusal> {
        Query::check_limit(limit)?;
        let found = self.store.list_deleted(subject, read_handle(since)?, limit + 1).await?;
        let cursors =
            found.into_iter().map(|(handle, one)| (b64::encode(handle.to_be_bytes()), one));
        self.page(subject, cursors.collect(), limit).await
    }

    /// `found` has the cursor after each entry, and one entry too many if more follow.
    async fn page(
        &self,
        subject: &VaultSubject,
        found: Vec<(String, Artifact)>,
        limit: usize,
    ) -> Result<ArtifactList, Refusal> {
        Ok(ArtifactList {
            next_cursor: (found.len() > limit).then(|| found[limit - 1].0.clone()),
            artifacts: found.into_iter().take(limit).map(|(_, artifact)| artifact).collect(),
            used: self.store.holdings(Some(subject)).await?,
            quota: self.relay.policy().vault.quota(),
        })
    }

    /// Takes an entry out of every read. Its bytes stay for the policy's `keep_deleted`.
    pub async fn delete(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
    ) -> Result<(), Refusal> {
        match self.store.delete(subject, artifact, self.relay.now()).await? {
            Deletion::Done => Ok(()),
            Deletion::Unknown => Err(unknown(artifact)),
            Deletion::InUse => {
                Err(Code::VaultConflict.because("a part is deleted only with its whole file"))
            }
        }
    }

    /// Removes all deleted entries with this artifact id, if there are any. `Ok` means that their
    /// bytes are in none of the store's files.
    pub async fn erase(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
    ) -> Result<(), Refusal> {
        self.store.erase(subject, artifact).await?;
        while self.store.purge(ERASED).await? {}
        for _ in 0..SCRUB_ATTEMPTS {
            if self.store.scrub().await? {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Err(Code::ErasurePending.because(
            "it cannot be brought back, but a backup or another reader still holds its bytes in \
             the vault's files; they go within a minute of when that ends",
        ))
    }

    /// What anyone may know: `{"entries":[…],"next_cursor":…}` as JSON, with no subject in it.
    pub async fn look_up(
        &self,
        artifact: &ArtifactId,
        since: Option<&str>,
        limit: usize,
    ) -> Result<Vec<u8>, Refusal> {
        Query::check_limit(limit)?;
        let after = read_handle(since)?;
        let found = self.store.look_up(artifact, after, limit, MAX_ENTRY_BYTES).await?;
        if found.entries.is_empty() && after.is_none() {
            return Err(unknown(artifact));
        }
        let end = found.more_after.map_or("]}".to_owned(), |handle| {
            format!(r#"],"next_cursor":"{}"}}"#, b64::encode(handle.to_be_bytes()))
        });
        let mut parts = vec![&br#"{"entries":["#[..]];
        parts.extend(found.entries.iter().flat_map(|entry| [b",", &entry[..]]).skip(1));
        parts.push(end.as_bytes());
        Ok(parts.concat())
    }

    /// What is wrong with its store.
    pub fn troubles(&self) -> Vec<Trouble> {
        self.store.troubles()
    }

    /// What the whole vault holds.
    pub async fn holdings(&self) -> Result<Holdings, StoreError> {
        self.store.holdings(None).await
    }

    /// Removes for good the entries that were deleted long enough ago, and the parts of uploads
    /// that were cut short.
    pub async fn purge(&self) -> Result<(), StoreError> {
        let idle_since = time::before(self.relay.now(), UPLOAD_PATIENCE);
        while self.store.abandon_upload(idle_since).await? {}
        let deleted_by = time::before(self.relay.now(), self.relay.policy().vault.keep_deleted);
        while self.store.purge(deleted_by).await? {}
        // An erasure may have been cut short, or have met a reader.
        let _ = self.store.scrub().await;
        Ok(())
    }

    /// Purges until the future is dropped.
    pub async fn keep_up(&self) {
        loop {
            let work = "Purging deleted vault entries";
            self.relay.health().report(Cause::SweepFailed, work, &self.purge().await);
            tokio::time::sleep(PURGE_INTERVAL).await;
        }
    }
}

fn deposit(put: Put, what: &str, conflict: String, quota: Holdings) -> Result<Deposit, Refusal> {
    match put {
        Put::New(artifact) => Ok(Deposit { artifact, is_new: true }),
        Put::Again(artifact) => Ok(Deposit { artifact, is_new: false }),
        Put::Conflict => Err(Code::VaultConflict.because(conflict)),
        Put::PartsMissing => Err(Code::VaultConflict.because(format!(
            "this file's parts are not all here; they wait {} minutes for the next one",
            UPLOAD_PATIENCE.as_secs() / 60
        ))),
        Put::OverQuota(used) => Err(Code::StorageFull.because(format!(
            "{what} does not fit this subject's quota: it has {} of {} entries and {} of {} bytes",
            used.entries, quota.entries, used.bytes, quota.bytes
        ))),
    }
}

fn read_handle(since: Option<&str>) -> Result<Option<Handle>, Refusal> {
    read_cursor(since, |bytes| bytes.try_into().ok().map(Handle::from_be_bytes))
}

fn read_cursor<T>(
    since: Option<&str>,
    read: impl FnOnce(&[u8]) -> Option<T>,
) -> Result<Option<T>, Refusal> {
    let invalid = || Code::InvalidCursor.because("since is not a next_cursor of this route");
    since.map(|text| b64::decode(text).as_deref().and_then(read).ok_or_else(invalid)).transpose()
}

fn unknown(artifact: &ArtifactId) -> Refusal {
    Code::NotFound.because(format!("there is no vault entry with the artifact/id {artifact}"))
}
