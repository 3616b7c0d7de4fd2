//! Making a request of the homeserver, and logging in.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::Clock;
use http::header::AUTHORIZATION;
use parking_lot::RwLock;
use ruma_client_api::account::whoami;
use ruma_client_api::session::{login, refresh_token};
use ruma_client_api::uiaa::MatrixUserIdentifier;
use ruma_common::OwnedUserId;
use ruma_common::api::auth_scheme::{AuthScheme, SendAccessToken};
use ruma_common::api::path_builder::VersionHistory;
use ruma_common::api::{
    IncomingResponseExt, MatrixVersion, OutgoingRequest, OutgoingRequestExt, SupportedVersions,
};
use tokio::sync::Mutex;
use url::Url;

use super::failure::Failure;
use crate::text::excerpt;

const MAX_REPLY_BYTES: usize = 8 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

/// A homeserver, and the token of one account there.
pub struct Homeserver {
    http: reqwest::Client,
    url: Url,
    token: RwLock<String>,
    pub(super) timeout: Duration,
    clock: Arc<dyn Clock>,
    /// Locked while a token is renewed, since a refresh token serves once.
    renewal: Option<Mutex<Box<dyn Renewal>>>,
}

/// Where the tokens of a session that expires are kept.
pub trait Renewal: Send + Sync {
    /// The refresh token, if there is one.
    fn refresh_token(&self) -> Result<Option<String>, String>;

    /// Stores a new access token, and a new refresh token if one came with it, durably.
    fn store(&self, access_token: &str, refresh_token: Option<&str>) -> Result<(), String>;
}

/// A new session of an account.
pub struct Login {
    /// The account's full name.
    pub user_id: OwnedUserId,
    /// Its access token.
    pub token: String,
    /// What renews that token.
    pub refresh_token: Option<String>,
    /// How long the token lasts, if the homeserver ends it.
    pub expires_in: Option<Duration>,
}

