//! How a command reaches a relay.

use std::path::{Path, PathBuf};

use agora_core::PublicKey;
use agora_http::client::{Client, is_loopback};
use agora_http::tls;
use agora_store::DataDir;
use anyhow::{Context, ensure};
use url::Url;

use super::names::public_key;
use crate::config::DEFAULT_DATA_DIR;
use crate::{files, output};

const DEFAULT_RELAY: &str = "http://127.0.0.1:47991/";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// The relay. Without a scheme it is https, or http on this machine
    #[arg(long, env = "AGORA_RELAY", default_value = DEFAULT_RELAY, value_name = "URL", value_parser = relay_url)]
    relay: Url,
    /// A file with a named token, the client token or the operator token
    #[arg(long, env = "AGORA_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust the PEM certificates in this file too
    #[arg(long, env = "ORBIPLEX_AGORA_TLS_CA_FILE", value_name = "FILE")]
    tls_ca_file: Option<PathBuf>,
    /// Accept any certificate. For diagnosis only
    #[arg(long)]
    tls_insecure_skip_verify: bool,
}

/// A connection for reading pages.
#[derive(Debug, clap::Args)]
pub(super) struct Source {
    #[command(flatten)]
    connection: Connection,
    /// Take only pages that this key attested [default: the key in the relay's status]
    #[arg(long, value_name = "KEY", value_parser = public_key, help_heading = "Connection")]
    relay_key: Option<PublicKey>,
}

impl Source {
    /// A client whose token, if it has one, the relay knows.
    pub(super) async fn client(&self) -> anyhow::Result<Client> {
        let client = self.unchecked_client()?;
        client.check_token().await?;
        Ok(client)
    }

    /// One that has not yet asked the relay anything.
    pub(super) fn unchecked_client(&self) -> anyhow::Result<Client> {
        let client = self.connection.client()?;
        Ok(match self.relay_key {
            Some(key) => client.with_relay_key(key),
            None => client,
        })
    }
}

/// Only on this machine is plain HTTP safe to assume.
pub(super) fn relay_url(text: &str) -> anyhow::Result<Url> {
    ensure!(!text.trim_end_matches('/').ends_with("/v1/agora"), "leave out /v1/agora");
    if text.contains("://") {
        return Ok(text.parse()?);
    }
    let plain: Url = format!("http://{text}").parse()?;
    Ok(if is_loopback(&plain) { plain } else { format!("https://{text}").parse()? })
}

impl Connection {
    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        self.client_with(self.token_file.as_deref())
    }

    pub(crate) fn operator_client(&self) -> anyhow::Result<Client> {
        self.client_with_token(
            "this needs the operator token: give --token-file DATA_DIR/operator.token",
        )
    }

    /// For the default relay, the token may come from the default data directory. It is never
    /// sent anywhere else unasked.
    pub(super) fn client_with_token(&self, needed: &'static str) -> anyhow::Result<Client> {
        let beside = Path::new(DEFAULT_DATA_DIR).join(DataDir::TOKEN);
        let beside =
            Some(&*beside).filter(|path| self.relay.as_str() == DEFAULT_RELAY && path.exists());
        let token_file = self.token_file.as_deref().or(beside);
        self.client_with(Some(token_file.context(needed)?))
    }

    fn client_with(&self, token_file: Option<&Path>) -> anyhow::Result<Client> {
        let trust = if self.tls_insecure_skip_verify {
            output::notice("warning: --tls-insecure-skip-verify lets anyone pose as the relay");
            tls::trusting_anyone()?
        } else {
            tls::trusting(self.tls_ca_file.as_deref())?
        };
        let token = token_file.map(files::read_token).transpose()?;
        Client::new(self.relay.clone(), trust, token.as_deref()).context("--relay")
    }
}
