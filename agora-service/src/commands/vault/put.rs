//! Encrypting and storing.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use agora_core::ports::Artifact;
use agora_core::vault::{ArtifactId, Entry, FileSealer, Label, PART_BYTES, Plaintext};
use agora_core::{Digest, PublicKey};
use anyhow::{Context, ensure};

use super::place::{Opened, Place, unless_missing};
use super::sealed;
use super::share::{listed, with_readers};
use super::transfer::Upload;
use super::writers::Writers;
use crate::commands::display::Format;
use crate::commands::names::public_key;
use crate::{files, output};

const DEFAULT_KIND: &str = "file.v1";

/// Sign a file, encrypt it for yourself and others, store it, and print its artifact id
#[derive(Debug, clap::Args)]
pub(crate) struct Put {
    /// The file, or - for standard input. A subject such as agora-vault:5f2c may come first
    #[arg(required = true, value_name = "[SUBJECT] FILE")]
    words: Vec<OsString>,
    /// A participant who can read it too. Repeat it, or use commas, for more
    #[arg(long, value_name = "ID", value_parser = public_key, value_delimiter = ',')]
    to: Vec<PublicKey>,
    /// Its name in the vault, which is encrypted [default: the file's own]
    #[arg(long)]
    name: Option<String>,
    /// The artifact id. Anyone who knows it can fetch the ciphertext [default: a random one]
    #[arg(long)]
    id: Option<ArtifactId>,
    /// The artifact's kind, which is not encrypted [default: file.v1]
    #[arg(long)]
    kind: Option<String>,
    /// Take the place of the file with this name or --id, if there is one, and keep its readers
    #[arg(long)]
    replace: bool,
    /// Replace only the version that has this ciphertext/sha256 in `list --json`
    #[arg(long, value_name = "DIGEST", requires = "replace")]
    if_version: Option<Digest>,
    /// The file is encrypted already, as `get --sealed` writes it
    #[arg(long, conflicts_with_all = ["to", "id", "kind", "name", "replace"])]
    sealed: bool,
    #[command(flatten)]
    writers: Writers,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    place: Place,
}

impl Put {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (opened, path) = self.place.open_with(&self.words)?;
        let stored = if self.sealed {
            sealed::put(&opened.vault, path.as_ref()).await?
        } else {
            self.encrypt(&opened, path.as_ref()).await?
        };
        if self.format.json {
            output::json(&Artifact { outline: None, ..stored })
        } else {
            Ok(output::line(stored.id)?)
        }
    }

    async fn encrypt(&self, opened: &Opened, path: &Path) -> anyhow::Result<Artifact> {
        let (key, mut reader) = (opened.key()?, files::open(path)?);
        let on_disk = Some(path).filter(|path| *path != "-");
        let name = match (&self.name, on_disk.and_then(Path::file_name)) {
            (None, Some(own)) => Some(
                own.to_str().context("the file's name is not UTF-8; give a --name")?.to_owned(),
            ),
            (given, _) => given.clone(),
        };
        let old = if self.replace { self.old(opened, name.as_deref()).await? } else { None };
        let label = old.as_ref().map(|old| self.inherited(opened, old)).transpose()?.flatten();
        let (old_name, old_readers) = label.map(|old| (old.name, old.readers)).unwrap_or_default();

        let id = (self.id.as_ref().or(old.as_ref().map(Entry::artifact)))
            .map_or_else(ArtifactId::random, ArtifactId::clone);
        let kind = self.kind.as_deref().or(old.as_ref().map(Entry::kind)).unwrap_or(DEFAULT_KIND);
        let readers = with_readers(key, old_readers.iter().chain(&self.to));
        let sealer = FileSealer::new(&id, kind, name.or(old_name).as_deref(), readers)
            .with_context(|| format!("cannot encrypt {}", path.display()))?;
        let replaces = old.map(|old| old.ciphertext_digest());
        let at_first = on_disk.and_then(size_and_time);
        let size = at_first.map(|(size, _)| size);
        let upload = Upload { vault: &opened.vault, writer: key, sealer, replaces, size };
        upload
            .run(async || {
                let mut bytes = Plaintext::new(Vec::with_capacity(PART_BYTES));
                let read = reader.by_ref().take(PART_BYTES as u64).read_to_end(&mut bytes);
                if read.with_context(|| files::cannot_read(path))? > 0 {
                    return Ok(Some(bytes));
                }
                ensure!(
                    on_disk.and_then(size_and_time) == at_first,
                    "{} changed while it was read, so it is not stored; put a copy of it",
                    path.display()
                );
                Ok(None)
            })
            .await
    }

    /// The entry to replace.
    async fn old(&self, opened: &Opened, name: Option<&str>) -> anyhow::Result<Option<Entry>> {
        let id = if let Some(id) = &self.id {
            Some(id.clone())
        } else {
            let name = name.context("say which file to replace, with --name or --id")?;
            let own = opened.named(name, &self.writers).await?;
            ensure!(
                own.is_some() || opened.named(name, &Writers::ANY).await?.is_none(),
                "another writer wrote the file of that name; replace it with the --from that \
                 `agora vault list` shows, or leave out --replace to keep both"
            );
            own
        };
        let old = match id {
            Some(id) => unless_missing(opened.vault.get(&id).await)?,
            None => None,
        };
        ensure!(
            self.if_version.is_none()
                || self.if_version == old.as_ref().map(Entry::ciphertext_digest),
            "the file is no longer that version: another writer has replaced or deleted it"
        );
        Ok(old)
    }

    /// The label of `old`. A stranger's is refused, since it could name the stranger as a reader.
    fn inherited(&self, opened: &Opened, old: &Entry) -> anyhow::Result<Option<Label>> {
        let key = opened.key()?;
        let file = (self.writers.open(old, key).map_err(|cause| self.writers.explain(&cause)))
            .with_context(|| format!("cannot replace {}", old.artifact()))?;
        match &file.label {
            None => output::notice(
                "the old version lists no readers: only you and those in --to can read the new one",
            ),
            Some(label) if label.readers.len() > 1 => {
                output::notice(format_args!(
                    "it stays shared with {}",
                    listed(&label.readers, key)
                ));
            }
            Some(_) => {}
        }
        Ok(file.label)
    }
}

/// Of a regular file.
fn size_and_time(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((file.len(), file.modified().ok()?))
}
