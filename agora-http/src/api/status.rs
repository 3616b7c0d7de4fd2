//! How the relay is doing.

use std::collections::BTreeSet;

use agora_core::policy::{Policy, Readers};
use agora_core::ports::{Backlog, PeerReport, StoreError, TransportReport, Usage};
use agora_core::vault::Holdings;
use agora_core::{Activity, Cause, Trouble};
use axum::extract::State;
use axum::{Extension, Json};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::bodies::{StatusBody, WordBody};
use super::error::Answer;
use super::visitor::Visitor;
use super::{Api, Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(status)).routes(routes!(health)).routes(routes!(readiness))
}

/// The figures behind the status and the metrics. None costs more as the store grows.
pub(super) struct Snapshot {
    pub(super) usage: Usage,
    pub(super) vault: Holdings,
    pub(super) backlog: Backlog,
    pub(super) activity: Activity,
    pub(super) transport: Option<TransportReport>,
    pub(super) peers: Vec<PeerReport>,
    /// What needs the operator.
    pub(super) troubles: Vec<Trouble>,
}

impl Snapshot {
    pub(super) async fn take(Api { relay, vault, peers, .. }: &Api) -> Result<Self, StoreError> {
        let backlog = relay.store().backlog().await?;
        let reports = join_all(relay.transports().iter().map(|one| one.report())).await;
        let mut troubles = [relay.troubles(&backlog), vault.troubles()].concat();
        troubles.extend(reports.iter().flat_map(|report| report.troubles.clone()));
        let peers = peers.reports();
        troubles.extend(peers.iter().filter_map(PeerReport::trouble));
        Ok(Self {
            usage: relay.store().usage().await?,
            vault: vault.holdings().await?,
            backlog,
            activity: relay.activity(),
            transport: reports.into_iter().next(),
            peers,
            troubles,
        })
    }

    pub(super) fn causes(&self) -> BTreeSet<Cause> {
        self.troubles.iter().map(|trouble| trouble.cause).collect()
    }
}

/// Read the relay's status
///
/// Without a token, lists are replaced by `{"count":…,"redacted":true}`. `causes`, `storage`,
/// `vault`, `activity` and `outbox` are for token holders and direct loopback clients.
#[utoipa::path(
    get, path = "/v1/agora/status", tag = "status",
    responses((status = 200, description = "The status", body = StatusBody))
)]
async fn status(State(api): Shared, Extension(visitor): Extension<Visitor>) -> Answer<Json<Value>> {
    let view = View { trusted: api.relay.tokens().trusts(visitor.caller.rights) };
    let mut snapshot = Snapshot::take(&api).await?;
    let causes = snapshot.causes();
    let attention: Vec<_> = snapshot.troubles.iter().map(|trouble| &trouble.message).collect();
    if let Some(sweep) = snapshot.activity.last_sweep.as_mut().filter(|_| !view.trusted) {
        sweep.error = sweep.error.take().map(|_| "redacted".to_owned());
    }
    let transport = snapshot.transport.map(|report| {
        let details = if view.trusted { report.details } else { json!({ "redacted": true }) };
        json!({ "name": report.name, "connected": report.connected, "details": details })
    });
    let passport = api.host.passport(view.trusted);
    let mut status = json!({
        "status": if attention.is_empty() { "ok" } else { "degraded" },
        "attention": view.list(&attention),
        "relay_id": api.relay.id(),
        "relay_key": api.relay.public_key(),
        "witness_vkey": api.relay.witness_key(),
        "witnesses": view.list(&api.relay.witnesses()),
        "role": api.role,
        "backend": api.backend,
        "version": env!("CARGO_PKG_VERSION"),
        "time": api.relay.now(),
        "uptime_secs": api.started.elapsed().as_secs(),
        "caller": api.introduce(visitor),
        "operator_visibility": view.settings(&api, &api.relay.policy(), transport.as_ref(), &passport),
        "transport": transport,
        "passport": passport,
    });
    if view.trusted {
        status["peers"] = json!(snapshot.peers);
    }
    if api.shows_totals(visitor) {
        status["causes"] = json!(causes);
        status["storage"] = storage(&api, snapshot.usage, view).await?;
        status["vault"] = json!(snapshot.vault);
        status["activity"] = json!(snapshot.activity);
        status["outbox"] = json!(snapshot.backlog);
    }
    Ok(Json(status))
}

