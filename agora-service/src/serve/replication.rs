//! Choosing the relay's transport.

use std::sync::Arc;

use agora_core::Relay;
use agora_core::ports::{Transport, TransportControl};
use agora_http::client::Client;
use agora_http::tls;
use agora_matrix::Matrix;
use agora_peer::{Mirror, Peers};
use agora_store::SqliteStore;
use anyhow::Context;
use url::Url;

use crate::config::{Backend, Settings};
use crate::files;
use crate::matrix::{self, Account};

/// `M` is a Matrix account at first, and its transport once the store is open.
#[derive(Clone)]
pub(super) enum Replication<M = Box<Account>> {
    None,
    Mirror(Arc<Mirror>),
    Matrix(M),
}

impl Replication {
    /// Reads the transport's files. It sends nothing yet.
    pub(super) fn configure(settings: &Settings) -> anyhow::Result<Self> {
        match (settings.backend, &settings.upstream_url) {
            (Backend::Matrix, _) => Ok(Self::Matrix(Box::new(Account::new(settings)?))),
            (Backend::LocalSqlite, None) => Ok(Self::None),
            (Backend::LocalSqlite, Some(url)) => {
                let upstream = upstream(settings, url)?;
                let (listed, most) =
                    (settings.canonical_topics.clone(), settings.upstream_max_unlisted_topics);
                Ok(Self::Mirror(Arc::new(Mirror::new(upstream, listed, most))))
            }
        }
    }

    pub(super) fn mirror(&self) -> Option<Arc<Mirror>> {
        if let Self::Mirror(mirror) = self { Some(mirror.clone()) } else { None }
    }

    pub(super) async fn open(
        self,
        relay_id: &str,
        store: &Arc<SqliteStore>,
    ) -> anyhow::Result<Replication<Arc<Matrix>>> {
        Ok(match self {
            Self::None => Replication::None,
            Self::Mirror(mirror) => Replication::Mirror(mirror),
            Self::Matrix(account) => Replication::Matrix(account.open(relay_id, store).await?),
        })
    }
}

impl Replication<Arc<Matrix>> {
    pub(super) fn transports(&self) -> Vec<Arc<dyn Transport>> {
        match self {
            Self::None => Vec::new(),
            Self::Mirror(mirror) => vec![mirror.clone()],
            Self::Matrix(matrix) => vec![matrix.clone()],
        }
    }

    pub(super) fn rooms(&self, relay: &Arc<Relay>) -> Option<Arc<dyn TransportControl>> {
        if let Self::Matrix(matrix) = self { Some(matrix.control(relay.clone())) } else { None }
    }

    /// Reads and checks the settings that can change while it runs. The future takes them, and
    /// gives their keys.
    pub(super) fn reread<'a>(
        &'a self,
        settings: &'a Settings,
    ) -> anyhow::Result<impl Future<Output = anyhow::Result<&'static [&'static str]>> + use<'a>>
    {
        let (topics, renewed) = match (self, &settings.upstream_url) {
            (Self::Matrix(_), _) => (matrix::topics(settings)?, None),
            (_, url) => {
                let renewed = url.as_ref().map(|url| upstream(settings, url)).transpose()?;
                (settings.canonical_topics.clone(), renewed)
            }
        };
        Ok(async move {
            let keys: &[_] = match self {
                Self::None => &[],
                Self::Mirror(mirror) => {
                    renewed.inspect(|renewed| mirror.upstream().take_token_of(renewed));
                    mirror.relist(topics);
                    &["canonical_topics", "upstream_token_file"]
                }
                Self::Matrix(matrix) => {
                    matrix.reload(&topics, &settings.matrix_blocked_senders).await?;
                    &["canonical_topics", "matrix_blocked_senders"]
                }
            };
            Ok(keys)
        })
    }

    /// Its tasks commit their own progress, so they can be aborted at any point.
    pub(super) async fn run(self, relay: Arc<Relay>) {
        let replicate = || async {
            match &self {
                Self::None => std::future::pending().await,
                Self::Mirror(mirror) => mirror.clone().run(relay.clone()).await,
                Self::Matrix(matrix) => matrix.clone().run(relay.clone()).await,
            }
        };
        relay.health().supervise("The task that replicates", replicate).await;
    }
}

fn upstream(settings: &Settings, url: &Url) -> anyhow::Result<Client> {
    let token = settings.upstream_token_file.as_deref().map(files::read_token);
    let token = token.transpose().context("upstream_token_file")?;
    let trust = tls::trusting(settings.upstream_ca_file.as_deref()).context("upstream_ca_file")?;
    Client::new(url.clone(), trust, token.as_deref())
        .with_context(|| format!("upstream_url = \"{url}\""))
}

pub(super) async fn keep_in_step(peers: Arc<Peers>, relay: Arc<Relay>) {
    let work = "The task that keeps in step with peers";
    relay.health().supervise(work, || peers.clone().run(relay.clone())).await;
}
