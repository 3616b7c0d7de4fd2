//! Fetching and decrypting. Nothing is written before the whole entry has proved intact.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use agora_core::vault::{ArtifactId, Entry, Plaintext, Undecryptable};
use agora_core::{PublicKey, SecretKey};
use anyhow::{Context, anyhow, ensure};

use super::Place;
use crate::commands::connection::Connection;
use crate::commands::names::public_key;
use crate::{files, output};

/// So that a relay cannot keep `look-up` reading for ever.
const MAX_PAGES: usize = 100;

/// Fetch an entry and decrypt it
#[derive(Debug, clap::Args)]
pub(crate) struct Get {
    /// Write the entry as it is stored, without decrypting it
    #[arg(long, conflicts_with_all = ["from", "any_writer"])]
    sealed: bool,
    #[command(flatten)]
    writers: Writers,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    place: Place,
    /// The entry's artifact id
    #[arg(help_heading = None)]
    id: ArtifactId,
}

impl Get {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let key = (!self.sealed).then(|| self.place.key()).transpose()?;
        let entry = self.place.open()?.get(&self.id).await?;
        match key {
            Some(key) => {
                let opened = self.writers.open(&entry, &key);
                self.destination.write(&opened.map_err(|cause| self.writers.explain(&cause))?)
            }
            None => self.destination.write(format!("{}\n", entry.canonical()).as_bytes()),
        }
    }
}

/// Find an entry by its artifact id alone, with no token, and decrypt it
#[derive(Debug, clap::Args)]
pub(crate) struct LookUp {
    /// The entry's artifact id
    id: ArtifactId,
    /// Your key
    #[arg(long, env = "AGORA_KEY", value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    writers: Writers,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    connection: Connection,
}

impl LookUp {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (key, client) = (files::read_key(&self.key)?, self.connection.client()?);
        let stranger = Undecryptable::NotARecipient(key.public());
        let (mut found, mut since) = (Err(stranger.clone()), None);
        for _ in 0..MAX_PAGES {
            let entries;
            (entries, since) = client.look_up(&self.id, since.as_deref()).await?;
            for opened in entries.iter().map(|entry| self.writers.open(entry, &key)) {
                match (&found, &opened) {
                    (Ok(first), Ok(second)) => ensure!(
                        first == second,
                        "different entries with this id open with your key; \
                         fetch the right one from its subject with `agora vault get`"
                    ),
                    (Err(_), _) if opened.as_ref().err() != Some(&stranger) => found = opened,
                    _ => {}
                }
            }
            if since.is_none() {
                return self
                    .destination
                    .write(&found.map_err(|cause| self.writers.explain(&cause))?);
            }
        }
        anyhow::bail!("this id has more than {MAX_PAGES} pages of entries; use `agora vault get`")
    }
}

/// Whose entries to accept, besides one's own.
#[derive(Debug, clap::Args)]
struct Writers {
    /// Accept what this participant wrote too. Repeat it, or use commas, for more
    #[arg(long, value_name = "ID", value_parser = public_key, value_delimiter = ',')]
    from: Vec<PublicKey>,
    /// Accept an entry that anyone wrote, or an unsigned one
    #[arg(long, conflicts_with = "from")]
    any_writer: bool,
}

impl Writers {
    fn open(&self, entry: &Entry, key: &SecretKey) -> Result<Plaintext, Undecryptable> {
        if self.any_writer {
            entry.open(key)
        } else {
            entry.open_from(key, &[&[key.public()], &self.from[..]].concat())
        }
    }

    fn explain(&self, cause: &Undecryptable) -> anyhow::Error {
        if self.any_writer {
            return anyhow!("{cause}");
        }
        let remedy = match cause {
            Undecryptable::Unsigned => "; --any-writer opens it all the same",
            _ => "",
        };
        anyhow!(
            "found nothing that your key, or one named by --from, wrote for you: {cause}{remedy}"
        )
    }
}

#[derive(Debug, clap::Args)]
struct Destination {
    /// Write to a new file that only you can read, in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Destination {
    fn write(&self, bytes: &[u8]) -> anyhow::Result<()> {
        if let Some(path) = &self.out {
            return files::write_secret(path, bytes);
        }
        let mut stdout = io::stdout().lock();
        // Anyone can encrypt for a key, so a terminal gets the plaintext as inert text.
        if stdout.is_terminal() {
            let text = str::from_utf8(bytes).context("the entry is not text; give --out FILE")?;
            return Ok(output::line(output::printable_lines(text.trim_end_matches('\n')))?);
        }
        Ok(stdout.write_all(bytes).and_then(|()| stdout.flush())?)
    }
}
