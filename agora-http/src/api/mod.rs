//! The relay's routes.

mod audit;
mod bodies;
mod comparing;
mod console;
mod downloads;
mod error;
mod extract;
mod gate;
mod host;
mod ingest;
mod limits;
mod logs;
mod matrix;
mod metrics;
mod named_tokens;
mod openapi;
mod operator;
mod pages;
mod prefix;
mod publications;
mod reach;
mod records;
mod retention;
mod selection;
mod status;
mod streams;
mod throttle;
mod tokens;
mod topics;
mod upload;
mod vault;
mod visitor;

use std::sync::Arc;
use std::time::Instant;

use agora_core::ports::{PeerList, TransportControl};
use agora_core::vault::Vault;
use agora_core::{Code, Relay};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Router, middleware};
use tower::Layer;
use utoipa_axum::router::OpenApiRouter;

use self::error::ApiError;
pub use self::host::{Channel, Host, Launch, Lifecycle};
pub use self::limits::{Limits, Network};
use self::metrics::Meters;
use self::reach::Reach;
pub use self::reach::{Cors, Exposure, WebOrigin};
use self::throttle::Throttle;
pub use self::tokens::{ClientToken, Token, Tokens};

const PREFIX: &str = "/v1/agora/";

type Routes = OpenApiRouter<Arc<Api>>;
type Shared = State<Arc<Api>>;

/// What the relay's routes are made of.
pub struct ApiParts {
    /// The relay.
    pub relay: Arc<Relay>,
    /// Its vault.
    pub vault: Arc<Vault>,
    /// The relays that it keeps in step with.
    pub peers: Arc<dyn PeerList>,
    /// Its ties to a Node.
    pub host: Host,
    /// `canonical`, `cache` or `origin`, for the status.
    pub role: &'static str,
    /// `matrix` or `local-sqlite`, for the status.
    pub backend: &'static str,
    /// The tokens that give rights.
    pub tokens: Tokens,
    /// What one client, and all of them, may ask.
    pub limits: Limits,
    /// How the relay stands toward the network.
    pub exposure: Exposure,
}

/// The relay's routes, and what they share.
pub struct Api {
    relay: Arc<Relay>,
    vault: Arc<Vault>,
    peers: Arc<dyn PeerList>,
    host: Host,
    role: &'static str,
    backend: &'static str,
    tokens: Arc<Tokens>,
    reach: Reach,
    public_metrics: bool,
    throttle: Throttle,
    limits: Limits,
    meters: Meters,
    started: Instant,
    rooms: Option<Arc<dyn TransportControl>>,
}

impl Api {
    /// Joins the parts.
    pub fn new(parts: ApiParts) -> Self {
        let ApiParts { relay, vault, peers, host, role, backend, tokens, limits, exposure } = parts;
        let (throttle, meters) = (Throttle::new(&limits), Meters::new());
        Self {
            relay,
            vault,
            peers,
            host,
            role,
            backend,
            tokens: Arc::new(tokens),
            reach: Reach::new(exposure, limits.cors.clone()),
            public_metrics: exposure.public_metrics,
            throttle,
            limits,
            meters,
            started: Instant::now(),
            rooms: None,
        }
    }

    /// Serves the operator's Matrix routes from `rooms`.
    #[must_use]
    pub fn with_rooms(self, rooms: Option<Arc<dyn TransportControl>>) -> Self {
        Self { rooms, ..self }
    }

    /// Who has a token, for a [`Listener`](crate::Listener).
    pub fn ranking(&self) -> crate::Ranking {
        let tokens = self.tokens.clone();
        Box::new(move |headers| tokens.rights(headers).into())
    }

    /// The routes, for a [`Listener`](crate::Listener).
    pub fn into_routes(self) -> Router {
        let api = Arc::new(self);
        let routes = Router::from(routes())
            .merge(console::routes())
            .fallback(async || ApiError::from(Code::NotFound.because("there is no such route")))
            .method_not_allowed_fallback(async || {
                ApiError::from(Code::MethodNotAllowed.because("this route takes other methods"))
            })
            .with_state(api.clone());
        // Around the router and not in it, since the gate rewrites paths.
        Router::new()
            .fallback_service(middleware::from_fn_with_state(api, gate::gate).layer(routes))
    }
}

fn routes() -> Routes {
    Routes::new()
        .merge(ingest::routes())
        .merge(records::routes())
        .merge(pages::routes())
        .merge(streams::routes())
        .merge(topics::routes())
        .merge(comparing::routes())
        .merge(logs::routes())
        .merge(vault::routes())
        .merge(host::routes())
        .merge(operator::routes())
        .merge(named_tokens::routes())
        .merge(publications::routes())
        .merge(retention::routes())
        .merge(matrix::routes())
        .merge(status::routes())
        .merge(metrics::routes())
        .merge(openapi::routes())
}

fn is_for_the_operator(path: &str) -> bool {
    path.strip_prefix(PREFIX).is_some_and(|rest| rest.starts_with("operator/"))
}

/// An answer whose JSON is written already.
fn json_text(text: impl Into<axum::body::Body>) -> Response {
    (
        [(CONTENT_TYPE, const { axum::http::HeaderValue::from_static("application/json") })],
        text.into(),
    )
        .into_response()
}
