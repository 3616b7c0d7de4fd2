//! The daemon starts and stops the relay.

use agora_core::Code;
use agora_core::vault::Operation;
use axum::Json;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, InvalidHeaderName};
use axum::http::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use utoipa_axum::routes;

use super::Host;
use crate::api::error::Answer;
use crate::api::tokens::{Token, bearer};
use crate::api::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(init)).routes(routes!(shut_down))
}

/// The token by which the relay knows its daemon. It opens no other route, and no other token
/// opens the daemon's.
pub struct Lifecycle {
    token: Token,
    header: HeaderName,
    shutdown: CancellationToken,
}

impl Lifecycle {
    /// `token` comes in `header`, which is `Authorization` by default, and may cancel `shutdown`.
    pub fn new(
        token: Token,
        header: Option<&str>,
        shutdown: CancellationToken,
    ) -> Result<Self, InvalidHeaderName> {
        let header = header.map_or(Ok(AUTHORIZATION), str::parse)?;
        Ok(Self { token, header, shutdown })
    }
}

impl Host {
    pub(in crate::api) fn is_daemon(&self, headers: &HeaderMap) -> bool {
        self.lifecycle.as_ref().is_some_and(|Lifecycle { token, header, .. }| {
            let as_bearer = bearer(headers).filter(|_| header == AUTHORIZATION);
            let shown = as_bearer.or(headers.get(header).map(AsRef::as_ref));
            shown.is_some_and(|shown| token.matches(shown))
        })
    }

    /// Refuses everyone but the daemon.
    pub(super) fn check_daemon(&self, headers: &HeaderMap) -> Answer<&Lifecycle> {
        match &self.lifecycle {
            None => Err(Code::NotFound.because("no Node supervises this relay").into()),
            Some(lifecycle) if self.is_daemon(headers) => Ok(lifecycle),
            Some(Lifecycle { header, .. }) => Err(Code::Unauthorized
                .because(format!("this needs the lifecycle token in {header}"))
                .into()),
        }
    }
}

/// Read the module report
#[utoipa::path(
    post, path = "/v1/middleware/init", tag = "node", security(("lifecycle_token" = [])),
    responses((status = 200, description = "What this module can do", body = Object))
)]
async fn init(State(api): Shared, headers: HeaderMap) -> Answer<Json<Value>> {
    api.host.check_daemon(&headers)?;
    let handlers = Operation::ALL.map(|operation| {
        let capability = format!("agora.vault.{operation}");
        json!({ "invoke_path": format!("/v1/middleware/{capability}"), "capability_id": capability })
    });
    Ok(Json(json!({
        "schema_version": "v1",
        "module_id": "agora-service",
        "module_name": "Agora",
        "module_description": "A relay for signed, content-addressed JSON records",
        "capabilities": [{ "capability_id": "agora.relay", "class": "other" }],
        "operator_surfaces": [{
            "surface_id": "agora",
            "label": "Agora",
            "rendering": "server-html",
            "entry_path": "./",
        }],
        "host_capability_handlers": handlers,
    })))
}

/// Shut the relay down
///
/// As on SIGTERM, streams end and requests in progress are answered.
#[utoipa::path(
    post, path = "/shutdownz", tag = "node", security(("lifecycle_token" = [])),
    responses((status = 200, description = "It has begun to", body = Object))
)]
async fn shut_down(State(api): Shared, headers: HeaderMap) -> Answer<Json<Value>> {
    api.host.check_daemon(&headers)?.shutdown.cancel();
    Ok(Json(json!({ "status": "stopping" })))
}
