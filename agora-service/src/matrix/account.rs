//! From the settings to a transport.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agora_core::{SystemClock, TopicPattern};
use agora_http::tls;
use agora_matrix::{Config, Homeserver, Matrix, Parts};
use agora_store::SqliteStore;
use anyhow::{Context, bail, ensure};

use super::renewal::SessionFiles;
use crate::config::{Role, Settings};
use crate::files;

const MAX_PEERS: usize = 64;

/// A relay's account on its homeserver. Making one sends nothing.
pub(crate) struct Account {
    pub(super) homeserver: Homeserver,
    pub(super) config: Config,
    token_file: PathBuf,
}

impl Account {
    pub(crate) fn new(settings: &Settings) -> anyhow::Result<Self> {
        let (homeserver, token_file) = (homeserver(settings)?, token_file(settings)?.to_owned());
        let homeserver = homeserver.with_renewal(Box::new(SessionFiles::beside(&token_file)));
        let config = config(settings)?;
        homeserver.set_token(
            files::read_token(&token_file)
                .context("matrix_access_token_file, which `agora matrix login` writes")?,
        );
        Ok(Self { homeserver, config, token_file })
    }

    pub(crate) async fn open(
        self,
        relay_id: &str,
        store: &Arc<SqliteStore>,
    ) -> anyhow::Result<Arc<Matrix>> {
        let Self { homeserver, config, token_file } = self;
        let parts = Parts {
            homeserver,
            token: Box::new(move || files::read_token(&token_file).map_err(|e| format!("{e:#}"))),
            state: store.clone(),
            outbox: store.clone(),
            clock: Arc::new(SystemClock),
        };
        Ok(Matrix::open(Config { relay_id: relay_id.to_owned(), ..config }, parts).await?)
    }
}

pub(crate) fn topics(settings: &Settings) -> anyhow::Result<Vec<TopicPattern>> {
    let topics = &settings.canonical_topics;
    if let Some(topic) = topics.iter().find(|topic| topic.as_str().starts_with("private/")) {
        bail!("canonical_topics has \"{topic}\": remove it, since private/ is never relayed");
    }
    Ok(topics.clone())
}

fn required<T>(value: Option<T>, key: &str, meaning: &str) -> anyhow::Result<T> {
    value.with_context(|| {
        format!(
            "the matrix backend needs {key}, {meaning}; \
             for a relay without a homeserver, use --backend local-sqlite"
        )
    })
}

pub(super) fn homeserver(settings: &Settings) -> anyhow::Result<Homeserver> {
    let url = settings.matrix_homeserver_url.as_ref();
    let url = required(url, "matrix_homeserver_url", "the address of a homeserver")?;
    ensure!(
        url.username().is_empty() && url.password().is_none() && url.query().is_none(),
        "matrix_homeserver_url holds credentials or a query: \
         put the token into matrix_access_token_file"
    );
    ensure!(
        matches!(url.scheme(), "http" | "https") && url.fragment().is_none(),
        "matrix_homeserver_url = \"{url}\": give an http:// or https:// address, without a #"
    );
    let trust = tls::trusting(settings.matrix_ca_file.as_deref()).context("matrix_ca_file")?;
    Ok(Homeserver::new(url.clone(), trust, Arc::new(SystemClock))?)
}

pub(super) fn token_file(settings: &Settings) -> anyhow::Result<&Path> {
    let path = settings.matrix_access_token_file.as_deref();
    required(path, "matrix_access_token_file", "a file for its account's token")
}

fn config(settings: &Settings) -> anyhow::Result<Config> {
    let domain = settings.relay_domain.clone();
    let domain = required(domain, "relay_domain", "the server name in its rooms' aliases")?;
    let ceiling = settings.matrix_history_max_retry_after_ms;
    ensure!(
        (1000..=3_600_000).contains(&ceiling),
        "matrix_history_max_retry_after_ms = {ceiling}: give a number from 1000 to 3600000"
    );
    ensure!(
        settings.peer_relay_domains.len() <= MAX_PEERS,
        "peer_relay_domains may name {MAX_PEERS} servers at most"
    );
    ensure!(settings.matrix_cache_max_topics > 0, "matrix_cache_max_topics = 0: give 1 or more");
    Ok(Config {
        role: match settings.role {
            Role::Canonical => agora_matrix::Role::Canonical,
            Role::Cache => agora_matrix::Role::Cache,
            Role::Origin => agora_matrix::Role::Origin,
        },
        // By default it comes from the relay's key, which is not read until the relay starts.
        relay_id: String::new(),
        domain,
        peer_domains: settings.peer_relay_domains.clone(),
        topics: topics(settings)?,
        write_version: settings.matrix_carrier_write_version,
        max_retry_after: Duration::from_millis(ceiling),
        max_read_topics: settings.matrix_cache_max_topics,
        blocked_senders: settings.matrix_blocked_senders.clone(),
        new_rooms_per_hour: settings.matrix_new_rooms_per_hour,
        pace: Config::PACE,
    })
}
