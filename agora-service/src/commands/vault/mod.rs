//! `agora vault`. Plaintext and keys never leave this process.

mod get;
mod passport;
mod put;

use std::path::PathBuf;

use agora_core::SecretKey;
use agora_core::vault::{ArtifactId, Passport, VaultSubject};
use agora_http::client::{Paging, VaultClient};
use anyhow::Context;

use super::connection::Connection;
use super::display::Format;
use crate::{files, output};

/// Keep encrypted files on a relay
#[derive(Debug, clap::Subcommand)]
pub(crate) enum VaultCommand {
    Put(put::Put),
    Get(get::Get),
    /// List a subject's entries
    List {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        place: Place,
    },
    Delete(Delete),
    LookUp(get::LookUp),
    Passport(passport::Issue),
}

impl VaultCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Put(command) => command.run().await,
            Self::Get(command) => command.run().await,
            Self::List { format, place } => list(&place.open()?, format).await,
            Self::Delete(Delete { place, id }) => Ok(place.open()?.delete(&id).await?),
            Self::LookUp(command) => command.run().await,
            Self::Passport(command) => command.run().await,
        }
    }
}

/// Delete an entry
#[derive(Debug, clap::Args)]
pub(crate) struct Delete {
    #[command(flatten)]
    place: Place,
    /// The entry's artifact id
    #[arg(help_heading = None)]
    id: ArtifactId,
}

/// A subject's vault, and what opens it.
#[derive(Debug, clap::Args)]
pub(crate) struct Place {
    /// The vault's subject, such as agora-vault:5f2c
    subject: VaultSubject,
    /// Your key
    #[arg(long, env = "AGORA_KEY", value_name = "FILE")]
    key: Option<PathBuf>,
    /// A passport for your key from `agora vault passport`, in place of a token
    #[arg(long, value_name = "FILE", requires = "key")]
    passport: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Place {
    fn key(&self) -> anyhow::Result<SecretKey> {
        files::read_key(self.key.as_deref().context("give your key with --key")?)
    }

    fn open(&self) -> anyhow::Result<VaultClient> {
        let subject = self.subject.clone();
        let Some(path) = &self.passport else {
            let client = self.connection.operator_client();
            return Ok(client.context("a vault opens to a token or to --passport")?.vault(subject));
        };
        let passport = Passport::parse(files::read_text(path)?.as_bytes())
            .with_context(|| format!("cannot use {}", path.display()))?;
        Ok(self.connection.client()?.vault(subject).with_passport(passport, self.key()?))
    }
}

async fn list(vault: &VaultClient, format: Format) -> anyhow::Result<()> {
    let mut paging = Paging::default();
    while paging.has_more() {
        let page = vault.list(paging.since()).await?;
        for artifact in &page.artifacts {
            if format.json {
                output::json(artifact)?;
            } else {
                let (time, bytes, id) = (artifact.stored_at, artifact.bytes, &artifact.id);
                let kind = output::printable(&artifact.kind);
                output::line(format_args!("{time:.0}  {bytes:>8}  {id}  {kind}"))?;
            }
        }
        paging.advance(page.artifacts.len(), page.next_cursor)?;
    }
    Ok(())
}
