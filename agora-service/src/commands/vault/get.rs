//! Fetching and decrypting. No byte is written before it has proved intact.

use agora_core::vault::{ArtifactId, OpenFile, Undecryptable};
use anyhow::ensure;

use super::destination::Destination;
use super::place::Target;
use super::sealed;
use super::transfer::{MAX_LOOK_UP_PAGES, Source};
use super::writers::Writers;
use crate::commands::connection::Connection;
use crate::commands::key_file::KeyFile;

/// Fetch a file and decrypt it
#[derive(Debug, clap::Args)]
pub(crate) struct Get {
    /// Write its entries as they are stored, without decrypting them
    #[arg(long)]
    sealed: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    target: Target,
}

impl Get {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let ((opened, word), writers) = (self.target.open()?, &self.target.writers);
        let key = (!self.sealed).then(|| opened.key()).transpose()?;
        let entry = opened.fetch(&word, writers).await?;
        let Some(key) = key else {
            return sealed::get(&opened.vault, entry, &self.destination).await;
        };
        let file = writers.open(&entry, key).map_err(|cause| writers.explain(&cause))?;
        self.destination.receive(Source::Subject(&opened.vault), file).await
    }
}

/// Find a file by its artifact id alone, with no token, and decrypt it
#[derive(Debug, clap::Args)]
pub(crate) struct LookUp {
    /// The file's artifact id
    id: ArtifactId,
    #[command(flatten)]
    key: KeyFile,
    #[command(flatten)]
    writers: Writers,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    connection: Connection,
}

impl LookUp {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (key, client) = (self.key.read()?, self.connection.client()?);
        let stranger = Undecryptable::NotARecipient(key.public());
        let (mut found, mut since) = (Err::<OpenFile, _>(stranger.clone()), None);
        for _ in 0..MAX_LOOK_UP_PAGES {
            let entries;
            (entries, since) = client.look_up(&self.id, since.as_deref()).await?;
            for opened in entries.iter().map(|entry| self.writers.open(entry, &key)) {
                match (&found, &opened) {
                    (Ok(first), Ok(second)) => ensure!(
                        first.contents == second.contents,
                        "different entries with this id open with your key; \
                         fetch the right one from its subject with `agora vault get`"
                    ),
                    (Err(_), _) if opened.as_ref().err() != Some(&stranger) => found = opened,
                    _ => {}
                }
            }
            if since.is_none() {
                let file = found.map_err(|cause| self.writers.explain(&cause))?;
                return self.destination.receive(Source::LookUp(&client), file).await;
            }
        }
        anyhow::bail!(
            "this id has more than {MAX_LOOK_UP_PAGES} pages of entries; use `agora vault get`"
        )
    }
}
