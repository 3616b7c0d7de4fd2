//! What a relay replicates, and how.

use std::collections::HashSet;
use std::time::Duration;

use agora_core::Topic;
use ruma_common::OwnedServerName;

use crate::carrier::CarrierVersion;

/// Which rooms a relay reads. In every role it publishes what is submitted to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Those of the listed topics, and of the topics that it writes to.
    Canonical,
    /// The same, and those of the topics that its clients read.
    Cache,
    /// None.
    Origin,
}

/// The settings of [`Matrix`](crate::Matrix).
#[derive(Clone, Debug)]
pub struct Config {
    /// Which rooms the relay reads.
    pub role: Role,
    /// The name that its events give as their origin.
    pub relay_id: String,
    /// The server name in the aliases of the rooms that it writes and reads.
    pub domain: OwnedServerName,
    /// Further server names, under which it only reads.
    pub peer_domains: Vec<OwnedServerName>,
    /// The topics that it follows from the start, unless it is an origin.
    pub topics: Vec<Topic>,
    /// The kind of event that new publications become.
    pub write_version: CarrierVersion,
    /// The longest `Retry-After` on a history request that is waited out without an operator.
    pub max_retry_after: Duration,
    /// How many topics a cache follows only because they were read.
    pub max_read_topics: u32,
}

impl Config {
    pub(crate) fn reads(&self) -> bool {
        self.role != Role::Origin
    }

    /// The server names under which each followed topic has a room, each once.
    pub(crate) fn domains(&self) -> Vec<String> {
        let peers = self.peer_domains.iter().filter(|_| self.reads());
        let mut known = HashSet::new();
        let all = [&self.domain].into_iter().chain(peers);
        all.filter(|domain| known.insert(*domain)).map(ToString::to_string).collect()
    }
}
