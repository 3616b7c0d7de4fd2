//! The `[limits]` settings.

use std::net::IpAddr;
use std::num::NonZero;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::reach::Cors;
use crate::ConnectionLimits;

/// What one client, and all of them, may ask. Direct loopback clients and the operator are exempt
/// from the limits for each client.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Whether the two rates below apply.
    pub rate_limits: bool,
    /// For each client.
    pub requests_per_second: NonZero<u32>,
    /// Requests that a rested client may make at once.
    pub request_burst: NonZero<u32>,
    /// For each client, singly or in batches.
    pub records_per_second: NonZero<u32>,
    /// Records that a rested client may submit at once.
    pub record_burst: NonZero<u32>,
    /// Open connections.
    pub max_connections: NonZero<u32>,
    /// Open connections for each client that comes through no proxy, on top of its streams.
    pub max_connections_per_client: NonZero<u32>,
    /// Open streams.
    pub max_streams: u32,
    /// Open streams for each client.
    pub max_streams_per_client: u32,
    /// Reads being answered at once.
    pub max_reads: NonZero<u32>,
    /// For a TLS handshake, for a request's head, and for idling between requests.
    #[serde(with = "humantime_serde")]
    pub header_timeout: Duration,
    /// For a request's whole body.
    #[serde(with = "humantime_serde")]
    pub body_timeout: Duration,
    /// How long a client may leave an answer or a stream unread.
    #[serde(with = "humantime_serde")]
    pub write_timeout: Duration,
    /// The peers whose `X-Forwarded-For` is believed.
    #[serde(skip)]
    pub trusted_proxies: Vec<Network>,
    /// Whose pages may call the API. Unset: those on loopback if the relay is private, else all.
    pub cors: Option<Cors>,
}

impl Default for Limits {
    fn default() -> Self {
        let some = |count| NonZero::new(count).expect("no default is 0");
        let connections = ConnectionLimits::default();
        Self {
            rate_limits: true,
            requests_per_second: some(200),
            request_burst: some(2000),
            records_per_second: some(1000),
            record_burst: some(20_000),
            max_connections: some(16_384),
            max_connections_per_client: some(256),
            max_streams: 12_000,
            max_streams_per_client: 100,
            max_reads: some(512),
            header_timeout: connections.header_timeout,
            body_timeout: Duration::from_mins(1),
            write_timeout: connections.write_timeout,
            trusted_proxies: Vec::new(),
            cors: None,
        }
    }
}

impl Limits {
    /// Lowers the caps to what `descriptors` allow. Streams get three quarters of the
    /// connections at most, so that subscribers cannot keep publishers out.
    #[must_use]
    pub fn within(mut self, descriptors: usize) -> Self {
        let descriptors = u32::try_from(descriptors).unwrap_or(u32::MAX);
        let descriptors = NonZero::new(descriptors).unwrap_or(NonZero::<u32>::MIN);
        self.max_connections = self.max_connections.min(descriptors);
        self.max_streams = self.max_streams.min(self.max_connections.get() / 4 * 3);
        self
    }

    /// The part that a listener enforces.
    pub fn for_listener(&self) -> ConnectionLimits {
        ConnectionLimits {
            max_connections: self.max_connections.get() as usize,
            max_per_client: self.max_connections_per_client.get() as usize
                + self.max_streams_per_client as usize,
            proxies: self.trusted_proxies.iter().map(|proxy| proxy.0).collect(),
            header_timeout: self.header_timeout,
            write_timeout: self.write_timeout,
        }
    }
}

/// An address such as `10.0.0.7`, or a range such as `10.0.0.0/8`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Network(IpNet);

impl Network {
    pub(super) fn contains(self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map(Self).map_err(|_| {
            let expected = &"an address such as 10.0.0.7, or a range such as 10.0.0.0/8";
            de::Error::invalid_value(de::Unexpected::Str(&text), expected)
        })
    }
}
