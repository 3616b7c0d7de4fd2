//! The daemon starts and stops the relay.

use std::sync::Arc;

use agora_core::Code;
use agora_core::vault::Operation;
use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, InvalidHeaderName};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use utoipa_axum::routes;

use super::Host;
use crate::api::bodies::{ModuleReportBody, WordBody};
use crate::api::error::{Answer, ApiError};
use crate::api::tokens::{Token, bearer};
use crate::api::{Api, Routes};

pub(super) const MODULE_ID: &str = "agora-service";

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
}

/// Proof that a request is the daemon's: it came by the channel, or shows the lifecycle token.
#[derive(Clone)]
pub(super) struct FromDaemon {
    pub(super) shutdown: CancellationToken,
}

impl FromRequestParts<Arc<Api>> for FromDaemon {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, api: &Arc<Api>) -> Answer<Self> {
        match (request.extensions.remove(), &api.host.lifecycle) {
            (Some(by_channel), _) => Ok(by_channel),
            (None, None) => Err(Code::NotFound.because("no Node calls this relay by HTTP").into()),
            (None, Some(Lifecycle { shutdown, .. })) if api.host.is_daemon(&request.headers) => {
                Ok(Self { shutdown: shutdown.clone() })
            }
            (None, Some(Lifecycle { header, .. })) => Err(Code::Unauthorized
                .because(format!("this needs the lifecycle token in {header}"))
                .into()),
        }
    }
}

/// Read the module report
#[utoipa::path(
    post, path = "/v1/middleware/init", tag = "node", security(("lifecycle_token" = [])),
    responses((status = 200, description = "What this module can do", body = ModuleReportBody))
)]
async fn init(_: FromDaemon) -> Json<Value> {
    let handlers = Operation::ALL.map(|operation| {
        let capability = format!("agora.vault.{operation}");
        json!({ "invoke_path": format!("/v1/middleware/{capability}"), "capability_id": capability })
    });
    Json(json!({
        "schema_version": "v1",
        "module_id": MODULE_ID,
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
    }))
}

/// Shut the relay down
///
/// As on SIGTERM, streams end and requests in progress are answered.
#[utoipa::path(
    post, path = "/shutdownz", tag = "node", security(("lifecycle_token" = [])),
    responses((status = 200, description = "It has begun to", body = WordBody))
)]
async fn shut_down(daemon: FromDaemon) -> Json<Value> {
    daemon.shutdown.cancel();
    Json(json!({ "status": "stopping" }))
}
