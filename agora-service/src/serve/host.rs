//! The ties to an Orbiplex Node, which its daemon hands over in variables.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use agora_core::ports::Signer;
use agora_http::client::Daemon;
use agora_http::{Channel, Host, Launch, Lifecycle, tls};
use anyhow::{Context, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::tokens::{self, DAEMON_FILE as DAEMON_TOKEN_FILE, EnvTokens};
use crate::config::Settings;
use crate::files;

const LIFECYCLE_HEADER: &str = "ORBIPLEX_MIDDLEWARE_AUTH_HEADER";
const DAEMON_URL: &str = "ORBIPLEX_HOST_CAPABILITY_BASE_URL";
const DAEMON_HEADER: &str = "ORBIPLEX_HOST_CAPABILITY_AUTH_HEADER";
const CHANNEL_URL: &str = "ORBIPLEX_MIDDLEWARE_CHANNEL_URL";
// The daemon's own names for the rest are not published.
const LAUNCH_ID: &str = "ORBIPLEX_AGORA_LAUNCH_ID";
const LAUNCH_TOKEN_FILE: &str = "ORBIPLEX_AGORA_LAUNCH_AUTHTOK_FILE";
const EXECUTOR_ID: &str = "ORBIPLEX_AGORA_EXECUTOR_ID";
const COMPONENT_ID: &str = "ORBIPLEX_AGORA_COMPONENT_ID";
const HOME: &str = "ORBIPLEX_AGORA_MIDDLEWARE_HOME";

/// Reads the variables and the files that they name. It sends nothing yet.
pub(super) fn configure(
    settings: &Settings,
    tokens: &EnvTokens,
    shutdown: &CancellationToken,
) -> anyhow::Result<Host> {
    let lifecycle = tokens.lifecycle.clone().map(|token| {
        Lifecycle::new(token, env::var(LIFECYCLE_HEADER).ok().as_deref(), shutdown.clone())
    });
    let channel = channel(shutdown)?.map(Arc::new);
    let daemon = match &channel {
        Some(channel) => Some(Arc::new(channel.daemon())),
        None => daemon()?.map(Arc::new),
    };
    let signer: Option<Arc<dyn Signer>> = match (&daemon, &settings.signing_key_file) {
        (Some(_), Some(_)) => {
            let url = if channel.is_some() { CHANNEL_URL } else { DAEMON_URL };
            bail!("signing_key_file: remove it, since the daemon at {url} signs")
        }
        (Some(daemon), None) => Some(daemon.clone()),
        (None, Some(file)) => Some(Arc::new(files::read_key(file).context("signing_key_file")?)),
        (None, None) => None,
    };
    let lifecycle = lifecycle.transpose().context(LIFECYCLE_HEADER)?;
    Ok(Host { lifecycle, channel, daemon, signer })
}

fn channel(shutdown: &CancellationToken) -> anyhow::Result<Option<Channel>> {
    let Ok(url) = env::var(CHANNEL_URL) else { return Ok(None) };
    let missing = |variable| format!("{CHANNEL_URL} is set, so set {variable} too");
    let launch = Launch {
        url: url.parse().context(CHANNEL_URL)?,
        id: env::var(LAUNCH_ID).ok().with_context(|| missing(LAUNCH_ID))?,
        token: tokens::read_named(LAUNCH_TOKEN_FILE)?
            .with_context(|| missing(LAUNCH_TOKEN_FILE))?,
        header: env::var(LIFECYCLE_HEADER).ok(),
        executor: env::var(EXECUTOR_ID).ok(),
        component: env::var(COMPONENT_ID).ok(),
    };
    let home = PathBuf::from(env::var_os(HOME).with_context(|| missing(HOME))?);
    ensure!(home.is_dir(), "{HOME}: {} is not a folder", home.display());
    let daemon = launch.url.origin().ascii_serialization();
    let channel = Channel::new(launch, shutdown.clone())
        .with_context(|| format!("cannot use the channel at {CHANNEL_URL}"))?;
    tracing::info!(daemon, ?home, "the relay is set to attach to a Node's channel");
    Ok(Some(channel))
}

/// The file in which a daemon with a channel finds the relay's own listener, until it is dropped.
pub(super) struct BindFile(PathBuf);

impl BindFile {
    pub(super) fn write(host: &Host, address: SocketAddr) -> anyhow::Result<Option<Self>> {
        let home = host.channel.as_ref().and(env::var_os(HOME));
        home.map(|home| Self::write_in(Path::new(&home), address)).transpose()
    }

    fn write_in(home: &Path, address: SocketAddr) -> anyhow::Result<Self> {
        let path = home.join("bind");
        files::replace_secret(&path, format!("{address}\n"))?;
        Ok(Self(path))
    }
}

impl Drop for BindFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            tracing::warn!(%error, path = ?self.0, "cannot remove the bind file");
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bind_file_replaces_that_of_a_crash_and_goes_with_the_relay() {
        let home = tempfile::TempDir::new().unwrap();
        let path = home.path().join("bind");
        fs::write(&path, "127.0.0.1:1\n").unwrap();
        let file = BindFile::write_in(home.path(), ([127, 0, 0, 1], 2).into()).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "127.0.0.1:2\n");
        drop(file);
        assert!(!path.exists());
    }
}
