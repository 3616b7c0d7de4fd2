//! The vault's operations: a relay's policy and clock, joined to a store of entries.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Access, ArtifactId, Entry, Holdings, MAX_ENTRY_BYTES, Passport, VaultSubject};
use crate::ports::{Artifact, Handle, Put, StoreError, VaultStore};
use crate::{Cause, Claimant, Code, KeyProof, Query, Refusal, Relay, Trouble, b64, time};

const PURGE_INTERVAL: Duration = Duration::from_mins(1);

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

/// One page of a subject's entries, in the order of their artifact ids.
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
        let (artifact, size) = (entry.artifact().clone(), entry.canonical().len());
        let quota = self.relay.policy().vault.quota();
        match self.store.put(subject, entry, quota, self.relay.now()).await? {
            Put::New(artifact) => Ok(Deposit { artifact, is_new: true }),
            Put::Again(artifact) => Ok(Deposit { artifact, is_new: false }),
            Put::Conflict => Err(Code::VaultConflict.because(format!(
                "this subject has another entry with the artifact/id {artifact}; \
                 delete that one, or choose another id"
            ))),
            Put::OverQuota(used) => Err(Code::StorageFull.because(format!(
                "an entry of {size} bytes does not fit this subject's quota: \
                 it has {} of {} entries and {} of {} bytes",
                used.entries, quota.entries, used.bytes, quota.bytes
            ))),
        }
    }

    /// The canonical form of an entry.
    pub async fn get(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
    ) -> Result<Vec<u8>, Refusal> {
        self.store.get(subject, artifact).await?.ok_or_else(|| unknown(artifact))
    }

    /// One page of a subject's entries.
    pub async fn list(
        &self,
        subject: &VaultSubject,
        since: Option<&str>,
        limit: usize,
    ) -> Result<ArtifactList, Refusal> {
        Query::check_limit(limit)?;
        let after = read_cursor(since, |bytes| str::from_utf8(bytes).ok()?.parse().ok())?;
        let mut artifacts = self.store.list(subject, after.as_ref(), limit + 1).await?;
        let more = artifacts.len() > limit;
        artifacts.truncate(limit);
        Ok(ArtifactList {
            next_cursor: artifacts
                .last()
                .filter(|_| more)
                .map(|last| b64::encode(last.id.as_str())),
            artifacts,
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
        let found = self.store.delete(subject, artifact, self.relay.now()).await?;
        if found { Ok(()) } else { Err(unknown(artifact)) }
    }

    /// What anyone may know: `{"entries":[…],"next_cursor":…}` as JSON, with no subject in it.
    pub async fn look_up(
        &self,
        artifact: &ArtifactId,
        since: Option<&str>,
        limit: usize,
    ) -> Result<Vec<u8>, Refusal> {
        Query::check_limit(limit)?;
        let after = read_cursor(since, |bytes| bytes.try_into().ok().map(Handle::from_be_bytes))?;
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

    /// Removes for good the entries that were deleted long enough ago.
    pub async fn purge(&self) -> Result<(), StoreError> {
        let deleted_by = time::before(self.relay.now(), self.relay.policy().vault.keep_deleted);
        while self.store.purge(deleted_by).await? {}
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
