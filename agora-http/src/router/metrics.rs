//! Prometheus metrics, for a listener apart from the wire's, whose protocol has no such route.

use agora_router::{RegistryServer, Route, RouterServer};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// The answers that a gate has given.
#[derive(Default)]
pub(super) struct Responses(Family<[(&'static str, String); 2], Counter>);

impl Responses {
    pub(super) fn count(&self, route: Route, status: StatusCode) {
        let operation = route.path().rsplit(':').next().unwrap_or_default();
        let labels = [("route", operation.to_owned()), ("status", status.as_str().to_owned())];
        self.0.get_or_create(&labels).inc();
    }

    fn registry(&self, prefix: &str) -> Registry {
        let mut registry = Registry::with_prefix(prefix);
        registry.register("responses", "Answers, by route and status", self.0.clone());
        registry
    }
}

pub(super) fn of_router(responses: &Responses, server: &RouterServer) -> Response {
    let mut registry = responses.registry("agora_router");
    let (load, limits) = (server.load(), server.limits());
    let accepted = ConstCounter::new(u64::try_from(load.accepted).unwrap_or(u64::MAX));
    registry.register("messages", "Messages appended to the order", accepted);
    for (name, help, used, limit) in [
        ("retained_messages", "Messages kept", load.retained_messages, limits.retained_messages),
        ("retained_bytes", "Their size", load.retained_bytes, limits.retained_bytes),
        ("held_polls", "Polls that wait for a message", load.held_polls, limits.held_polls),
        ("live_nonces", "Requests not yet expired", load.live_nonces, limits.live_nonces),
    ] {
        let gauge = |value| ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX));
        registry.register(name, help, gauge(used));
        registry.register(format!("{name}_limit"), "The capacity for them", gauge(limit.get()));
    }
    render(&registry)
}

pub(super) async fn of_registry(responses: &Responses, server: &RegistryServer) -> Response {
    let Ok(agents) = server.agents().await else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let mut registry = responses.registry("agora_registry");
    registry.register("agents", "Agents that have a card", ConstGauge::new(i64::from(agents)));
    render(&registry)
}

fn render(registry: &Registry) -> Response {
    let mut body = String::new();
    text::encode(&mut body, registry).expect("writing to a String cannot fail");
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, format)], body).into_response()
}
