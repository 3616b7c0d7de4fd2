//! The vault. Entries come back checked for their shape, digest and artifact id.

use agora_core::ports::Artifact;
use agora_core::vault::{Access, ArtifactId, ArtifactList, Entry, Passport, VaultSubject};
use agora_core::{Clock, Code, Digest, SecretKey, SystemClock, b64};
use bytes::Bytes;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Client, ClientError, answer};
use crate::{KEY_PROOF_HEADER, PASSPORT_HEADER};

/// One subject's vault on a relay.
#[derive(Debug, Clone)]
pub struct VaultClient {
    client: Client,
    subject: VaultSubject,
    passport: Option<(Passport, SecretKey)>,
}

impl Client {
    /// The vault of `subject`, opened by this client's token.
    pub fn vault(&self, subject: VaultSubject) -> VaultClient {
        VaultClient { client: self.clone(), subject, passport: None }
    }

    /// One page of the entries that any subject has under `artifact`, and the next one's `since`.
    /// This needs no token.
    pub async fn look_up(
        &self,
        artifact: &ArtifactId,
        since: Option<&str>,
    ) -> Result<(Vec<Entry>, Option<String>), ClientError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            #[serde(borrow)]
            entries: Vec<&'a RawValue>,
            next_cursor: Option<String>,
        }
        let path = ["vault-artifacts", artifact.as_str()];
        let request = || self.request(reqwest::Method::GET, &path).query(&[("since", since)]);
        let text = self.call(request).await?;
        let Page { entries, next_cursor } = answer::read_outline(&text)?;
        let entries = entries.iter().map(|text| read_entry(text.get().as_bytes(), artifact));
        Ok((entries.collect::<Result<_, _>>()?, next_cursor))
    }
}

impl VaultClient {
    /// Shows `passport` with each request, and proves that `key` is the one that it names.
    #[must_use]
    pub fn with_passport(self, passport: Passport, key: SecretKey) -> Self {
        Self { passport: Some((passport, key)), ..self }
    }

    /// Stores an entry. `Ok` means that the relay has it on disk.
    pub async fn put(&self, entry: &Entry) -> Result<Artifact, ClientError> {
        let body = Bytes::copy_from_slice(entry.canonical().as_bytes());
        let request = || self.request(Access::Put(&self.subject), &body).body(body.clone());
        self.client.call_json(request).await
    }

    /// Stores an entry in place of the one with its artifact id, whose ciphertext must still have
    /// the digest `version`. That one is kept as deleted.
    pub async fn replace(&self, entry: &Entry, version: Digest) -> Result<Artifact, ClientError> {
        let body = Bytes::copy_from_slice(entry.canonical().as_bytes());
        let access = Access::Replace(&self.subject, entry.artifact(), version);
        self.client.call_json(|| self.request(access, &body).body(body.clone())).await
    }

    /// One page of the subject's entries.
    pub async fn list(&self, since: Option<&str>) -> Result<ArtifactList, ClientError> {
        self.page(Access::List(&self.subject), since).await
    }

    /// One page of the deleted and replaced entries that can be brought back.
    pub async fn list_deleted(&self, since: Option<&str>) -> Result<ArtifactList, ClientError> {
        self.page(Access::ListDeleted(&self.subject), since).await
    }

    async fn page(
        &self,
        access: Access<'_>,
        since: Option<&str>,
    ) -> Result<ArtifactList, ClientError> {
        let query = [("limit", Some("500")), ("since", since)];
        self.client.call_json(|| self.request(access, b"").query(&query)).await
    }

    /// The entry with this artifact id.
    pub async fn get(&self, artifact: &ArtifactId) -> Result<Entry, ClientError> {
        let request = || self.request(Access::Get(&self.subject, artifact), b"");
        read_entry(&self.client.call(request).await?, artifact)
    }

    /// Deletes the entry with this artifact id.
    pub async fn delete(&self, artifact: &ArtifactId) -> Result<(), ClientError> {
        let request = || self.request(Access::Delete(&self.subject, artifact), b"");
        self.client.call(request).await.map(drop)
    }

    /// Brings back the deleted entry whose ciphertext has the digest `version`, or else the last
    /// one with this artifact id to be deleted.
    pub async fn undelete(
        &self,
        artifact: &ArtifactId,
        version: Option<Digest>,
    ) -> Result<Artifact, ClientError> {
        let access = Access::Undelete(&self.subject, artifact, version);
        self.client.call_json(|| self.request(access, b"")).await
    }

    /// Removes for good all deleted entries with this artifact id.
    pub async fn erase(&self, artifact: &ArtifactId) -> Result<(), ClientError> {
        let request = || self.request(Access::Erase(&self.subject, artifact), b"");
        self.client.call(request).await.map(drop)
    }

    /// Each attempt gets a new proof, since the relay may have spent the last.
    fn request(&self, access: Access<'_>, body: &[u8]) -> RequestBuilder {
        let method = access.method().parse().expect("an access names an HTTP method");
        let resource = access.resource();
        let (path, query) = resource.split_once('?').unwrap_or((&resource, ""));
        let request = (self.client.request(method, &path.split('/').collect::<Vec<_>>()))
            .query(query.split_once('=').as_slice());
        let Some((passport, key)) = &self.passport else { return request };
        let proof = passport.prove(key, access, body, SystemClock.now());
        request
            .header(PASSPORT_HEADER, b64::encode(passport.to_string()))
            .header(KEY_PROOF_HEADER, proof.to_string())
    }
}

fn read_entry(text: &[u8], wanted: &ArtifactId) -> Result<Entry, ClientError> {
    let entry = Entry::parse(text)?;
    if entry.artifact() != wanted {
        let message = format!("it is the entry of {}, and not of {wanted}", entry.artifact());
        return Err(Code::VaultEntryInvalid.because(message).into());
    }
    Ok(entry)
}
