//! Changing who can read a file, which takes encrypting it anew.

use agora_core::vault::{Entry, FileSealer, OpenFile};
use agora_core::{Author, PublicKey, SecretKey};
use anyhow::{Context, ensure};

use super::place::{Opened, Target};
use super::transfer::{Download, Source, Upload};
use crate::commands::names::public_key;
use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct Readers {
    /// A participant. Repeat it, or use commas, for more
    #[arg(long, value_name = "ID", required = true, value_parser = public_key, value_delimiter = ',')]
    with: Vec<PublicKey>,
    #[command(flatten)]
    target: Target,
}

impl Readers {
    pub(super) async fn add(self) -> anyhow::Result<()> {
        let (opened, entry, file, before) = self.fetch().await?;
        let (key, id) = (opened.key()?, entry.artifact());
        let readers = with_readers(key, before.iter().chain(&self.with));
        let mut writer = file.writer.unwrap_or(key.public());
        if readers.len() > before.len() {
            rewrite(&opened, &entry, file, readers).await?;
            writer = key.public();
        }
        let writer = Author::participant(writer);
        output::notice(format_args!("they can run: agora vault look-up {id} --from {writer}"));
        Ok(output::line(id)?)
    }

    pub(super) async fn remove(self) -> anyhow::Result<()> {
        let (opened, entry, file, before) = self.fetch().await?;
        let key = opened.key()?;
        for reader in &self.with {
            ensure!(
                *reader != key.public(),
                "whoever writes a file can read it; delete it instead"
            );
            ensure!(
                before.contains(reader),
                "it is not shared with {}",
                Author::participant(*reader)
            );
        }
        let readers = with_readers(key, before.iter().filter(|one| !self.with.contains(one)));
        rewrite(&opened, &entry, file, readers).await?;
        output::notice(format_args!(
            "{} can read neither this version nor later ones. This cannot take back what they have \
             already fetched. Earlier versions stay encrypted for them, in backups and for as long \
             as they can be undeleted, and any token or passport of theirs still counts.",
            listed(&self.with, key)
        ));
        Ok(output::line(entry.artifact())?)
    }

    /// The file, and its readers.
    async fn fetch(&self) -> anyhow::Result<(Opened, Entry, OpenFile, Vec<PublicKey>)> {
        let ((opened, word), writers) = (self.target.open()?, &self.target.writers);
        let key = opened.key()?;
        let entry = opened.fetch(&word, writers).await?;
        let file = writers.open(&entry, key).map_err(|cause| writers.explain(&cause))?;
        let label = file.label.as_ref().context(
            "this entry does not list its readers; get it, and store it again with \
             `agora vault put --replace --id ID --to …`",
        )?;
        let readers = with_readers(key, &label.readers);
        Ok((opened, entry, file, readers))
    }
}

async fn rewrite(
    opened: &Opened,
    old: &Entry,
    file: OpenFile,
    readers: Vec<PublicKey>,
) -> anyhow::Result<()> {
    let name = file.label.as_ref().and_then(|label| label.name.as_deref());
    let upload = Upload {
        vault: &opened.vault,
        writer: opened.key()?,
        sealer: FileSealer::new(old.artifact(), old.kind(), name, readers)?,
        replaces: Some(old.ciphertext_digest()),
        size: Some(file.size()),
    };
    let mut download = Download::new(Source::Subject(&opened.vault), file);
    upload.run(async || download.next().await).await.map(drop)
}

/// The holder of `key` and then `others`, each once.
pub(super) fn with_readers<'a>(
    key: &SecretKey,
    others: impl IntoIterator<Item = &'a PublicKey>,
) -> Vec<PublicKey> {
    let mut readers = vec![key.public()];
    for reader in others {
        if !readers.contains(reader) {
            readers.push(*reader);
        }
    }
    readers
}

/// All of `readers` but the holder of `key`, for people.
pub(super) fn listed(readers: &[PublicKey], key: &SecretKey) -> String {
    let others = readers.iter().filter(|reader| **reader != key.public());
    others.map(|reader| Author::participant(*reader).to_string()).collect::<Vec<_>>().join(", ")
}
