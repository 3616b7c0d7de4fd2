//! Whose files to believe. Anyone can encrypt for a key.

use agora_core::vault::{Entry, OpenFile, Undecryptable};
use agora_core::{PublicKey, SecretKey};
use anyhow::anyhow;

use crate::commands::names::public_key;

/// Whose entries to accept, besides one's own.
#[derive(Debug, clap::Args)]
pub(super) struct Writers {
    /// Accept what this participant wrote too. Repeat it, or use commas, for more
    #[arg(long, value_name = "ID", value_parser = public_key, value_delimiter = ',')]
    from: Vec<PublicKey>,
    /// Accept an entry that anyone wrote, or an unsigned one
    #[arg(long, conflicts_with = "from")]
    any_writer: bool,
}

impl Writers {
    pub(super) const ANY: Self = Self { from: Vec::new(), any_writer: true };

    pub(super) fn include(&self, writer: Option<PublicKey>, key: &SecretKey) -> bool {
        self.any_writer || writer.is_some_and(|one| one == key.public() || self.from.contains(&one))
    }

    pub(super) fn open(&self, entry: &Entry, key: &SecretKey) -> Result<OpenFile, Undecryptable> {
        let file = entry.open_file(key)?;
        if self.any_writer {
            return Ok(file);
        }
        file.written_by(&[&[key.public()], &self.from[..]].concat())
    }

    pub(super) fn explain(&self, cause: &Undecryptable) -> anyhow::Error {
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
