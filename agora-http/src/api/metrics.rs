//! Prometheus metrics. No label carries a client's text, so their number is bounded.

use std::time::Instant;

use agora_core::Cause;
use agora_core::ports::{Disk, Gauge, PeerState};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{self, ConstGauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::error::Answer;
use super::status::Snapshot;
use super::{Api, Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// What only the HTTP layer can count.
pub(super) struct Meters {
    responses: Family<[(&'static str, u16); 1], Counter>,
    ingest_seconds: Histogram,
}

impl Meters {
    pub(super) fn new() -> Self {
        let ingest_seconds = Histogram::new(exponential_buckets(0.000_25, 2.0, 15));
        Self { responses: Family::default(), ingest_seconds }
    }

    pub(super) fn count_response(&self, status: StatusCode) {
        self.responses.get_or_create(&[("status", status.as_u16())]).inc();
    }

    pub(super) fn time_ingest(&self, started: Instant) {
        self.ingest_seconds.observe(started.elapsed().as_secs_f64());
    }
}

/// Scrape the metrics
///
/// For token holders and direct loopback clients, unless `public_metrics` is set.
#[utoipa::path(
    get, path = "/metrics", tag = "status",
    responses((status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text"))
)]
async fn metrics(State(api): Shared) -> Answer {
    let snapshot = Snapshot::take(&api).await?;
    let disk = api.relay.store().disk().await?;
    let mut registry = Registry::with_prefix("agora");
    register_counters(&mut registry, &api.meters, &snapshot);
    let degraded = Family::<[(&str, String); 1], gauge::Gauge>::default();
    for cause in snapshot.causes() {
        degraded.get_or_create(&[("cause", cause.to_string())]).set(1);
    }
    registry.register("degraded", "1 for each cause that keeps the status from ok", degraded);
    let peers = Family::<[(&str, &str); 1], gauge::Gauge>::default();
    for (state, name) in [
        (PeerState::InStep, "in-step"),
        (PeerState::CatchingUp, "catching-up"),
        (PeerState::Differs, "differs"),
        (PeerState::Unreachable, "unreachable"),
    ] {
        let count = snapshot.peers.iter().filter(|peer| peer.state == state).map(|_| 1).sum();
        peers.get_or_create(&[("state", name)]).set(count);
    }
    registry.register("peers", "Peers, and a mirror's upstream, by state", peers);
    for Gauge { name, help, value } in gauges(&api, snapshot, disk) {
        registry.register(name, help, ConstGauge::new(value));
    }
    let mut body = String::new();
    text::encode(&mut body, &registry).expect("writing to a String cannot fail");
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, format)], body).into_response())
}

fn register_counters(registry: &mut Registry, meters: &Meters, snapshot: &Snapshot) {
    let activity = &snapshot.activity;
    for (name, help, count) in [
        ("records_stored", "New records, from any source", activity.stored),
        ("records_duplicate", "Records offered that were there already", activity.duplicates),
        ("records_withdrawn", "Records that their authors took back", activity.withdrawn),
        ("records_evicted", "Records that retention removed", activity.evicted.records),
        ("sweeps", "Retention sweeps", activity.sweeps),
        ("checkpoints_signed", "Checkpoints of this relay's logs", activity.checkpoints_signed),
        (
            "checkpoints_cosigned",
            "Checkpoints cosigned as a witness",
            activity.checkpoints_cosigned,
        ),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }
    let refused = Family::<[(&str, &str); 1], Counter>::default();
    for (code, count) in &activity.refused {
        refused.get_or_create(&[("reason", code.as_str())]).inc_by(*count);
    }
    registry.register("records_refused", "Records refused, by error code", refused);
    registry.register("http_responses", "Answers, by status", meters.responses.clone());
    let help = "Time from a single record's arrival to its being on disk";
    registry.register("ingest_seconds", help, meters.ingest_seconds.clone());
}

#[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every value as a double")]
fn gauges(api: &Api, snapshot: Snapshot, disk: Disk) -> Vec<Gauge> {
    let is_failing = !snapshot.causes().is_disjoint(&[Cause::DiskFull, Cause::StoreFailing].into());
    let Snapshot { usage, vault, backlog, activity, transport, troubles, .. } = snapshot;
    let waited = backlog.oldest_pending_at.map(|since| api.relay.now().duration_since(since));
    let counts = [
        (
            "attention",
            "Things that need the operator; the status names them",
            troubles.len() as u64,
        ),
        ("uptime_seconds", "Time since the start", api.started.elapsed().as_secs()),
        ("store_failing", "1 while writes fail, as on a full disk", is_failing.into()),
        ("store_records", "Records held", usage.held.records),
        ("store_record_bytes", "The size of their canonical forms", usage.held.bytes),
        ("store_disk_bytes", "The size of the database and its log", disk.records_bytes),
        ("vault_disk_bytes", "The size of the vault's database and its log", disk.vault_bytes),
        ("disk_bytes", "The size of the whole data directory", disk.total()),
        ("disk_free_bytes", "What its file system has left", disk.free_bytes),
        ("store_topics", "Topics that hold records", usage.topics),
        ("vault_entries", "Vault entries, without deleted ones", vault.entries),
        ("vault_bytes", "The size of their canonical forms", vault.bytes),
        ("subscribers", "Open streams", activity.subscribers),
        ("outbox_pending", "Records that wait to be passed on", backlog.pending),
        ("outbox_blocked", "Records that wait for the operator's retry", backlog.blocked),
        ("outbox_rejected", "Records that cannot be passed on", backlog.rejected_permanent),
    ];
    let mut gauges =
        counts.map(|(name, help, count)| Gauge { name, help, value: count as f64 }).to_vec();
    gauges.push(Gauge {
        name: "replication_lag_seconds",
        help: "How long the oldest pending record has waited",
        value: waited.map_or(0.0, |waited| waited.as_secs_f64().max(0.0)),
    });
    gauges.push(Gauge {
        name: "last_sweep_seconds",
        help: "How long the last retention sweep took",
        value: activity.last_sweep.map_or(0.0, |sweep| sweep.seconds),
    });
    if let Some(report) = transport {
        let help = "1 while the homeserver or the upstream relay answers";
        gauges.push(Gauge {
            name: "transport_connected",
            help,
            value: u8::from(report.connected).into(),
        });
        gauges.extend(report.gauges);
    }
    gauges
}
