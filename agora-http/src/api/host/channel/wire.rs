//! The channel's messages. Payloads stay text, so that they reach the strict reader as they came.

use std::time::Duration;

use agora_core::quoted;
use http::StatusCode;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(super) const MAX_FRAME_BYTES: usize = 512 << 10;
/// In each direction.
pub(super) const MAX_IN_FLIGHT: usize = 16;

pub(super) const FRAME: &str = "middleware-channel-frame.v1";
pub(super) const CALL: &str = "middleware-channel-host-capability-call.v1";
const CALL_RESULT: &str = "middleware-channel-call-result.v1";

/// Whether the channel's schemas allow `text` as an id.
pub(super) fn is_id(text: &str) -> bool {
    text.len() <= 256
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:/-".contains(&byte))
}

/// Serde's own words are not passed on, since they quote the text, which may hold a secret.
pub(super) fn read<T: DeserializeOwned>(text: &str, what: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|_| format!("the daemon sent a malformed {what}"))
}

#[derive(Deserialize)]
pub(super) struct Accepted {
    #[serde(rename = "session/id")]
    pub(super) session: String,
    #[serde(rename = "session/epoch")]
    pub(super) epoch: u32,
    #[serde(rename = "contract/version")]
    version: String,
    #[serde(rename = "limits/effective")]
    pub(super) limits: Limits,
}

#[derive(Deserialize)]
pub(super) struct Limits {
    #[serde(rename = "frame/max-bytes")]
    pub(super) frame_bytes: usize,
    #[serde(rename = "in-flight/host-to-module")]
    pub(super) inward: usize,
    #[serde(rename = "in-flight/module-to-host")]
    pub(super) outward: usize,
    #[serde(rename = "heartbeat/interval-ms")]
    interval_ms: u64,
    #[serde(rename = "heartbeat/timeout-ms")]
    timeout_ms: u64,
}

impl Accepted {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let accepted: Self = read(text, "answer to the hello")?;
        let Limits { frame_bytes, inward, outward, interval_ms, timeout_ms } = accepted.limits;
        let is_usable = accepted.version == "v1"
            && is_id(&accepted.session)
            && (4096..=MAX_FRAME_BYTES).contains(&frame_bytes)
            && [inward, outward].iter().all(|count| (1..=MAX_IN_FLIGHT).contains(count))
            && [interval_ms, timeout_ms].iter().all(|span| (100..=300_000).contains(span));
        is_usable.then_some(accepted).ok_or("the daemon set terms that were not offered".into())
    }
}

impl Limits {
    pub(super) fn silence(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// Often enough that an answer to a ping can break the silence.
    pub(super) fn pulse(&self) -> Duration {
        Duration::from_millis(self.interval_ms).min(self.silence() / 2)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Request,
    Response,
    Event,
    Control,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Operation {
    #[serde(rename = "middleware.init")]
    Init,
    #[serde(rename = "middleware.invoke")]
    Invoke,
    #[serde(rename = "middleware.observe")]
    Observe,
    #[serde(rename = "module-http.invoke")]
    Http,
    #[serde(rename = "host-capability.invoke")]
    Capability,
    #[serde(rename = "request.cancel")]
    Cancel,
    #[serde(rename = "heartbeat")]
    Heartbeat,
    #[serde(rename = "session.shutdown")]
    Shutdown,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Frame {
    pub(super) schema: String,
    #[serde(rename = "schema/v")]
    pub(super) version: u8,
    #[serde(rename = "session/id")]
    pub(super) session: String,
    #[serde(rename = "session/epoch")]
    pub(super) epoch: u32,
    #[serde(rename = "frame/seq")]
    pub(super) sequence: u64,
    #[serde(rename = "message/kind")]
    pub(super) kind: Kind,
    pub(super) operation: Operation,
    #[serde(rename = "request/id", skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<String>,
    #[serde(rename = "reply/to", skip_serializing_if = "Option::is_none")]
    pub(super) reply_to: Option<String>,
    #[serde(rename = "deadline/at", skip_serializing_if = "Option::is_none")]
    pub(super) deadline: Option<Timestamp>,
    #[serde(rename = "trace/correlation-id", skip_serializing_if = "Option::is_none")]
    pub(super) trace: Option<String>,
    #[serde(rename = "payload/schema")]
    pub(super) payload_schema: String,
    pub(super) payload: Box<RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Cancel {
    #[serde(rename = "cancel/target")]
    pub(super) target: String,
}

#[derive(Deserialize)]
pub(super) struct Shutdown {
    #[serde(rename = "deadline/at")]
    pub(super) deadline: Timestamp,
}

/// What a frame carries, and the name of its schema.
pub(super) struct Payload {
    pub(super) schema: &'static str,
    pub(super) text: Box<RawValue>,
}

impl Payload {
    /// `members`, and the two with which each of the channel's own payloads names its schema.
    pub(super) fn new(schema: &'static str, members: impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Named<T> {
            schema: &'static str,
            #[serde(rename = "schema/v")]
            version: u8,
            #[serde(flatten)]
            members: T,
        }
        let text = serde_json::value::to_raw_value(&Named { schema, version: 1, members });
        Self { schema, text: text.expect("the members are an object") }
    }

    pub(super) fn succeeded(schema: String, result: Box<RawValue>) -> Self {
        let (schema, result) = (Some(schema), Some(result));
        let outcome = "succeeded".to_owned();
        Self::new(CALL_RESULT, CallResult { outcome, schema, result, failure: None })
    }

    /// The outcome of the request `id`, which HTTP would have answered with `status`.
    pub(super) fn failed(id: &str, status: StatusCode, code: &str, message: &str) -> Self {
        let (outcome, class) = match status.as_u16() {
            401 | 403 => ("refused", "policy-denied"),
            408 | 429 | 500.. => ("failed", "retryable"),
            _ => ("failed", "terminal"),
        };
        let message = format!("{message:.512}");
        let failure =
            json!({ "class": class, "code": code, "message": message, "tracking/id": id });
        let (outcome, failure) = (outcome.to_owned(), Some(failure));
        Self::new(CALL_RESULT, CallResult { outcome, schema: None, result: None, failure })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct CallResult {
    outcome: String,
    #[serde(rename = "result/schema")]
    schema: Option<String>,
    result: Option<Box<RawValue>>,
    failure: Option<Value>,
}

impl CallResult {
    /// As the daemon would have answered over HTTP. Its codes are not published, so they are known
    /// by their words.
    pub(super) fn into_answer(self) -> Result<(StatusCode, Value), String> {
        if let ("succeeded", Some(result)) = (self.outcome.as_str(), self.result) {
            return Ok((StatusCode::OK, read(result.get(), "result")?));
        }
        let failure = self.failure.unwrap_or_default();
        let code = failure["code"].as_str().unwrap_or_default();
        let words = format!("-{}-", code.replace(['_', '.'], "-"));
        let status = match self.outcome.as_str() {
            _ if words.contains("-not-found-") => StatusCode::NOT_FOUND,
            _ if words.contains("-revoked-") => StatusCode::GONE,
            _ if words.contains("-locked-") => StatusCode::LOCKED,
            "refused" => StatusCode::FORBIDDEN,
            _ => return Err(format!("the daemon failed with {}", quoted(code))),
        };
        Ok((status, Value::Null))
    }
}
