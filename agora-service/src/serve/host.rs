//! The ties to an Orbiplex Node, which its daemon hands over in variables.

use std::env;
use std::sync::Arc;

use agora_core::ports::Signer;
use agora_http::client::Daemon;
use agora_http::{Host, Lifecycle, tls};
use anyhow::{Context, bail};
use tokio_util::sync::CancellationToken;

use super::tokens::{self, DAEMON_FILE as DAEMON_TOKEN_FILE, NamedTokens};
use crate::config::Settings;
use crate::files;

const LIFECYCLE_HEADER: &str = "ORBIPLEX_MIDDLEWARE_AUTH_HEADER";
const DAEMON_URL: &str = "ORBIPLEX_HOST_CAPABILITY_BASE_URL";
const DAEMON_HEADER: &str = "ORBIPLEX_HOST_CAPABILITY_AUTH_HEADER";

/// Reads the variables and the files that they name. It sends nothing yet.
pub(super) fn configure(
    settings: &Settings,
    tokens: &NamedTokens,
    shutdown: &CancellationToken,
) -> anyhow::Result<Host> {
    let lifecycle = tokens.lifecycle.clone().map(|token| {
        Lifecycle::new(token, env::var(LIFECYCLE_HEADER).ok().as_deref(), shutdown.clone())
    });
    let daemon = daemon()?.map(Arc::new);
    let signer: Option<Arc<dyn Signer>> = match (&daemon, &settings.signing_key_file) {
        (Some(_), Some(_)) => {
            bail!("signing_key_file: remove it, since the daemon at {DAEMON_URL} signs")
        }
        (Some(daemon), None) => Some(daemon.clone()),
        (None, Some(file)) => Some(Arc::new(files::read_key(file).context("signing_key_file")?)),
        (None, None) => None,
    };
    Ok(Host { lifecycle: lifecycle.transpose().context(LIFECYCLE_HEADER)?, daemon, signer })
}

fn daemon() -> anyhow::Result<Option<Daemon>> {
    let (url, token) = match (env::var(DAEMON_URL).ok(), tokens::read_named(DAEMON_TOKEN_FILE)?) {
        (None, None) => return Ok(None),
        (Some(url), Some(token)) => (url.parse().context(DAEMON_URL)?, token),
        _ => bail!("{DAEMON_URL} and {DAEMON_TOKEN_FILE} go together: set both, or neither"),
    };
    let daemon =
        Daemon::new(url, tls::trusting(None)?, &token, env::var(DAEMON_HEADER).ok().as_deref());
    daemon.map(Some).with_context(|| format!("{DAEMON_URL} or {DAEMON_HEADER}"))
}
