//! What a relay replicates, and how.

use std::collections::HashSet;
use std::time::Duration;

use agora_core::TopicPattern;
use ruma_common::{OwnedServerName, OwnedUserId, UserId};
use serde::{Deserialize, Serialize};

use crate::carrier::WriteVersion;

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
    pub topics: Vec<TopicPattern>,
    /// The kind of event that new publications become.
    pub write_version: WriteVersion,
    /// The longest `Retry-After` on a history request that is waited out without an operator.
    pub max_retry_after: Duration,
    /// How many topics a cache follows only because they were read.
    pub max_read_topics: u32,
    /// Whose events are rejected.
    pub blocked_senders: Vec<Sender>,
    /// How many rooms clients' writes may create in an hour.
    pub new_rooms_per_hour: u32,
    /// The least pause between two comparisons of the records with the rooms. Visits and
    /// announcements keep to multiples of it. A relay runs at [`Config::PACE`].
    pub pace: Duration,
}

/// An account, or every account of a server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Sender {
    /// This account.
    User(OwnedUserId),
    /// Those of this server. A name without a port stands for every port.
    Server(OwnedServerName),
}

impl Sender {
    pub(crate) fn covers(&self, user: &str) -> bool {
        match self {
            Self::User(blocked) => blocked.as_str() == user,
            Self::Server(blocked) => UserId::parse(user).is_ok_and(|user| {
                let home = user.server_name();
                home.host().eq_ignore_ascii_case(blocked.host())
                    && blocked.port().is_none_or(|port| home.port() == Some(port))
            }),
        }
    }
}

impl TryFrom<String> for Sender {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let sender = text.parse().map(Self::User).or_else(|_| text.parse().map(Self::Server));
        sender
            .map_err(|_| format!("{text:?} is neither like @name:example.org nor like example.org"))
    }
}

impl From<Sender> for String {
    fn from(sender: Sender) -> Self {
        match sender {
            Sender::User(user) => user.to_string(),
            Sender::Server(server) => server.to_string(),
        }
    }
}

impl Config {
    /// The [`pace`](Self::pace) at which a difference shows within two minutes for a hundred rooms.
    pub const PACE: Duration = Duration::from_secs(5);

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
