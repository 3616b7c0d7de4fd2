//! Encrypting and storing.

use std::io::Read;
use std::path::PathBuf;

use agora_core::PublicKey;
use agora_core::vault::{ArtifactId, Entry, MAX_PLAINTEXT_BYTES};
use anyhow::Context;

use super::Place;
use crate::commands::display::Format;
use crate::commands::names::public_key;
use crate::{files, output};

/// Sign a file, encrypt it for yourself and others, store it, and print its artifact id
#[derive(Debug, clap::Args)]
pub(crate) struct Put {
    /// A participant who can read it too. Repeat it, or use commas, for more
    #[arg(long, value_name = "ID", value_parser = public_key, value_delimiter = ',')]
    to: Vec<PublicKey>,
    /// The artifact id. Anyone who knows it can fetch the ciphertext [default: a random one]
    #[arg(long)]
    id: Option<ArtifactId>,
    /// The artifact's kind, which is not encrypted
    #[arg(long, default_value = "file.v1")]
    kind: String,
    /// The file is an entry that is encrypted already, as `get --sealed` writes it
    #[arg(long, conflicts_with_all = ["to", "id", "kind"])]
    sealed: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    place: Place,
    /// The file. `-` is standard input
    #[arg(help_heading = None)]
    file: PathBuf,
}

impl Put {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let vault = self.place.open()?;
        let stored = vault.put(&self.entry()?).await?;
        if self.format.json { output::json(&stored) } else { Ok(output::line(stored.id)?) }
    }

    fn entry(&self) -> anyhow::Result<Entry> {
        let name = self.file.display();
        if self.sealed {
            let entry = Entry::parse(files::read_text(&self.file)?.as_bytes());
            return entry.with_context(|| format!("cannot use {name}"));
        }
        let key = self.place.key()?;
        let recipients = [&[key.public()], &self.to[..]].concat();
        let mut plaintext = Vec::new();
        files::open(&self.file)?
            .take(MAX_PLAINTEXT_BYTES as u64 + 1)
            .read_to_end(&mut plaintext)
            .with_context(|| format!("cannot read {name}"))?;
        let id = self.id.clone().unwrap_or_else(ArtifactId::random);
        Entry::seal_signed(&key, &id, &self.kind, &plaintext, &recipients)
            .with_context(|| format!("cannot encrypt {name}"))
    }
}
