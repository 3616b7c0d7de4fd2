//! Moving a file's bytes into and out of a vault, a part at a time.

use std::vec;

use agora_core::ports::Artifact;
use agora_core::vault::{
    Entry, FileContents, FileSealer, MAX_PLAINTEXT_BYTES, OpenFile, PART_BYTES, Part, Plaintext,
};
use agora_core::{Digest, SecretKey};
use agora_http::client::{Client, ClientError, VaultClient};
use anyhow::{Context, bail, ensure};
use indicatif::{HumanBytes, ProgressBar};

use crate::commands::display;

/// So that a relay cannot keep a look-up reading for ever.
pub(super) const MAX_LOOK_UP_PAGES: usize = 100;

/// A bar for a file of `size`, unless that fits one request.
pub(super) fn progress(size: Option<u64>) -> anyhow::Result<ProgressBar> {
    if size.is_some_and(|size| size <= MAX_PLAINTEXT_BYTES as u64) {
        return Ok(ProgressBar::hidden());
    }
    display::progress(size, "{wide_bar} {bytes} of {total_bytes}, {eta} left")
}

/// One version of a file, on its way in.
pub(super) struct Upload<'a> {
    pub(super) vault: &'a VaultClient,
    pub(super) writer: &'a SecretKey,
    pub(super) sealer: FileSealer,
    /// The digest of the ciphertext of the version before.
    pub(super) replaces: Option<Digest>,
    pub(super) size: Option<u64>,
}

impl Upload<'_> {
    /// Stores all that `next` gives. The vault shows none of it before the end.
    pub(super) async fn run(
        self,
        mut next: impl AsyncFnMut() -> anyhow::Result<Option<Plaintext>>,
    ) -> anyhow::Result<Artifact> {
        // Never outgrown, so that no unwiped copy is left behind.
        let mut pending = Plaintext::new(Vec::with_capacity(MAX_PLAINTEXT_BYTES + PART_BYTES));
        while pending.len() <= MAX_PLAINTEXT_BYTES {
            let Some(bytes) = next().await? else {
                let entry = self.sealer.whole(self.writer, &pending)?;
                return Ok(store(self.vault, &entry, self.replaces).await?);
            };
            pending.extend_from_slice(&bytes);
        }
        self.check_room().await?;
        let (vault, first_part) = (self.vault, self.sealer.bundle().part_id(0));
        let stored = self.in_parts(pending, next).await;
        if stored.is_err() {
            // This frees the quota now, where the relay would wait. It refuses if the head did arrive.
            let _ = vault.delete(&first_part).await;
        }
        stored
    }

    /// Spares the sending of an upload that cannot end.
    async fn check_room(&self) -> anyhow::Result<()> {
        let Some(size) = self.size else { return Ok(()) };
        // A passport may allow no list.
        let Ok(page) = self.vault.list(None).await else { return Ok(()) };
        let (needed, free) = (size / 3 * 4, page.quota.bytes.saturating_sub(page.used.bytes));
        ensure!(
            needed <= free,
            "encrypted, the file takes {}, and {} of this subject's quota of {} are free \
             (vault.max_subject_bytes). A version that it replaces counts until the end, and an \
             upload that was cut short for 15 minutes",
            HumanBytes(needed),
            HumanBytes(free),
            HumanBytes(page.quota.bytes),
        );
        Ok(())
    }

    async fn in_parts(
        mut self,
        mut pending: Plaintext,
        mut next: impl AsyncFnMut() -> anyhow::Result<Option<Plaintext>>,
    ) -> anyhow::Result<Artifact> {
        let (progress, mut has_more) = (progress(self.size)?, true);
        while has_more || !pending.is_empty() {
            if has_more && pending.len() < PART_BYTES {
                match next().await? {
                    Some(bytes) => pending.extend_from_slice(&bytes),
                    None => has_more = false,
                }
                continue;
            }
            let length = pending.len().min(PART_BYTES);
            self.vault.put(&self.sealer.part(&pending[..length])?).await?;
            pending.drain(..length);
            progress.inc(length as u64);
            progress.set_message(HumanBytes(progress.position()).to_string());
        }
        Ok(store(self.vault, &self.sealer.finish(self.writer)?, self.replaces).await?)
    }
}

async fn store(
    vault: &VaultClient,
    entry: &Entry,
    replaces: Option<Digest>,
) -> Result<Artifact, ClientError> {
    match replaces {
        Some(version) => vault.replace(entry, version).await,
        None => vault.put(entry).await,
    }
}

/// Where a file's parts come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Subject(&'a VaultClient),
    LookUp(&'a Client),
}

/// A file on its way out. Each piece has proved to be the next one before it is given.
pub(super) struct Download<'a> {
    source: Source<'a>,
    whole: Option<Plaintext>,
    parts: vec::IntoIter<Part>,
}

impl<'a> Download<'a> {
    pub(super) fn new(source: Source<'a>, file: OpenFile) -> Self {
        let (whole, parts) = match file.contents {
            FileContents::Whole(bytes) => (Some(bytes), Vec::new()),
            FileContents::InParts(parts) => (None, parts),
        };
        Self { source, whole, parts: parts.into_iter() }
    }

    pub(super) async fn next(&mut self) -> anyhow::Result<Option<Plaintext>> {
        let Some(part) = self.parts.next() else { return Ok(self.whole.take()) };
        let fetched = self.fetch(&part).await;
        fetched.map(Some).with_context(|| format!("cannot read the file's {}", part.id))
    }

    async fn fetch(&self, part: &Part) -> anyhow::Result<Plaintext> {
        let client = match self.source {
            Source::Subject(vault) => return Ok(part.open(&vault.get(&part.id).await?)?),
            Source::LookUp(client) => client,
        };
        let mut since = None;
        for _ in 0..MAX_LOOK_UP_PAGES {
            let entries;
            (entries, since) = client.look_up(&part.id, since.as_deref()).await?;
            if let Some(bytes) = entries.iter().find_map(|entry| part.open(entry).ok()) {
                return Ok(bytes);
            }
            if since.is_none() {
                break;
            }
        }
        bail!("no entry with that id is the one that the file's writer made")
    }
}
