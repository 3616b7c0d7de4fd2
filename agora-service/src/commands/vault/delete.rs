//! Deleting, for now or for good, and bringing back.

use agora_core::Digest;
use agora_core::ports::Artifact;
use agora_core::vault::ArtifactId;

use super::place::{Opened, Target, Which, unless_missing};
use super::share::listed;
use super::writers::Writers;
use crate::output;

/// Delete a file. It can be brought back for a while
#[derive(Debug, clap::Args)]
pub(crate) struct Delete {
    /// Wipe it and its earlier versions from the relay, also if it is deleted already
    #[arg(long)]
    forever: bool,
    #[command(flatten)]
    target: Target,
}

impl Delete {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let ((opened, word), writers) = (self.target.open()?, &self.target.writers);
        let vault = &opened.vault;
        // By its id first, which needs no key.
        if let Some(id) = opened.as_id(&word).await?
            && unless_missing(vault.delete(&id).await)?.is_some()
        {
            return if self.forever { Ok(vault.erase(&id).await?) } else { Ok(()) };
        }
        let mut ids: Vec<ArtifactId> = opened.named(&word, writers).await?.into_iter().collect();
        if let Some(id) = ids.first() {
            vault.delete(id).await?;
        }
        if self.forever {
            for item in deleted(&opened, &word, writers).await? {
                if !ids.contains(&item.id) {
                    ids.push(item.id);
                }
            }
            // A backup that delays the wiping of one must not leave the next to be undeleted.
            let mut erased = Ok(());
            for id in &ids {
                erased = erased.and(vault.erase(id).await);
            }
            erased?;
        }
        if ids.is_empty() { Err(opened.missing("file", &word)) } else { Ok(()) }
    }
}

/// Bring a deleted file back, and print its artifact id
#[derive(Debug, clap::Args)]
pub(crate) struct Undelete {
    /// The version with this digest in `list --deleted` [default: the last to be deleted]
    #[arg(long, value_name = "DIGEST")]
    version: Option<Digest>,
    #[command(flatten)]
    target: Target,
}

impl Undelete {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (opened, word) = self.target.open()?;
        let item = (deleted(&opened, &word, &self.target.writers).await?.into_iter())
            .filter(|item| self.version.is_none_or(|version| version == item.ciphertext_digest))
            .max_by_key(|item| (item.deleted_at, item.stored_at))
            .ok_or_else(|| opened.missing("deleted file", &word))?;
        opened.vault.undelete(&item.id, Some(item.ciphertext_digest)).await?;
        // This may undo an `unshare`.
        if let Some((label, _)) = opened.describe(&item).await?
            && label.readers.len() > 1
        {
            let readers = listed(&label.readers, opened.key()?);
            output::notice(format_args!("this version is shared with {readers}"));
        }
        Ok(output::line(item.id)?)
    }
}

/// The deleted entries that have the artifact id `word`, or that name.
async fn deleted(opened: &Opened, word: &str, writers: &Writers) -> anyhow::Result<Vec<Artifact>> {
    let mut found = Vec::new();
    let search = opened.for_each(Which::Deleted, async |item| {
        if item.id.as_str() == word || opened.is_named(&item, word, writers).await? {
            found.push(item);
        }
        Ok(())
    });
    search.await?;
    Ok(found)
}
