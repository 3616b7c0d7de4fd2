//! A typed client. It verifies every record that it reads, and repeats a request with the same
//! bytes when the relay is busy or the connection breaks.

mod answer;
mod audit;
mod batch_size;
mod comparing;
mod daemon;
mod identity;
mod logs;
mod paging;
mod read;
mod selection;
mod stream;
mod submit;
mod vault;
mod witness;

use std::sync::Arc;
use std::time::Duration;

use agora_core::{Backoff, Code, PublicKey, Refusal, SecretKey};
use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Host, Url};

pub use self::audit::{Audit, AuditError, AuditReport, Audited, EntryCounts, Verdict};
use self::batch_size::BatchSize;
pub use self::daemon::Daemon;
pub use self::paging::{Paging, TopicPages};
pub use self::read::{PageMembers, RawPage, VerifiedPage};
pub use self::stream::{Follower, RawEvent, RawStream, StreamEvent};
pub use self::submit::Submitted;
pub use self::vault::VaultClient;
pub use self::witness::RemoteWitness;

/// The fixed parts of a route are matched before decoding, so their punctuation must stay.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Three of a stream's heartbeats.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(45);
const REQUEST_TIMEOUT: Duration = Duration::from_mins(5);
const ATTEMPTS: u32 = 5;
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };

/// A client of one relay.
#[derive(Debug, Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: Arc<Mutex<Option<HeaderValue>>>,
    pinned_key: Option<PublicKey>,
    author_key: Option<SecretKey>,
    /// The key that the relay's status gave.
    learnt_key: Arc<Mutex<Option<PublicKey>>>,
    batch_size: Arc<Mutex<BatchSize>>,
    import: agora_core::Import,
}

/// A relay's refusal, of a request or of one line of a batch.
#[derive(Debug, Clone, Deserialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Refused {
    /// The HTTP status.
    #[serde(default)]
    pub status: u16,
    /// The stable code.
    #[serde(rename = "error")]
    pub code: String,
    /// The cause, in the relay's words.
    #[serde(default)]
    pub message: String,
    /// How long the relay asks to be left alone.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Refused {
    /// The words are a stranger's, so their length is bounded here.
    fn new(status: u16, code: &str, message: &str) -> Self {
        let (code, message) = (format!("{code:.64}"), format!("{message:.2000}"));
        Self { status, code, message, retry_after: None }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }
}

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The URL or the token cannot be used.
    #[error("{0}")]
    Setup(&'static str),
    /// The relay would take this client for a stranger, and show it less without saying so.
    #[error("the relay does not know this token; it may have been replaced, or be another relay's")]
    UnknownToken,
    /// No answer came. The relay may have acted on the request all the same.
    #[error("no answer from the relay at {relay}: {cause}")]
    Unreachable {
        /// The relay's address.
        relay: String,
        /// The innermost cause.
        cause: String,
    },
    /// The relay said no.
    #[error("the relay refused: {0}")]
    Refused(Refused),
    /// The answer is not in the protocol's form.
    #[error("the answer is not an Agora relay's: {0}")]
    Garbled(String),
    /// The answer holds a record or an attestation that does not verify.
    #[error("the relay's answer does not verify: {0}")]
    Unverified(Refusal),
}

// Not `#[from]`, which would make each a source too, and a chain of causes show it twice.
impl From<Refused> for ClientError {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
}

impl From<Refusal> for ClientError {
    fn from(refusal: Refusal) -> Self {
        Self::Unverified(refusal)
    }
}

impl ClientError {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Refused(refused) => refused.is_transient(),
            _ => false,
        }
    }

    /// Whether the relay refused with `code`.
    pub fn has_code(&self, code: Code) -> bool {
        matches!(self, Self::Refused(refused) if refused.code == code.as_str())
    }

    /// The pause after this many failures in a row.
    pub fn pause(&self, backoff: Backoff, failures: u32) -> Duration {
        let asked = if let Self::Refused(refused) = self { refused.retry_after } else { None };
        backoff.delay_or(asked, failures).min(RETRY.longest)
    }
}

