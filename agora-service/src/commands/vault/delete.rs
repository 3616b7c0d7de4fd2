//! Deleting, for now or for good, and bringing back.

use agora_core::Digest;
use agora_core::ports::Artifact;
use agora_core::vault::ArtifactId;

use super::place::{Opened, Target, Which, only_one, some_of, unless_missing};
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
        let id = match opened.named(&word, writers).await? {
            Some(id) => vault.delete(&id).await.map(|()| id)?,
            None if self.forever => only_deleted(&opened, &word, writers).await?,
            None => return Err(opened.missing("file", &word)),
        };
        if !self.forever {
            return Ok(());
        }
        vault.erase(&id).await?;
        let others = distinct_ids(deleted(&opened, &word, writers).await?);
        if !others.is_empty() {
            output::notice(format_args!(
                "other files have had this name, and their versions stay: {}",
                some_of(&others)
            ));
        }
        Ok(())
    }
}

/// The one file that `word` means among those that are deleted, and not just replaced.
async fn only_deleted(
    opened: &Opened,
    word: &str,
    writers: &Writers,
) -> anyhow::Result<ArtifactId> {
    let mut ids = distinct_ids(deleted(opened, word, writers).await?);
    let search = opened.for_each(Which::Present, async |item| {
        ids.retain(|id| *id != item.id);
        Ok(())
    });
    search.await?;
    only_one(ids, word)?.ok_or_else(|| opened.missing("file", word))
}

fn distinct_ids(versions: Vec<Artifact>) -> Vec<ArtifactId> {
    let mut ids: Vec<_> = versions.into_iter().map(|version| version.id).collect();
    ids.sort_by(|one, other| one.as_str().cmp(other.as_str()));
    ids.dedup();
    ids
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
