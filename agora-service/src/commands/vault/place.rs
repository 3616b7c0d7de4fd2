//! A subject's vault, and finding a file in it by its id or its name.

use std::ffi::OsString;
use std::path::PathBuf;

use agora_core::ports::Artifact;
use agora_core::vault::{ArtifactId, Entry, Label, Passport, VaultSubject};
use agora_core::{Code, PublicKey, SecretKey, json, quoted};
use agora_http::client::{ClientError, Paging, VaultClient};
use anyhow::{Context, anyhow, bail, ensure};

use super::writers::Writers;
use crate::commands::connection::Connection;
use crate::commands::key_file::KeyFile;
use crate::files;

/// What opens a vault.
#[derive(Debug, clap::Args)]
pub(super) struct Place {
    #[command(flatten)]
    key: KeyFile,
    /// A passport for your key from `agora vault passport`, in place of a token
    #[arg(long, value_name = "FILE")]
    passport: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Place {
    /// Without a `subject`, it is the passport's, or else the key's.
    pub(super) fn open(&self, subject: Option<VaultSubject>) -> anyhow::Result<Opened> {
        if let Some(path) = &self.passport {
            let key = self.key.read()?;
            let passport = Passport::parse(files::read_text(path)?.as_bytes())
                .with_context(|| format!("cannot use {}", path.display()))?;
            let subject = subject.unwrap_or_else(|| passport.grant().vault_subject.clone());
            let vault =
                self.connection.client()?.vault(subject).with_passport(passport, key.clone());
            return Ok(Opened { vault, key: Some(key) });
        }
        let key = self.key.read_if_any()?;
        let subject = (subject.or_else(|| key.as_ref().map(VaultSubject::of_key)))
            .context("name a subject, give your key with --key, or run `agora key new`")?;
        let client =
            self.connection.client_with_token("a vault needs --token-file or --passport")?;
        Ok(Opened { vault: client.vault(subject), key })
    }

    /// For the arguments `[SUBJECT] WORD`. They are one list, since options may come between them.
    pub(super) fn open_with(&self, words: &[OsString]) -> anyhow::Result<(Opened, OsString)> {
        let (subject, word) = match words {
            [word] => (None, word),
            [subject, word] => {
                let subject = subject.to_string_lossy().parse();
                (Some(subject.context("of two arguments, the first is the subject")?), word)
            }
            _ => bail!("give one file at a time, with at most a subject before it"),
        };
        Ok((self.open(subject)?, word.clone()))
    }
}

/// A file in a vault.
#[derive(Debug, clap::Args)]
pub(super) struct Target {
    /// The file's name or artifact id. A subject such as agora-vault:5f2c may come first
    #[arg(required = true, value_name = "[SUBJECT] FILE")]
    words: Vec<OsString>,
    #[command(flatten)]
    pub(super) writers: Writers,
    #[command(flatten)]
    place: Place,
}

impl Target {
    /// The vault, and the file's name or id.
    pub(super) fn open(&self) -> anyhow::Result<(Opened, String)> {
        let (opened, word) = self.place.open_with(&self.words)?;
        Ok((opened, word.into_string().ok().context("no name in a vault is other than UTF-8")?))
    }
}

pub(super) struct Opened {
    pub(super) vault: VaultClient,
    pub(super) key: Option<SecretKey>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Which {
    Present,
    Deleted,
}

impl Opened {
    pub(super) fn key(&self) -> anyhow::Result<&SecretKey> {
        self.key.as_ref().context("give your key with --key, or run `agora key new`")
    }

    pub(super) async fn for_each(
        &self,
        which: Which,
        mut visit: impl AsyncFnMut(Artifact) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut paging = Paging::default();
        while paging.has_more() {
            let page = match which {
                Which::Present => self.vault.list(paging.since()).await?,
                Which::Deleted => self.vault.list_deleted(paging.since()).await?,
            };
            paging.advance(page.artifacts.len(), page.next_cursor)?;
            for item in page.artifacts {
                visit(item).await?;
            }
        }
        Ok(())
    }

