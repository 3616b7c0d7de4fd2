//! Choosing the relay's transport.

use std::sync::Arc;

use agora_core::Relay;
use agora_core::ports::Transport;
use agora_http::client::Client;
use agora_http::{Mirror, tls};
use anyhow::{Context, bail};
use tokio::task::JoinSet;

use crate::config::{Backend, Settings};
use crate::files;

pub(super) enum Replication {
    None,
    Mirror(Arc<Mirror>),
}

impl Replication {
    /// Reads the transport's files. It sends nothing yet.
    pub(super) fn configure(settings: &Settings) -> anyhow::Result<Self> {
        match (settings.backend, &settings.upstream_url) {
            (Backend::Matrix, _) => bail!(
                "the matrix backend needs a homeserver and a token; \
                 for a relay without one, use --backend local-sqlite"
            ),
            (Backend::LocalSqlite, None) => Ok(Self::None),
            (Backend::LocalSqlite, Some(url)) => {
                let token = settings.upstream_token_file.as_deref().map(files::read_token);
                let token = token.transpose().context("upstream_token_file")?;
                let trust = tls::trusting(settings.upstream_ca_file.as_deref())
                    .context("upstream_ca_file")?;
                let upstream = Client::new(url.clone(), trust, token.as_deref())
                    .with_context(|| format!("upstream_url = \"{url}\""))?;
                let (listed, most) =
                    (&settings.canonical_topics, settings.upstream_max_unlisted_topics);
                Ok(Self::Mirror(Arc::new(Mirror::new(upstream, listed, most))))
            }
        }
    }

    pub(super) fn transport(&self) -> Option<Arc<dyn Transport>> {
        match self {
            Self::None => None,
            Self::Mirror(mirror) => Some(mirror.clone()),
        }
    }

    /// Its tasks commit their own progress, so they can be aborted at any point.
    pub(super) fn start(self, relay: &Arc<Relay>, background: &mut JoinSet<()>) {
        if let Self::Mirror(mirror) = self {
            background.spawn(mirror.run(relay.clone()));
        }
    }
}