async fn storage(api: &Api, usage: Usage, view: View) -> Result<Value, StoreError> {
    let (mut storage, disk) = (json!(usage), api.relay.store().disk().await?);
    (storage["disk_bytes"], storage["disk"]) = (json!(disk.total()), json!(disk));
    // It names protected topics too.
    if view.trusted {
        storage["largest_topics"] = json!(api.relay.store().largest_topics().await?);
    }
    Ok(storage)
}

#[derive(Clone, Copy)]
struct View {
    trusted: bool,
}

impl View {
    fn list(self, items: &[impl Serialize]) -> Value {
        if self.trusted { json!(items) } else { json!({ "count": items.len(), "redacted": true }) }
    }

    /// The rules in force. This explains refusals, and grants nothing.
    fn settings(
        self,
        api: &Api,
        policy: &Policy,
        transport: Option<&Value>,
        passport: &Value,
    ) -> Value {
        let Policy { nym, acl, retention, .. } = policy;
        let mut limits = json!(api.limits);
        if let Some(origins) = limits["cors"].as_array() {
            limits["cors"] = self.list(origins);
        }
        json!({
            "redacted": !self.trusted,
            "relay_endpoint": { "relay_id": api.relay.id(), "role": api.role, "api": super::PREFIX },
            "namespace_policy": {
                "private": "refused",
                "local": if api.relay.keeps_local_topics() { "direct-loopback-only" } else { "refused" },
                "owners_enforced": policy.enforce_namespaces,
            },
            "topic_acl": {
                "rules": self.list(acl),
                "rules_needing_a_token": acl.iter().filter(|rule| rule.read == Some(Readers::Token)).count(),
                "blocked_authors": { "count": policy.blocked_authors.len() },
            },
            "authority_roots": {
                "trusted_councils": self.list(&nym.trusted_councils),
                "trusted_moderators": self.list(&policy.trusted_moderators),
                "witness_for": self.list(&policy.witness_for),
                "vault_issuers": self.list(&policy.vault.trusted_issuers),
                "revoked": { "count": policy.revoked.count() },
            },
            "strict_gates": {
                "withdrawals": policy.withdrawals,
                "strict_parent_refs": policy.strict_parent_refs,
                "clock_skew_secs": policy.clock_skew.as_secs(),
                "nym_kinds": nym.kinds,
                "scoped_claims": policy.scoped_claims.enabled,
                "content_schemas": policy.contracts.names().count(),
            },
            "replication": {
                "backend": api.backend,
                "share_protected_topics": self.list(&policy.share_protected_topics),
                "transport": transport.map(|report| &report["name"]),
                "connected": transport.map(|report| &report["connected"]),
            },
            "http_limits": limits,
            "trusted_proxies": self.list(&api.limits.trusted_proxies),
            "rate_limit_persistence": "memory",
            "retention": {
                "rules": self.list(&retention.rules),
                "max_bytes": retention.max_bytes,
                "sweep_interval_secs": retention.sweep_interval.as_secs(),
            },
            "passport": { "state": passport["state"] },
            "client_auth": { "required": api.tokens.client.is_some() },
        })
    }
}

/// Ask whether the process answers
#[utoipa::path(
    get, path = "/healthz", tag = "status",
    responses((status = 200, description = "It does", body = WordBody))
)]
async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

/// Ask whether the relay can serve reads
///
/// A full disk or an absent homeserver leaves it ready. The status tells of those.
#[utoipa::path(
    get, path = "/readyz", tag = "status",
    responses((status = 200, description = "It can", body = WordBody))
)]
async fn readiness(State(api): Shared) -> Answer<Json<Value>> {
    api.relay.store().usage().await?;
    Ok(health().await)
}
