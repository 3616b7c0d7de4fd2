//! One POST and its answer, with every failure sorted into a [`ClientError`].

use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};

use super::{ClientError, Origin};
use crate::json::Json;
use crate::wire::proof;
use crate::{Clock, PrivateKey, Refusal, Route, SystemClock, WireVersion};

/// A server keeps each nonce this long, so its nonce capacity divided by this caps its request
/// rate. It is also how far this machine's clock may lag behind the server's.
const SIGNATURE_LIFETIME_SECONDS: i64 = 15;
/// Shorter than servers keep an idle connection, so that no request meets one that is closing.
const IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_BATCH_LEN: usize = 64 << 20;
const MAX_OTHER_ANSWER_LEN: usize = 4096;

#[derive(Debug, Clone)]
pub(super) struct Transport {
    http: reqwest::Client,
    origin: Origin,
}

impl Transport {
    pub(super) fn new(origin: Origin) -> Self {
        #[expect(
            deprecated,
            reason = "ring is the workspace's provider; it lacks only post-quantum key exchange"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions of TLS")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .pool_idle_timeout(IDLE_TIME)
            .build()
            .expect("these settings are fixed and valid");
        Self { http, origin }
    }

    pub(super) fn plain_fields(&self, version: WireVersion) -> HeaderMap {
        proof::plain_fields(self.origin.host(), version)
    }

    /// Posts `body`, and gives a 200 response to `decode`. The deadline covers the whole exchange.
    pub(super) async fn call<T>(
        &self,
        route: Route,
        fields: HeaderMap,
        body: String,
        deadline: Duration,
        decode: impl FnOnce(Json<'_>) -> Option<T>,
    ) -> Result<T, ClientError> {
        let exchange = tokio::time::timeout(deadline, self.exchange(route, fields, body));
        let (status, answer) = exchange.await.map_err(|_| ClientError::Timeout)??;
        let outcome = Json::parse(&answer).and_then(|answer| match status {
            StatusCode::OK => decode(answer).map(Ok),
            _ => Refusal::decode(status, answer)
                // A look-up carries no proof that could fail.
                .filter(|refusal| {
                    (route, *refusal) != (Route::Lookup, Refusal::AuthenticationFailed)
                })
                .map(|refusal| Err(refusal.into())),
        });
        outcome.unwrap_or_else(|| Err(invalid(route, status, "the body does not fit the request")))
    }

    async fn exchange(
        &self,
        route: Route,
        fields: HeaderMap,
        body: String,
    ) -> Result<(StatusCode, Vec<u8>), ClientError> {
        let broken = |error: reqwest::Error| {
            tracing::debug!(?route, error = ?error.without_url(), "the connection failed");
            ClientError::Connection
        };
        let request = self.http.post(self.origin.url(route)).headers(fields).body(body);
        let mut response = request.send().await.map_err(broken)?;
        let status = response.status();
        if !response.headers().get_all(CONTENT_TYPE).iter().eq(["application/json"]) {
            return Err(match status.as_u16() {
                // A gateway, speaking for a server that it cannot reach.
                502..=504 => ClientError::Connection,
                _ => invalid(route, status, "the media type is not application/json"),
            });
        }
        let max_len = if route == Route::Poll { MAX_BATCH_LEN } else { MAX_OTHER_ANSWER_LEN };
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if answer.len() + chunk.len() > max_len {
                return Err(invalid(route, status, "the body is too long"));
            }
            answer.extend_from_slice(&chunk);
        }
        Ok((status, answer))
    }
}

/// Signs a request that is to be sent at once.
pub(super) fn sign_now(
    route: Route,
    fields: HeaderMap,
    body: &str,
    key: &PrivateKey,
) -> Result<HeaderMap, ClientError> {
    let now = SystemClock.now().as_second();
    Ok(proof::sign(route, fields, body.as_bytes(), key, &(now..=now + SIGNATURE_LIFETIME_SECONDS))?)
}

fn invalid(route: Route, status: StatusCode, cause: &str) -> ClientError {
    tracing::debug!(?route, %status, cause, "the answer is not a valid one");
    ClientError::InvalidResponse
}