impl Homeserver {
    /// A client for the homeserver at `url`, with no token yet. It follows no redirect and uses
    /// no proxy, so a token goes to that address alone.
    pub fn new(
        url: Url,
        tls: rustls::ClientConfig,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, reqwest::Error> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("agora/", env!("CARGO_PKG_VERSION")))
            .build()?;
        Ok(Self {
            http,
            url,
            token: RwLock::default(),
            timeout: REQUEST_TIMEOUT,
            clock,
            renewal: None,
        })
    }

    /// Gives up on a request after `timeout` instead of 35 seconds. A sync gets that long beyond
    /// the time for which it asks the homeserver to wait.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Renews the access token whenever the homeserver refuses it.
    #[must_use]
    pub fn with_renewal(self, renewal: Box<dyn Renewal>) -> Self {
        Self { renewal: Some(Mutex::new(renewal)), ..self }
    }

    /// Sends `token` from now on.
    pub fn set_token(&self, token: String) {
        *self.token.write() = token;
    }

    /// Logs in by password. Under the same `device`, the homeserver goes on recognising the
    /// transaction ids that were sent with an earlier token.
    pub async fn log_in(&self, user: &str, password: &str, device: &str) -> Result<Login, Failure> {
        let user = MatrixUserIdentifier::new(user.to_owned()).into();
        let password = login::v3::Password::new(user, password.to_owned());
        let mut request = login::v3::Request::new(login::v3::LoginInfo::Password(password));
        request.device_id = Some(device.into());
        let mut reply = self.call(request.clone()).await?;
        // Not at first: asking for a refresh token makes a token expire that otherwise would not.
        if reply.expires_in.is_some() && reply.refresh_token.is_none() {
            request.refresh_token = true;
            reply = self.call(request).await?;
        }
        Ok(Login {
            user_id: reply.user_id,
            token: reply.access_token,
            refresh_token: reply.refresh_token,
            expires_in: reply.expires_in,
        })
    }

    pub(crate) async fn whoami(&self) -> Result<OwnedUserId, Failure> {
        Ok(self.call(whoami::v3::Request::new()).await?.user_id)
    }

    pub(super) async fn call<R: Endpoint>(
        &self,
        request: R,
    ) -> Result<R::IncomingResponse, Failure> {
        self.call_with(request, |_| ()).await
    }

    /// Makes a request that `adjust` has had a hand in.
    pub(super) async fn call_with<R: Endpoint>(
        &self,
        request: R,
        adjust: impl FnOnce(&mut reqwest::Request),
    ) -> Result<R::IncomingResponse, Failure> {
        let token = self.token.read().clone();
        let mut request = self.prepare(request, &token)?;
        adjust(&mut request);
        let again = request.try_clone().filter(|one| one.headers().contains_key(AUTHORIZATION));
        let answer = self.execute::<R>(request).await;
        if matches!(answer, Err(Failure::Unauthorized(_)))
            && let Some(mut again) = again
            && let Some(renewed) = self.renew(&token).await?
            && let Ok(header) = format!("Bearer {renewed}").parse()
        {
            again.headers_mut().insert(AUTHORIZATION, header);
            return self.execute::<R>(again).await;
        }
        answer
    }

    /// An access token to use in place of `refused`, if one can be had.
    async fn renew(&self, refused: &str) -> Result<Option<String>, Failure> {
        let Some(renewal) = &self.renewal else { return Ok(None) };
        let renewal = renewal.lock().await;
        let current = self.token.read().clone();
        if current != refused {
            return Ok(Some(current));
        }
        let unkept = |cause| Failure::Unauthorized(format!("it cannot be renewed: {cause}"));
        let Some(secret) = renewal.refresh_token().map_err(unkept)? else { return Ok(None) };
        let request = self.prepare(refresh_token::v3::Request::new(secret), "")?;
        let reply = match self.execute::<refresh_token::v3::Request>(request).await {
            Err(Failure::Refused { status, .. }) if status.is_client_error() => return Ok(None),
            other => other?,
        };
        // Stored before it is used: until then, the old refresh token stays good.
        renewal.store(&reply.access_token, reply.refresh_token.as_deref()).map_err(unkept)?;
        self.set_token(reply.access_token.clone());
        Ok(Some(reply.access_token))
    }

    async fn execute<R: Endpoint>(
        &self,
        request: reqwest::Request,
    ) -> Result<R::IncomingResponse, Failure> {
        let mut reply = self.http.execute(request).await.map_err(Failure::from_transport)?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(Failure::from_transport)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Failure::Oversized);
            }
            body.extend_from_slice(&chunk);
        }
        let reply = http::Response::from(reply).map(|_| body.as_slice());
        if !reply.status().is_success() {
            return Err(Failure::from_reply(&reply, self.clock.now()));
        }
        R::IncomingResponse::try_from_http_response(reply)
            .map_err(|error| Failure::Lost(excerpt(&error.to_string())))
    }

    fn prepare<R: Endpoint>(&self, request: R, token: &str) -> Result<reqwest::Request, Failure> {
        let unsendable = |cause: String| Failure::Unreachable(format!("bad request: {cause}"));
        let versions = SupportedVersions {
            versions: [MatrixVersion::V1_3].into(),
            features: std::collections::BTreeSet::new(),
        };
        let request = request
            .try_into_http_request::<Vec<u8>>(
                self.url.as_str(),
                SendAccessToken::IfRequired(token),
                Cow::Owned(versions),
            )
            .map_err(|error| unsendable(error.to_string()))?;
        let mut request =
            reqwest::Request::try_from(request).map_err(|error| unsendable(error.to_string()))?;
        *request.timeout_mut() = Some(self.timeout);
        Ok(request)
    }
}

/// A request of the Client-Server API.
pub(super) trait Endpoint:
    OutgoingRequest<
        PathBuilder = VersionHistory,
        Authentication: for<'a> AuthScheme<Input<'a> = SendAccessToken<'a>>,
    >
{
}

impl<R> Endpoint for R where
    R: OutgoingRequest<
            PathBuilder = VersionHistory,
            Authentication: for<'a> AuthScheme<Input<'a> = SendAccessToken<'a>>,
        >
{
}

/// JSON of our own making, as the raw member of a request.
pub(super) fn raw<T>(value: &serde_json::Value) -> ruma_common::serde::Raw<T> {
    let text = serde_json::value::to_raw_value(value).expect("a value has only string keys");
    ruma_common::serde::Raw::from_json(text)
}
