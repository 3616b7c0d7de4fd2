//! The host capabilities of an Orbiplex Node's daemon: signing, and the relay's passport.

use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::Signer;
use agora_core::{Clock, Code, PublicKey, Refusal, Signature, b64, quoted};
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{Client, ClientError, RETRY};

const RELAY_CAPABILITY: &str = "agora.relay";
/// Its answers are a signature or a passport.
const MAX_ANSWER_BYTES: usize = 256 << 10;
const PASSPORT_INTERVAL: Duration = Duration::from_mins(1);

/// Calls a capability, over HTTP or the channel. It makes one attempt, since signing may use up an
/// unlock token. An answer that is not JSON is null.
type Link = Box<dyn Fn(&'static str, Value) -> Reply + Send + Sync>;
type Reply = BoxFuture<'static, Result<(StatusCode, Value), String>>;

/// A client of the daemon that supervises this relay.
pub struct Daemon {
    call: Link,
    passport: Mutex<RelayPassport>,
}

/// What the daemon last said of the relay's passport. It is for the status, and grants nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum RelayPassport {
    Issued(Issued),
    NotIssued { reason: String },
    Unknown { reason: String },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Issued {
    passport_id: String,
    #[serde(rename = "issuer/participant_id")]
    issuer: String,
    expires_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Signed {
    alg: String,
    signature: Signature,
    key_public: PublicKey,
}

impl Daemon {
    pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

    /// A client of the daemon at `base`. `token` is sent in `header`, which is
    /// `X-Orbiplex-Module-Authtok` by default.
    pub fn new(
        base: Url,
        tls: rustls::ClientConfig,
        token: &str,
        header: Option<&str>,
    ) -> Result<Self, ClientError> {
        let default = HeaderName::from_static("x-orbiplex-module-authtok");
        let credential = Self::credential(token, header, default)?;
        let client = Arc::new(Client::new(base, tls, None)?);
        Ok(Self::over(Box::new(move |capability, request| {
            let (client, credential) = (client.clone(), credential.clone());
            Box::pin(async move { post(&client, credential, capability, &request).await })
        })))
    }

    pub(crate) fn over(call: Link) -> Self {
        let unasked = RelayPassport::Unknown { reason: "the daemon has not answered yet".into() };
        Self { call, passport: unasked.into() }
    }

    /// The header in which a daemon is shown `token`.
    pub(crate) fn credential(
        token: &str,
        header: Option<&str>,
        default: HeaderName,
    ) -> Result<(HeaderName, HeaderValue), ClientError> {
        let header = (header.map_or(Ok(default), str::parse))
            .map_err(|_| ClientError::Setup("the token's header has no valid name"))?;
        let scheme = if header == AUTHORIZATION { "Bearer " } else { "" };
        let mut token = HeaderValue::try_from(format!("{scheme}{token}"))
            .map_err(|_| ClientError::Setup("the token has characters that no header can"))?;
        token.set_sensitive(true);
        Ok((header, token))
    }

    /// Asks for the relay's passport again and again, until the future is dropped.
    pub async fn keep_up(&self, clock: &dyn Clock) {
        let mut failures = 0;
        loop {
            let request = json!({ "capability_id": RELAY_CAPABILITY });
            let passport = match (self.call)("capability.passport.lookup", request).await {
                Ok((status, answer)) => RelayPassport::read(status, &answer, clock.now()),
                Err(reason) => RelayPassport::Unknown { reason },
            };
            let failed = matches!(passport, RelayPassport::Unknown { .. });
            if std::mem::replace(&mut *self.passport.lock(), passport.clone()) != passport {
                tracing::info!(?passport, "the Node's passport for this relay");
            }
            failures = if failed { failures + 1 } else { 0 };
            tokio::time::sleep(if failed { RETRY.delay(failures) } else { PASSPORT_INTERVAL })
                .await;
        }
    }

    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the status calls it"))]
    pub(crate) fn passport(&self) -> RelayPassport {
        self.passport.lock().clone()
    }
}

async fn post(
    client: &Client,
    (header, token): (HeaderName, HeaderValue),
    capability: &str,
    request: &Value,
) -> Result<(StatusCode, Value), String> {
    let mut url = client.base.clone();
    let prefix = client.base.path().trim_end_matches('/');
    url.set_path(&format!("{prefix}/v1/host/capabilities/{capability}"));
    let request = client.http.post(url).header(header, token).json(request);
    let exchange = async {
        let response = client.patiently(request.timeout(Daemon::PATIENCE).send()).await?;
        let status = response.status();
        let body = client.body(response, MAX_ANSWER_BYTES).await?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    };
    exchange.await.map_err(|error| match error {
        ClientError::Unreachable { cause, .. } => format!("no answer from the daemon: {cause}"),
        _ => "the daemon's answer is too large".to_owned(),
    })
}

#[async_trait]
impl Signer for Daemon {
    fn key(&self) -> Option<PublicKey> {
        None
    }

    async fn sign_record(
        &self,
        text: &str,
        unlock_token: Option<&str>,
    ) -> Result<(PublicKey, Signature), Refusal> {
        let mut request = json!({
            "key_ref": { "kind": "primary-participant" },
            "domain": "agora.record.v1",
            "payload": b64::encode(text),
        });
        if let Some(token) = unlock_token {
            request["unlock_token"] = token.into();
        }
        let called = (self.call)("signer.sign", request).await;
        let (status, answer) = called.map_err(|cause| Code::SignerFailed.because(cause))?;
        // Only the status is passed on: the daemon's own words might hold a secret.
        let (code, problem) = match status.as_u16() {
            200..300 => match Signed::deserialize(&answer) {
                Ok(signed) if signed.alg == "ed25519" => {
                    return Ok((signed.key_public, signed.signature));
                }
                _ => (Code::SignerFailed, "sent no Ed25519 signature and key_public"),
            },
            401 => (Code::SignerRefused, "did not accept this relay's token, or the unlock_token"),
            403 => (Code::SignerRefused, "does not let this relay sign records"),
            404 => (Code::SignerRefused, "has no primary participant key"),
            410 => (Code::SignerRefused, "says that the participant's key is revoked"),
            423 => (Code::SignerLocked, "has the key locked: unlock it, or send an unlock_token"),
            _ => (Code::SignerFailed, "failed"),
        };
        Err(code.because(format!("the daemon {problem} (status {})", status.as_u16())))
    }
}

impl RelayPassport {
    fn read(status: StatusCode, answer: &Value, now: Timestamp) -> Self {
        let is_ours = status.is_success()
            && answer["schema"] == "capability-passport.v1"
            && answer["capability_id"] == RELAY_CAPABILITY;
        // Which member names a refusal is not published.
        let mut members = answer.as_object().into_iter().flat_map(|members| members.values());
        match Issued::deserialize(answer).ok().filter(|_| is_ours) {
            Some(Issued { passport_id, expires_at: Some(end), .. }) if end <= now => {
                Self::NotIssued { reason: format!("{} expired at {end}", quoted(&passport_id)) }
            }
            Some(issued) => Self::Issued(issued),
            None if status == StatusCode::NOT_FOUND || members.any(|text| text == "not-found") => {
                Self::NotIssued { reason: "the operator has not issued one".into() }
            }
            None => Self::Unknown {
                reason: format!("the daemon sent no such passport (status {})", status.as_u16()),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_current_relay_passport_counts_as_issued() {
        let passport = |capability: &str, expires_at: Option<&str>| {
            json!({
                "schema": "capability-passport.v1",
                "passport_id": "passport:capability:1",
                "capability_id": capability,
                "issuer/participant_id": "participant:did:key:z6Mk",
                "expires_at": expires_at,
            })
        };
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        for (status, answer, state) in [
            (200, passport("agora.relay", None), "issued"),
            (200, passport("agora.relay", Some("2026-01-01T00:00:01Z")), "issued"),
            (200, passport("agora.relay", Some("2026-01-01T00:00:00Z")), "not_issued"),
            (404, Value::Null, "not_issued"),
            (200, json!({ "status": "not-found" }), "not_issued"),
            (200, passport("escrow", None), "unknown"),
            (500, passport("agora.relay", None), "unknown"),
            (401, json!({ "error": "unauthorized" }), "unknown"),
        ] {
            let read = RelayPassport::read(StatusCode::from_u16(status).unwrap(), &answer, now);
            assert_eq!(json!(read)["state"], state, "{status} {answer}");
        }
    }
}
