//! Every key of the configuration, with its default.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use agora_core::policy::{
    AclRule, NymPolicy, Policy, Retention, RevokedId, Rules, ScopedClaimPolicy, Withdrawals,
};
use agora_core::vault::VaultPolicy;
use agora_core::{Author, TopicPattern};
use agora_http::{Limits, Network};
use agora_matrix::{OwnedServerName, Sender, WriteVersion};
use anyhow::ensure;
use serde::{Deserialize, Serialize};
use url::Url;

use super::PeerSettings;

pub(crate) const DEFAULT_DATA_DIR: &str = "agora-data";

/// A key that ends in `_file` or `_dir` is a path, and in a file it is relative to that file.
#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) backend: Backend,
    pub(crate) role: Role,
    pub(crate) relay_id: Option<String>,
    pub(crate) data_dir: PathBuf,
    pub(crate) listen: SocketAddr,
    pub(crate) tls_certificate_file: Option<PathBuf>,
    pub(crate) tls_key_file: Option<PathBuf>,
    pub(crate) trusted_proxies: Vec<Network>,
    pub(crate) public_metrics: bool,
    pub(crate) canonical_topics: Vec<TopicPattern>,
    pub(crate) signing_key_file: Option<PathBuf>,

    pub(crate) relay_domain: Option<OwnedServerName>,
    pub(crate) peer_relay_domains: Vec<OwnedServerName>,
    pub(crate) matrix_homeserver_url: Option<Url>,
    pub(crate) matrix_access_token_file: Option<PathBuf>,
    pub(crate) matrix_ca_file: Option<PathBuf>,
    pub(crate) matrix_carrier_write_version: WriteVersion,
    pub(crate) matrix_history_max_retry_after_ms: u64,
    pub(crate) matrix_cache_max_topics: u32,
    pub(crate) matrix_blocked_senders: Vec<Sender>,
    pub(crate) matrix_new_rooms_per_hour: u32,

    pub(crate) upstream_url: Option<Url>,
    pub(crate) upstream_token_file: Option<PathBuf>,
    pub(crate) upstream_ca_file: Option<PathBuf>,
    pub(crate) upstream_max_unlisted_topics: usize,
    pub(crate) peers: Vec<PeerSettings>,

    #[serde(with = "humantime_serde")]
    pub(crate) clock_skew: Duration,
    pub(crate) strict_parent_refs: bool,
    pub(crate) enforce_namespaces: bool,
    pub(crate) revoked: Vec<RevokedId>,
    pub(crate) blocked_authors: Vec<Author>,
    pub(crate) trusted_moderators: Vec<Author>,
    pub(crate) share_protected_topics: Rules<TopicPattern>,
    pub(crate) search_topics: Rules<TopicPattern>,
    pub(crate) withdrawals: Withdrawals,
    pub(crate) witness_for: Vec<agora_core::PublicKey>,
    pub(super) witnesses: Vec<super::witnesses::WitnessSettings>,
    pub(crate) schemas_dir: Option<PathBuf>,
    pub(crate) nym: NymPolicy,
    pub(crate) retention: Retention,
    pub(crate) acl: Rules<AclRule>,
    pub(crate) scoped_claims: ScopedClaimPolicy,
    pub(crate) vault: VaultPolicy,
    pub(crate) limits: Limits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backend {
    /// Replicate through a Matrix homeserver
    Matrix,
    /// Keep records here, or mirror another relay over HTTP
    LocalSqlite,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Canonical,
    Cache,
    Origin,
}

impl Backend {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Matrix => "matrix",
            Self::LocalSqlite => "local-sqlite",
        }
    }
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Canonical => "canonical",
            Self::Cache => "cache",
            Self::Origin => "origin",
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        let policy = Policy::default();
        Self {
            backend: Backend::Matrix,
            role: Role::Canonical,
            relay_id: None,
            data_dir: DEFAULT_DATA_DIR.into(),
            listen: (Ipv4Addr::LOCALHOST, 47991).into(),
            tls_certificate_file: None,
            tls_key_file: None,
            trusted_proxies: Vec::new(),
            public_metrics: false,
            canonical_topics: Vec::new(),
            relay_domain: None,
            peer_relay_domains: Vec::new(),
            matrix_homeserver_url: None,
            matrix_access_token_file: None,
            matrix_ca_file: None,
            matrix_carrier_write_version: WriteVersion::V2,
            matrix_history_max_retry_after_ms: 300_000,
            matrix_cache_max_topics: 1000,
            matrix_blocked_senders: Vec::new(),
            matrix_new_rooms_per_hour: 100,
            signing_key_file: None,
            upstream_url: None,
            upstream_token_file: None,
            upstream_ca_file: None,
            upstream_max_unlisted_topics: 64,
            peers: Vec::new(),
            clock_skew: policy.clock_skew,
            strict_parent_refs: policy.strict_parent_refs,
            enforce_namespaces: policy.enforce_namespaces,
            revoked: Vec::new(),
            blocked_authors: Vec::new(),
            share_protected_topics: policy.share_protected_topics,
            search_topics: vec![TopicPattern::default()].into(),
            withdrawals: policy.withdrawals,
            trusted_moderators: policy.trusted_moderators,
            witness_for: policy.witness_for,
            witnesses: Vec::new(),
            schemas_dir: None,
            nym: policy.nym,
            retention: policy.retention,
            acl: policy.acl,
            scoped_claims: policy.scoped_claims,
            vault: policy.vault,
            limits: Limits::default(),
        }
    }
}

impl Settings {
    /// The rules that no single value's type can hold.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        if let Some(id) = &self.relay_id {
            ensure!(
                (1..=256).contains(&id.len()) && !id.contains(char::is_control),
                "relay_id = {id:?}: give 1 to 256 bytes without control characters"
            );
        }
        ensure!(
            self.tls_certificate_file.is_some() == self.tls_key_file.is_some(),
            "tls_certificate_file and tls_key_file go together: set both, or neither"
        );
        if let Some(url) = &self.upstream_url {
            ensure!(
                url.username().is_empty() && url.password().is_none(),
                "upstream_url holds credentials: put the token into upstream_token_file"
            );
            ensure!(
                self.backend == Backend::LocalSqlite && self.role == Role::Cache,
                "upstream_url = \"{url}\" makes a mirror: \
                 set backend = \"local-sqlite\" and role = \"cache\" too"
            );
        }
        let is_local = |pattern: &&TopicPattern| pattern.as_str().starts_with("local/");
        if let Some(topic) = self.canonical_topics.iter().find(is_local) {
            anyhow::bail!(
                "canonical_topics has \"{topic}\": remove it, since local/ never travels"
            );
        }
        for (key, span) in [
            ("retention.sweep_interval", self.retention.sweep_interval),
            ("limits.header_timeout", self.limits.header_timeout),
            ("limits.body_timeout", self.limits.body_timeout),
            ("limits.write_timeout", self.limits.write_timeout),
        ] {
            ensure!(
                (Duration::from_millis(100)..=Duration::from_hours(7 * 24)).contains(&span),
                "{key} = \"{}\": give a time from 100ms to 7d",
                humantime::format_duration(span)
            );
        }
        self.acl.check().and_then(|()| self.retention.check()).map_err(anyhow::Error::msg)
    }
}
