//! The daemon's requests, put to the routes that serve them over HTTP.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use agora_core::{Code, Refusal, b64, quoted};
use axum::Router;
use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::ConnectInfo;
use axum::http::header::HOST;
use axum::http::{HeaderValue, Request, StatusCode, request};
use axum::response::Response;
use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;
use tower::ServiceExt;

use super::wire::{CALL, Frame, Operation, Payload};
use crate::api::error::status_of;
use crate::api::host::lifecycle::FromDaemon;

const HTTP_REQUEST: &str = "middleware-module-http-request.v1";
const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 32;
const MAX_HEADER_BYTES: usize = 2048;

#[derive(Deserialize)]
struct Invocation {
    #[serde(rename = "capability/id")]
    capability: String,
    request: Box<RawValue>,
}

#[derive(Deserialize)]
struct HttpRequest {
    method: String,
    path: String,
    query: String,
    headers: BTreeMap<String, String>,
    body: String,
    #[serde(rename = "caller/scope")]
    scope: String,
}

#[derive(Clone)]
pub(super) struct Bridge {
    pub(super) routes: Router,
    pub(super) daemon: FromDaemon,
}

impl Bridge {
    pub(super) async fn answer(&self, request: &Frame) -> Result<Payload, Refusal> {
        match request.operation {
            Operation::Init => {
                let text = self.handle("init", String::new()).await?;
                Ok(Payload { schema: "middleware-module-report.v1", text })
            }
            Operation::Invoke => {
                let Invocation { capability, request } = payload_of(request, CALL)?;
                if !capability.starts_with("agora.vault.") {
                    return Err(Code::NotFound.because("the module report has no such handler"));
                }
                let result = self.handle(&capability, request.get().to_owned()).await?;
                Ok(Payload::succeeded(format!("{capability}.response.v1"), result))
            }
            _ => self.relay_http(payload_of(request, HTTP_REQUEST)?).await,
        }
    }

    async fn handle(&self, name: &str, body: String) -> Result<Box<RawValue>, Refusal> {
        let head = Request::post(format!("/v1/middleware/{name}")).extension(self.daemon.clone());
        let (mut head, body) = self.route(head, body.into()).await?.into_parts();
        if let Some(refusal) = head.extensions.remove() {
            return Err(refusal);
        }
        serde_json::from_slice(&whole(body).await?)
            .map_err(|error| Code::Internal.because(error.to_string()))
    }

    async fn relay_http(&self, request: HttpRequest) -> Result<Payload, Refusal> {
        let HttpRequest { method, path, query, headers, body, scope } = request;
        let head = Request::builder().method(method.as_str()).uri(format!("{path}?{query}"));
        let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let head = match scope.as_str() {
            "host" => head.extension(self.daemon.clone()),
            "operator" => head,
            // They would pass for clients on this machine, who may read local topics.
            _ => return Err(Code::OriginDenied.because("the channel serves the Node's operator")),
        };
        let body = b64::decode(&body).ok_or_else(|| invalid("the body is not base64url"))?;
        let (head, body) = self.route(head, body.into()).await?.into_parts();
        let headers = head.headers.iter().filter_map(|(name, value)| {
            Some((name.as_str(), value.to_str().ok().filter(|_| value.len() <= MAX_HEADER_BYTES)?))
        });
        let headers: BTreeMap<_, _> = headers.take(MAX_HEADERS).collect();
        if headers.len() < head.headers.keys_len() {
            return Err(too_large());
        }
        Ok(http_response(head.status, &headers, &whole(body).await?))
    }

    /// The daemon is on this machine, and passes the gate as it would on a loopback socket.
    async fn route(&self, head: request::Builder, body: Body) -> Result<Response, Refusal> {
        let head = head.extension(ConnectInfo(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))));
        let mut request = head.body(body).map_err(|error| invalid(&error.to_string()))?;
        request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
        let Ok(response) = self.routes.clone().oneshot(request).await;
        Ok(response)
    }
}

/// `refusal`, in the form that answers `operation`.
pub(super) fn refused(operation: Operation, id: &str, refusal: &Refusal) -> Payload {
    let status = status_of(refusal.code());
    if operation == Operation::Http {
        let headers = [("content-type", "application/json")].into();
        return http_response(status, &headers, json!(refusal).to_string().as_bytes());
    }
    Payload::failed(id, status, &refusal.code().as_str().replace('/', "."), refusal.message())
}

pub(super) fn too_large() -> Refusal {
    Code::PayloadTooLarge.because("the answer does not fit the channel: use the relay's listener")
}

fn invalid(problem: &str) -> Refusal {
    Code::InvalidQuery.because(problem)
}

fn payload_of<T: DeserializeOwned>(frame: &Frame, schema: &str) -> Result<T, Refusal> {
    let payload = serde_json::from_str(frame.payload.get()).ok();
    payload.filter(|_| frame.payload_schema == schema).ok_or_else(|| {
        invalid(&format!("this {} is no valid {schema}", quoted(&frame.payload_schema)))
    })
}

/// A stream has no length, and is refused at once.
async fn whole(body: Body) -> Result<Bytes, Refusal> {
    body.size_hint().exact().ok_or_else(too_large)?;
    to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())
}

fn http_response(status: StatusCode, headers: &BTreeMap<&str, &str>, body: &[u8]) -> Payload {
    let members = json!({
        "status": status.as_u16(),
        "headers": headers,
        "body/encoding": "base64url",
        "body": b64::encode(body),
    });
    Payload::new("middleware-module-http-response.v1", members)
}
