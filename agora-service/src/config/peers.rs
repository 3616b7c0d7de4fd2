//! The `[[peers]]` entries.

use std::path::PathBuf;
use std::time::Duration;

use agora_core::ports::Direction;
use agora_core::{PublicKey, TopicPattern};
use agora_http::client::Client;
use agora_http::tls;
use agora_peer::Peer;
use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Settings;
use crate::files;

const MAX_PEERS: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PeerSettings {
    pub(crate) url: Url,
    #[serde(default = "all_topics")]
    pub(crate) topics: Vec<TopicPattern>,
    #[serde(default)]
    pub(crate) direction: Direction,
    #[serde(default = "compare_interval", with = "humantime_serde")]
    pub(crate) compare_interval: Duration,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) relay_key: Option<PublicKey>,
}

fn all_topics() -> Vec<TopicPattern> {
    vec![TopicPattern::default()]
}

fn compare_interval() -> Duration {
    Peer::COMPARE_INTERVAL
}

impl PeerSettings {
    /// The defaults, for the peer at `url`.
    pub(crate) fn at(url: Url) -> Self {
        Self {
            url,
            topics: all_topics(),
            direction: Direction::default(),
            compare_interval: compare_interval(),
            token_file: None,
            ca_file: None,
            relay_key: None,
        }
    }

    /// Reads its files. It sends nothing yet.
    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        ensure!(
            self.url.username().is_empty() && self.url.password().is_none(),
            "the peer's URL holds credentials: put the token into a file"
        );
        let token = self.token_file.as_deref().map(files::read_token).transpose();
        let token = token.context("the peer's token file")?;
        let trust = tls::trusting(self.ca_file.as_deref()).context("the peer's CA file")?;
        let client = Client::new(self.url.clone(), trust, token.as_deref())?;
        Ok(match self.relay_key {
            Some(key) => client.with_relay_key(key),
            None => client,
        })
    }

    fn peer(&self) -> anyhow::Result<Peer> {
        let &Self { direction, compare_interval, .. } = self;
        ensure!(!self.topics.is_empty(), "topics is empty: leave it out for all topics");
        if let Some(local) = self.topics.iter().find(|one| one.as_str().starts_with("local/")) {
            bail!("topics has \"{local}\": remove it, since local/ never travels");
        }
        ensure!(
            (Duration::from_secs(1)..=Duration::from_hours(7 * 24)).contains(&compare_interval),
            "compare_interval = \"{}\": give a time from 1s to 7d",
            humantime::format_duration(compare_interval)
        );
        Ok(Peer {
            client: self.client()?,
            topics: self.topics.clone(),
            direction,
            compare_interval,
        })
    }
}

impl Settings {
    /// Checks the `[[peers]]` entries, and reads the files that they name.
    pub(crate) fn peers(&self) -> anyhow::Result<Vec<Peer>> {
        ensure!(self.peers.len() <= MAX_PEERS, "peers: give {MAX_PEERS} at most");
        let peer = |(index, one): (usize, &PeerSettings)| {
            one.peer().with_context(|| format!("peers[{index}]"))
        };
        self.peers.iter().enumerate().map(peer).collect()
    }
}