    /// The item's label and writer, if the key opens it. An entry with no label gets one that has
    /// only its size.
    pub(super) async fn describe(
        &self,
        item: &Artifact,
    ) -> anyhow::Result<Option<(Label, Option<PublicKey>)>> {
        let Some(key) = &self.key else { return Ok(None) };
        if let Some(outline) = &item.outline {
            return Ok(outline.label(&item.id, key).ok().map(|(label, by)| (label, Some(by))));
        }
        if item.deleted_at.is_some() {
            return Ok(None);
        }
        let entry = match self.vault.get(&item.id).await {
            // It is gone or damaged, or a passport allows only the list. The rest can be shown.
            Err(ClientError::Refused(_)) => return Ok(None),
            fetched => fetched?,
        };
        Ok(entry.open_file(key).ok().map(|file| {
            let bare = Label { name: None, size: file.size(), readers: Vec::new() };
            (file.label.unwrap_or(bare), file.writer)
        }))
    }

    /// Whether one of `writers` gave the item this name.
    pub(super) async fn is_named(
        &self,
        item: &Artifact,
        name: &str,
        writers: &Writers,
    ) -> anyhow::Result<bool> {
        let Some((label, writer)) = self.describe(item).await? else { return Ok(false) };
        Ok(label.name.as_deref() == Some(&*json::nfc(name)) && writers.include(writer, self.key()?))
    }

    /// The one file to which `writers` gave this name.
    pub(super) async fn named(
        &self,
        name: &str,
        writers: &Writers,
    ) -> anyhow::Result<Option<ArtifactId>> {
        let mut ids = Vec::new();
        if self.key.is_some() {
            let search = self.for_each(Which::Present, async |item| {
                if self.is_named(&item, name, writers).await? {
                    ids.push(item.id);
                }
                Ok(())
            });
            search.await.with_context(|| cannot_look_for(name))?;
        }
        only_one(ids, name)
    }

    /// `word` as an id to ask the relay for. It may be a file's name, which the relay must not
    /// learn, so it is first looked for in the list.
    pub(super) async fn as_id(&self, word: &str) -> anyhow::Result<Option<ArtifactId>> {
        let Ok(id) = word.parse::<ArtifactId>() else { return Ok(None) };
        if id.looks_random() {
            return Ok(Some(id));
        }
        let mut is_listed = false;
        let search = self.for_each(Which::Present, async |item| {
            is_listed |= item.id == id;
            Ok(())
        });
        let Err(error) = search.await else { return Ok(is_listed.then_some(id)) };
        let may_not_list =
            matches!(error.downcast_ref(), Some(ClientError::Refused(no)) if !no.is_transient());
        // Ids usually have a colon, and names seldom.
        if may_not_list && word.contains(':') {
            return Ok(Some(id));
        }
        Err(error.context(cannot_look_for(word)))
    }

    /// The entry with the artifact id `word`, or else the file with that name.
    pub(super) async fn fetch(&self, word: &str, writers: &Writers) -> anyhow::Result<Entry> {
        if let Some(id) = self.as_id(word).await?
            && let Some(entry) = unless_missing(self.vault.get(&id).await)?
        {
            return Ok(entry);
        }
        let id = self.named(word, writers).await?.ok_or_else(|| self.missing("file", word))?;
        Ok(self.vault.get(&id).await?)
    }

    pub(super) fn missing(&self, what: &str, word: &str) -> anyhow::Error {
        let hint = if self.key.is_none() {
            "names count only with --key"
        } else if word.contains('/') {
            "`put` names a file without its folder"
        } else {
            "another writer's names count only with --from"
        };
        anyhow!("the vault has no {what} with the name or id {} (not_found); {hint}", quoted(word))
    }
}

/// Refuses to choose among several files of one name.
pub(super) fn only_one(mut ids: Vec<ArtifactId>, name: &str) -> anyhow::Result<Option<ArtifactId>> {
    let (count, name) = (ids.len(), quoted(name));
    ensure!(count <= 1, "{count} files are named {name}; use an artifact id: {}", some_of(&ids));
    Ok(ids.pop())
}

pub(super) fn some_of(ids: &[ArtifactId]) -> String {
    ids.iter().take(10).map(ArtifactId::as_str).collect::<Vec<_>>().join(", ")
}

fn cannot_look_for(name: &str) -> String {
    format!("cannot look for a file named {}", quoted(name))
}

pub(super) fn unless_missing<T>(result: Result<T, ClientError>) -> Result<Option<T>, ClientError> {
    match result {
        Err(error) if error.has_code(Code::NotFound) => Ok(None),
        other => other.map(Some),
    }
}
