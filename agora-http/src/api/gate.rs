//! What every request passes before it is routed: tokens, rates, CORS, and raw slashes in keys.

use std::net::SocketAddr;

use agora_core::{Code, Rights};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ORIGIN, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::SemaphorePermit;

use super::error::Answer;
use super::visitor::Visitor;
use super::{Api, PREFIX, Shared, upload, vault};

pub(super) async fn gate(
    State(api): Shared,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let rights = api.tokens.rights(request.headers());
    let visitor =
        Visitor::identify(peer.ip(), request.headers(), rights, &api.limits.trusted_proxies);
    let cors = api.limits.cors && !is_for_the_operator(request.uri().path());
    let is_cross_origin = request.headers().contains_key(ORIGIN);
    let mut response = if cors && request.method() == Method::OPTIONS {
        preflight()
    } else {
        match let_in(&api, &request, visitor) {
            Ok(_slot) => {
                if let Some(uri) = with_slashes_encoded(request.uri()) {
                    *request.uri_mut() = uri;
                }
                request.extensions_mut().insert(visitor);
                next.run(request).await
            }
            Err(refusal) => {
                upload::discard(request.into_body()).await;
                refusal.into_response()
            }
        }
    };
    api.meters.count_response(response.status());
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    if cors {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, const { HeaderValue::from_static("*") });
        if is_cross_origin {
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        }
    }
    response
}

/// A read holds its slot until it is answered. A write takes one once its body is here.
fn let_in<'a>(
    api: &'a Api,
    request: &Request,
    visitor: Visitor,
) -> Answer<Option<SemaphorePermit<'a>>> {
    let path = request.uri().path();
    if ["/healthz", "/readyz"].contains(&path) {
        return Ok(None);
    }
    api.throttle.requests.charge(visitor, 1)?;
    let rights = visitor.caller.rights;
    if is_for_the_operator(path) && rights != Rights::Operator {
        let message = "this needs the operator token, as Authorization: Bearer";
        return Err(Code::Unauthorized.because(message).into());
    }
    if let Some(token) = &api.tokens.client
        && rights == Rights::Anonymous
        && path.starts_with(PREFIX)
        && !vault::owns(path)
    {
        let message = format!("this relay needs a token, as a bearer or in {}", token.header);
        return Err(Code::Unauthorized.because(message).into());
    }
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    (is_read && rights != Rights::Operator).then(|| api.throttle.reads.take(1)).transpose()
}

fn is_for_the_operator(path: &str) -> bool {
    path.strip_prefix(PREFIX).is_some_and(|rest| rest.starts_with("operator/"))
}

/// No cookie gives rights here, so a page from elsewhere can do only what its own token allows.
fn preflight() -> Response {
    let headers = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
        (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *"),
        (ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}

/// Proxies decode `%2F`. A key runs from its fixed prefix to the last segment, so the slashes
/// within it can be encoded again for the router.
fn with_slashes_encoded(uri: &Uri) -> Option<Uri> {
    let route = uri.path().strip_prefix(PREFIX)?;
    let rest = match route.split_once('/')? {
        ("topics", rest) => rest,
        ("about", rest) => rest.split_once('/')?.1,
        _ => return None,
    };
    let (key, leaf) = rest.rsplit_once('/').filter(|(key, _)| key.contains('/'))?;
    let head = uri.path().strip_suffix(rest)?;
    let query = uri.query().unwrap_or_default();
    format!("{head}{}/{leaf}?{query}", key.replace('/', "%2F")).parse().ok()
}
