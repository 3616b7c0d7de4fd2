//! The Router's and the Registry's routes.
//!
//! Their protocol fixes every status and body, so they get a listener of their own and none of the
//! relay's middleware.

mod gate;
mod metrics;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agora_router::{Refusal, RegistryServer, Route, RouterServer};
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{any, get};
use gate::{Gate, health, refuse};

use crate::{ConnectionLimits, Listener};

const HEALTH_PATH: &str = "/healthz";
const METRICS_PATH: &str = "/metrics";
const MAX_REGISTRY_REQUESTS: usize = 256;

/// A slow reader of a large batch holds its memory for this long at most.
const WRITE_TIME: Duration = Duration::from_secs(30);

/// A server's routes, for two listeners.
pub struct Routes {
    /// The protocol's.
    pub wire: axum::Router,
    /// `/metrics`, which asks for no credentials.
    pub metrics: axum::Router,
}

struct App<S> {
    gate: Gate,
    server: S,
}

type RouterApp = State<Arc<App<RouterServer>>>;
type RegistryApp = State<Arc<App<Arc<RegistryServer>>>>;

/// A listener for either set of routes. Past `max_connections` it refuses in the protocol's words.
pub fn bind(address: SocketAddr, max_connections: usize) -> io::Result<Listener> {
    let limits = ConnectionLimits {
        max_connections,
        // A Router is told of no proxies, so one address may well stand for many agents.
        max_per_client: max_connections.div_ceil(2),
        write_timeout: WRITE_TIME,
        ..ConnectionLimits::default()
    };
    Ok(Listener::bind(address, limits)?.refusing_with(|| refuse(Refusal::Overloaded)))
}

/// The Router's send, poll and health routes.
pub fn router_routes(server: RouterServer) -> Routes {
    let gate = Gate::new(server.limits().requests.get(), server.limits().batch_bytes.get());
    let app = Arc::new(App { gate, server });
    // `any`, because axum's own method routing would take HEAD for GET and answer in other words.
    let wire = axum::Router::new()
        .route(Route::Send.path(), any(send))
        .route(Route::Poll.path(), any(poll))
        .route(HEALTH_PATH, any(router_health))
        .fallback(async || refuse(Refusal::NotFound))
        .with_state(app.clone());
    Routes {
        wire,
        metrics: axum::Router::new().route(METRICS_PATH, get(router_metrics)).with_state(app),
    }
}

/// The Registry's register, look-up and health routes.
pub fn registry_routes(server: Arc<RegistryServer>) -> Routes {
    let app = Arc::new(App { gate: Gate::new(MAX_REGISTRY_REQUESTS, 0), server });
    let wire = axum::Router::new()
        .route(Route::Register.path(), any(register))
        .route(Route::Lookup.path(), any(lookup))
        .route(HEALTH_PATH, any(registry_health))
        .fallback(async || refuse(Refusal::NotFound))
        .with_state(app.clone());
    Routes {
        wire,
        metrics: axum::Router::new().route(METRICS_PATH, get(registry_metrics)).with_state(app),
    }
}

async fn send(State(app): RouterApp, request: Request) -> Response {
    let App { gate, server } = &*app;
    gate.pass(Route::Send, request, async |fields, body, _| server.send(&fields, &body).await).await
}

async fn poll(State(app): RouterApp, request: Request) -> Response {
    let App { gate, server } = &*app;
    gate.pass(Route::Poll, request, async |fields, body, permit| {
        server.poll_if(&fields, &body, |agent| gate.admit(permit, agent)).await
    })
    .await
}

async fn router_health(State(app): RouterApp, request: Request) -> Response {
    health(request, async { app.server.is_ready() }).await
}

async fn router_metrics(State(app): RouterApp) -> Response {
    metrics::of_router(&app.gate.responses, &app.server)
}

async fn register(State(app): RegistryApp, request: Request) -> Response {
    let App { gate, server } = &*app;
    gate.pass(Route::Register, request, async |fields, body, _| {
        server.register(&fields, &body).await
    })
    .await
}

async fn lookup(State(app): RegistryApp, request: Request) -> Response {
    let App { gate, server } = &*app;
    gate.pass(Route::Lookup, request, async |fields, body, _| server.lookup(&fields, &body).await)
        .await
}

async fn registry_health(State(app): RegistryApp, request: Request) -> Response {
    health(request, app.server.is_ready()).await
}

async fn registry_metrics(State(app): RegistryApp) -> Response {
    metrics::of_registry(&app.gate.responses, &app.server).await
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio_util::sync::CancellationToken;

    use super::*;

    #[tokio::test]
    async fn a_connection_past_the_cap_gets_the_protocols_own_refusal() {
        let listener = bind(([127, 0, 0, 1], 0).into(), 0).unwrap();
        let connecting = tokio::net::TcpStream::connect(listener.local_addr().unwrap());
        tokio::spawn(listener.serve(axum::Router::new(), CancellationToken::new()));

        let (mut stream, mut response) = (connecting.await.unwrap(), String::new());
        stream.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").await.unwrap();
        stream.read_to_string(&mut response).await.unwrap();
        let (status, body) = Refusal::Overloaded.encode();
        assert!(response.starts_with(&format!("HTTP/1.1 {status}\r\n")), "{response}");
        assert!(response.contains("content-type: application/json") && response.ends_with(&body));
    }
}
