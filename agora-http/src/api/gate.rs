//! What every request passes before it is routed: origins, tokens, rates, and raw slashes in keys.

use std::convert::Infallible;
use std::net::SocketAddr;

use agora_core::{Claim, Code, Permission, Refusal, Rights, Source};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_ENCODING, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tower::{Layer, ServiceExt, service_fn};

use super::audit::Act;
use super::error::{Answer, ApiError};
use super::visitor::Visitor;
use super::{Api, PREFIX, Shared, downloads, ingest, is_for_the_operator, vault};
use crate::KEY_PROOF_HEADER;

pub(super) async fn gate(
    State(api): Shared,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let rights = api.tokens.rights(request.headers());
    let visitor = Visitor::identify(peer.ip(), &request, rights, &api.limits.trusted_proxies);
    let is_personal = rights != Rights::Anonymous
        || request.headers().contains_key(KEY_PROOF_HEADER)
        || api.host.is_daemon(request.headers());
    let submits_to =
        ingest::owns(request.method(), request.uri().path()).then(|| request.uri().clone());
    let act = Act::of(&api, visitor, &request);
    let mut response = match api.reach.check(request.headers()) {
        Err(refusal) => ApiError::from(refusal).into_response(),
        Ok(()) if is_for_the_operator(request.uri().path()) => {
            route(&api, visitor, request, next).await
        }
        Ok(()) => {
            let routes = service_fn(|request| {
                let routing = route(&api, visitor, request, next.clone());
                async { Ok::<_, Infallible>(routing.await) }
            });
            api.reach.cors.layer(routes).oneshot(request).await.into_response()
        }
    };
    // Those that admission refuses are noted there, and carry no such extension.
    if let Some((uri, refusal)) = submits_to.zip(response.extensions().get::<Refusal>()) {
        let (source, topic) =
            (Source::Client(visitor.caller.address), ingest::topic_in(uri.path()));
        api.relay.note_rejection(refusal, source, topic.as_ref(), None);
    }
    if let Some(act) = act {
        act.answered(response.status());
    }
    api.meters.count_response(response.status());
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    if is_personal {
        keep_out_of_caches(headers);
    }
    response
}

async fn route(api: &Api, visitor: Visitor, mut request: Request, next: Next) -> Response {
    let _slot = match let_in(api, &request, visitor) {
        Ok(slot) => slot,
        Err(refusal) => return refusal.into_response(),
    };
    if let Some(uri) = with_slashes_encoded(request.uri()) {
        *request.uri_mut() = uri;
    }
    request.extensions_mut().insert(visitor);
    let is_read = request.method().is_safe();
    let response = next.run(request).await;
    downloads::book(&api.throttle.memory, visitor.claimant(), is_read, response).await
}

fn keep_out_of_caches(headers: &mut HeaderMap) {
    if !headers.get(CACHE_CONTROL).is_some_and(|rule| rule.as_bytes().starts_with(b"no-store")) {
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
    }
}

/// A read holds its slot until it is answered. A write takes one once its body is here.
fn let_in(api: &Api, request: &Request, visitor: Visitor) -> Answer<Option<Claim>> {
    let path = request.uri().path();
    if ["/healthz", "/readyz"].contains(&path) {
        return Ok(None);
    }
    api.throttle.requests.charge(visitor, 1)?;
    check_token(api, request, visitor)?;
    if matches!(*request.method(), Method::GET | Method::HEAD) {
        return Ok(Some(api.throttle.reads.take(visitor.claimant(), 1)?));
    }
    let mut codings = request.headers().get_all(CONTENT_ENCODING).iter();
    if codings.any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity")) {
        let message = "send the body uncompressed, without Content-Encoding";
        return Err(Code::UnsupportedMediaType.because(message).into());
    }
    Ok(None)
}

fn check_token(api: &Api, request: &Request, visitor: Visitor) -> Answer<()> {
    let (path, rights) = (request.uri().path(), visitor.caller.rights);
    let refuse = |message: &str| Err(Code::Unauthorized.because(message).into());
    if is_for_the_operator(path) && rights != Rights::Operator {
        return refuse("this needs the operator token, as Authorization: Bearer");
    }
    if path == "/metrics" && !api.public_metrics && !api.shows_totals(visitor) {
        api.relay.tokens().check_action(rights, Permission::Monitor)?;
        return refuse("the metrics need a token, as Authorization: Bearer, or public_metrics");
    }
    let Some(route) = path.strip_prefix(PREFIX) else { return Ok(()) };
    if rights != Rights::Anonymous {
        return api.check_limits(rights, request.method(), route);
    }
    // Served as a stranger, its holder would miss protected records and never know. The status
    // says which rights it was given.
    if route != "status" && api.tokens.is_shown(request.headers()) {
        return refuse("this relay does not know the token; it may have been replaced or revoked");
    }
    match &api.tokens.client {
        Some(token) if !vault::owns(path) && route != super::logs::WITNESS_ROUTE => {
            refuse(&format!("this relay needs a token, as a bearer or in {}", token.header))
        }
        _ => Ok(()),
    }
}

/// Proxies decode `%2F`. A key runs from its fixed prefix to the last segment, so the slashes
/// within it can be encoded again for the router. So can those of a tile's path.
fn with_slashes_encoded(uri: &Uri) -> Option<Uri> {
    let route = uri.path().strip_prefix(PREFIX)?;
    let rest = match route.split_once('/')? {
        ("topics", rest) => rest,
        ("about", rest) => rest.split_once('/')?.1,
        ("logs", _) => {
            let (log, tile) = uri.path().split_once("/tile/")?;
            return format!("{log}/tile/{}", tile.replace('/', "%2F")).parse().ok();
        }
        _ => return None,
    };
    let (key, leaf) = rest.rsplit_once('/').filter(|(key, _)| key.contains('/'))?;
    let head = uri.path().strip_suffix(rest)?;
    let query = uri.query().unwrap_or_default();
    format!("{head}{}/{leaf}?{query}", key.replace('/', "%2F")).parse().ok()
}
