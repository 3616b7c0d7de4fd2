//! Issuing a passport.

use std::time::Duration;

use agora_core::vault::{Grant, Operation, Passport, VaultSubject};
use agora_core::{Clock, PublicKey, SystemClock};
use anyhow::Context;

use crate::commands::connection::Connection;
use crate::commands::key_file::KeyFile;
use crate::commands::names::public_key;
use crate::output;

/// Let the holder of a key use one subject without a token, and print the passport
///
/// Your key must be among the relay's `vault.trusted_issuers`.
#[derive(Debug, clap::Args)]
pub(crate) struct Issue {
    /// The vault's subject, such as agora-vault:5f2c
    subject: VaultSubject,
    #[command(flatten)]
    key: KeyFile,
    /// The holder's participant id or did:key
    #[arg(long, value_name = "ID", value_parser = public_key)]
    holder: PublicKey,
    /// What the holder may do: any of put, list, get and delete, with commas between
    #[arg(long, value_name = "OPERATIONS", value_delimiter = ',', required = true)]
    allow: Vec<Operation>,
    /// How long the passport counts
    #[arg(long, default_value = "30d", value_name = "TIME", value_parser = humantime::parse_duration)]
    valid_for: Duration,
    /// The key of the one relay at which it counts [default: ask the relay]
    #[arg(long, value_name = "KEY", value_parser = public_key)]
    relay_key: Option<PublicKey>,
    #[command(flatten)]
    connection: Connection,
}

impl Issue {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let issuer = self.key.read()?;
        let relay_key = match self.relay_key {
            Some(key) => key,
            None => (self.connection.client()?.relay_key().await)
                .context("cannot learn the relay's key; give it with --relay-key")?,
        };
        let grant = Grant { relay_key, vault_subject: self.subject, operations: self.allow };
        let now = SystemClock.now();
        let expires_at = now.checked_add(self.valid_for).context("--valid-for")?;
        let passport = Passport::issue(&issuer, self.holder, &grant, now, expires_at)?;
        Ok(output::json_line(&passport.to_string())?)
    }
}
