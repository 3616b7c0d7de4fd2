//! The vault's port, on a database of its own, so that large entries never delay a record.

pub(crate) mod audit;
mod deleted;
mod read;
pub(crate) mod restore;
mod room;
mod write;

use agora_core::ports::{Artifact, Deletion, Handle, Namesakes, Put, StoreError, VaultStore};
use agora_core::vault::{ArtifactId, Entry, Holdings, VaultSubject};
use agora_core::{Cause, Digest, Trouble};
use async_trait::async_trait;
use jiff::Timestamp;

use crate::data_dir::DataDir;
use crate::database::{Database, VAULT};
use crate::error::OpenError;
use crate::readers::Readers;
use crate::writer::Writer;

/// A relay's vault, in `agora-vault.v1.sqlite`.
pub struct SqliteVault {
    readers: Readers,
    writer: Writer<()>,
}

impl SqliteVault {
    /// Opens or creates the database. Keep `directory` locked until after [`SqliteVault::close`].
    pub async fn open(directory: &DataDir) -> Result<Self, OpenError> {
        let Database { path, writer, reading, .. } = VAULT.open(directory).await?;
        let writer = Writer::start(writer, &path, directory.reserve.clone(), ());
        Ok(Self { readers: Readers::new(writer.condition.clone(), reading), writer })
    }

    /// Finishes the writes that are waiting, and closes the files.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

#[async_trait]
impl VaultStore for SqliteVault {
    fn troubles(&self) -> Vec<Trouble> {
        self.writer.trouble(Cause::VaultFailing).into_iter().collect()
    }

    async fn put(
        &self,
        subject: &VaultSubject,
        entry: Entry,
        replaces: Option<Digest>,
        quota: Holdings,
        now: Timestamp,
    ) -> Result<Put, StoreError> {
        let subject = subject.clone();
        self.writer
            .run(async move |session| {
                session.check_room()?;
                session
                    .transact(async |db| {
                        write::put(db, &subject, &entry, replaces, quota, now).await
                    })
                    .await
            })
            .await
    }

    async fn get(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        self.readers.run(|reader| read::get(reader, subject, artifact)).await
    }

    async fn list(
        &self,
        subject: &VaultSubject,
        after: Option<&ArtifactId>,
        limit: usize,
    ) -> Result<Vec<Artifact>, StoreError> {
        self.readers.run(|reader| read::list(reader, subject, after, limit)).await
    }

    async fn list_deleted(
        &self,
        subject: &VaultSubject,
        after: Option<Handle>,
        limit: usize,
    ) -> Result<Vec<(Handle, Artifact)>, StoreError> {
        self.readers.run(|reader| read::list_deleted(reader, subject, after, limit)).await
    }

    async fn delete(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
        now: Timestamp,
    ) -> Result<Deletion, StoreError> {
        let (subject, artifact) = (subject.clone(), artifact.clone());
        self.writer
            .run(async move |session| {
                session.insist(async |db| deleted::delete(db, &subject, &artifact, now).await).await
            })
            .await
    }

    async fn undelete(
        &self,
        subject: &VaultSubject,
        artifact: &ArtifactId,
        version: Option<Digest>,
        quota: Holdings,
    ) -> Result<Option<Put>, StoreError> {
        let (subject, artifact) = (subject.clone(), artifact.clone());
        self.writer
            .run(async move |session| {
                session
                    .insist(async |db| {
                        deleted::undelete(db, &subject, &artifact, version, quota).await
                    })
                    .await
            })
            .await
    }

    async fn erase(&self, subject: &VaultSubject, artifact: &ArtifactId) -> Result<(), StoreError> {
        let (subject, artifact) = (subject.clone(), artifact.clone());
        self.writer
            .run(async move |session| {
                session.insist(async |db| deleted::erase(db, &subject, &artifact).await).await
            })
            .await
    }

    async fn abandon_upload(&self, idle_since: Timestamp) -> Result<bool, StoreError> {
        self.writer
            .run(async move |session| {
                session.insist(async |db| deleted::abandon_idle(db, idle_since).await).await
            })
            .await
    }

    async fn scrub(&self) -> Result<bool, StoreError> {
        self.writer.run(async move |session| session.truncate_log().await).await
    }

    async fn look_up(
        &self,
        artifact: &ArtifactId,
        after: Option<Handle>,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Namesakes, StoreError> {
        self.readers.run(|reader| read::look_up(reader, artifact, after, limit, max_bytes)).await
    }

    async fn holdings(&self, subject: Option<&VaultSubject>) -> Result<Holdings, StoreError> {
        self.readers.run(|reader| read::holdings(reader, subject)).await
    }

    async fn purge(&self, deleted_by: Timestamp) -> Result<bool, StoreError> {
        self.writer
            .run(async move |session| {
                let purged =
                    session.insist(async |db| deleted::purge(db, deleted_by).await).await?;
                Ok(purged || session.shrink().await?)
            })
            .await
    }
}