fn bearer(token: &str) -> Result<HeaderValue, ClientError> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| ClientError::Setup("the token has characters that no header can"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Client {
    /// A client of the relay at `base`, which may have a path. `token` is sent as a bearer.
    pub fn new(
        base: Url,
        tls: rustls::ClientConfig,
        token: Option<&str>,
    ) -> Result<Self, ClientError> {
        if !matches!(base.scheme(), "http" | "https") {
            return Err(ClientError::Setup("a relay's URL starts with http:// or https://"));
        }
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("agora/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // Shorter than a relay's patience with an idle connection.
            .pool_idle_timeout(Duration::from_secs(10));
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|_| ClientError::Setup("TLS cannot be set up"))?;
        Ok(Self {
            http,
            base,
            authorization: Arc::new(Mutex::new(token.map(bearer).transpose()?)),
            pinned_key: None,
            author_key: None,
            learnt_key: Arc::default(),
            batch_size: Arc::default(),
            import: agora_core::Import::default(),
        })
    }

    /// From now on, this client and its clones send the token of `other`, unless that is another relay's.
    pub fn take_token_of(&self, other: &Self) {
        if other.base == self.base {
            let authorization = other.authorization.lock().clone();
            *self.authorization.lock() = authorization;
        }
    }

    /// The relay's scheme, host and port.
    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// A request for the route with these segments under `/v1/agora`.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut path = format!("{}/v1/agora", self.base.path().trim_end_matches('/'));
        for segment in segments {
            path.push('/');
            path.extend(utf8_percent_encode(segment, ENCODED));
        }
        let mut url = self.base.clone();
        url.set_path(&path);
        let authorization = self.authorization.lock().clone().map(|value| (AUTHORIZATION, value));
        self.http.request(method, url).headers(HeaderMap::from_iter(authorization))
    }

    /// Sends what `request` builds, up to five times while the failure is transient, and returns
    /// the body of a successful answer. The request must be safe to repeat.
    pub async fn call(&self, request: impl Fn() -> RequestBuilder) -> Result<Bytes, ClientError> {
        let mut failures = 0;
        loop {
            match self.attempt(request()).await {
                Err(error) if error.is_transient() && failures + 1 < ATTEMPTS => {
                    tokio::time::sleep(error.pause(RETRY, failures)).await;
                    failures += 1;
                }
                result => return result,
            }
        }
    }

    /// As [`Client::call`], for an answer in JSON.
    pub async fn call_json<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, ClientError> {
        answer::read(&self.call(request).await?)
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<Bytes, ClientError> {
        self.body(self.send(request.timeout(REQUEST_TIMEOUT)).await?, MAX_ANSWER_BYTES).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = self.patiently(request.send()).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = response.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        let body = self.body(response, MAX_REFUSAL_BYTES).await.unwrap_or_default();
        let status = status.as_u16();
        let refused = if let Ok(Refused { code, message, .. }) = serde_json::from_slice(&body) {
            Refused::new(status, &code, &message)
        } else {
            let message =
                format!("something at {} answered, but not as a relay does", self.origin());
            Refused::new(status, &format!("HTTP {status}"), &message)
        };
        Err(Refused { retry_after: retry_after.map(Duration::from_secs), ..refused }.into())
    }

    async fn body(&self, mut response: Response, most_bytes: usize) -> Result<Bytes, ClientError> {
        let mut body = BytesMut::new();
        while let Some(chunk) = self.patiently(response.chunk()).await? {
            if body.len() + chunk.len() > most_bytes {
                return Err(garbled(format_args!("it is larger than {most_bytes} bytes")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    }

    /// Waits for one step of an exchange, but not for ever.
    async fn patiently<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, ClientError> {
        match tokio::time::timeout(SILENCE_TIMEOUT, step).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
                Err(self.unreachable(causes.last().unwrap_or(&error)))
            }
            Err(_) => Err(self.unreachable(format!("it was silent for {SILENCE_TIMEOUT:?}"))),
        }
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> ClientError {
        ClientError::Unreachable { relay: self.origin(), cause: cause.to_string() }
    }
}

fn garbled(problem: impl std::fmt::Display) -> ClientError {
    // A parser's message may quote the answer.
    ClientError::Garbled(format!("{:.300}", problem.to_string()))
}

/// Whether `url` leads to this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// URL libraries resolve these in a path, even when they are percent-encoded.
fn fits_in_a_path(segment: &str) -> bool {
    segment.split('/').all(|part| !matches!(part, "." | ".."))
}
