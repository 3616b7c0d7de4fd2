//! How a request to the homeserver can fail, sorted by what the caller can do about it.

use std::error::Error;
use std::time::Duration;

use agora_core::Backoff;
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::backoff::credible;
use crate::text::excerpt;

/// A request that gave no usable answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// No connection came about, so the homeserver did nothing.
    #[error("cannot reach the homeserver: {0}")]
    Unreachable(String),
    /// The answer never came, or made no sense. The homeserver may have acted.
    #[error("no usable answer from the homeserver: {0}")]
    Lost(String),
    /// The answer is longer than this client reads. Asking for less can help.
    #[error("the homeserver's answer exceeds 8 MiB")]
    Oversized,
    /// A 429.
    #[error("the homeserver limits this account's rate{}", wait_note(*.0))]
    Throttled(Option<u128>),
    /// A 401. Nothing works until there is another token.
    #[error("the homeserver refuses the access token ({0}); get one with `agora matrix login`")]
    Unauthorized(String),
    /// Any other status but success.
    #[error("the homeserver answered {} {}{}", status.as_u16(), code, cause_note(message))]
    Refused {
        /// The HTTP status.
        status: StatusCode,
        /// Matrix's `errcode`. Empty if there is none, as in a proxy's answer.
        code: String,
        /// Matrix's `error`.
        message: String,
        /// The wait that it asks for, in milliseconds.
        retry_after: Option<u128>,
    },
}

fn wait_note(millis: Option<u128>) -> String {
    millis.map(|millis| format!(" and asks for a wait of {millis} ms")).unwrap_or_default()
}

fn cause_note(message: &str) -> String {
    if message.is_empty() { String::new() } else { format!(" ({message})") }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody<'a> {
    errcode: String,
    error: String,
    // Raw, because an absurd delay must reach the operator as it was sent.
    #[serde(borrow)]
    retry_after_ms: Option<&'a RawValue>,
}

impl Failure {
    pub(super) fn from_reply(reply: &http::Response<&[u8]>, now: Timestamp) -> Self {
        let body: ErrorBody = serde_json::from_slice(reply.body()).unwrap_or_default();
        let header = |name| reply.headers().get(name).and_then(|value| value.to_str().ok());
        let (status, code) = (reply.status(), excerpt(&body.errcode));
        let in_body = body.retry_after_ms.and_then(|raw| decimal(raw.get()));
        let in_header = header(http::header::RETRY_AFTER).and_then(|value| retry_after(value, now));
        let retry_after = in_body.max(in_header);
        match status {
            StatusCode::TOO_MANY_REQUESTS => Self::Throttled(retry_after),
            StatusCode::UNAUTHORIZED => Self::Unauthorized(code),
            _ if status.is_redirection() => {
                let target = excerpt(header(http::header::LOCATION).unwrap_or("nowhere"));
                let message = format!("a redirect to {target}, which is never followed");
                Self::Refused { status, code, message, retry_after }
            }
            _ => Self::Refused { status, code, message: excerpt(&body.error), retry_after },
        }
    }

    pub(super) fn from_transport(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(|cause| excerpt(&cause.to_string())).unwrap_or_default();
        if error.is_connect() { Self::Unreachable(cause) } else { Self::Lost(cause) }
    }

    /// Whether the homeserver refused with this `errcode`.
    pub(crate) fn is(&self, errcode: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == errcode)
    }

    /// Whether the homeserver refused with this HTTP status.
    pub(crate) fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    /// Whether the account is kept out of this room. Synapse gives `M_BAD_STATE` for a ban, and
    /// `M_UNKNOWN` for a room or an alias that its admin has barred. A proxy's bare 403 and a limit
    /// on the whole account say nothing about the room.
    pub(crate) fn is_forbidden(&self) -> bool {
        let by_another_name = self.is("M_BAD_STATE") || self.is("M_UNKNOWN");
        self.is("M_FORBIDDEN") || (by_another_name && self.has_status(StatusCode::FORBIDDEN))
    }

    /// The delay after it and `earlier` others: ours, or the homeserver's if that is credible.
    pub(crate) fn pause(&self, backoff: Backoff, earlier: u32) -> Duration {
        backoff.delay_or(self.demand(), earlier)
    }

    /// The delay that the homeserver asks for, if that is credible.
    pub(crate) fn demand(&self) -> Option<Duration> {
        match self {
            Self::Throttled(retry_after) | Self::Refused { retry_after, .. } => {
                credible((*retry_after)?)
            }
            _ => None,
        }
    }

    /// Whether every other request would now fail in the same way.
    pub(crate) fn stops_everything(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Unauthorized(_))
    }

    #[cfg(test)]
    pub(crate) fn refused(status: u16, code: &str) -> Self {
        let status = StatusCode::from_u16(status).unwrap();
        Self::Refused { status, code: code.to_owned(), message: String::new(), retry_after: None }
    }
}

/// The milliseconds in a `Retry-After` header, which holds seconds or a date.
fn retry_after(value: &str, now: Timestamp) -> Option<u128> {
    decimal(value).map(|seconds| seconds.saturating_mul(1000)).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        u128::try_from(date.duration_since(now).as_millis()).ok()
    })
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn decimal(text: &str) -> Option<u128> {
    text.parse().ok().or_else(|| text.parse::<f64>().ok().map(|number| number.ceil() as u128))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(status: u16, header: Option<(&str, &str)>, body: &str) -> Failure {
        let mut reply = http::Response::builder().status(status);
        if let Some((name, value)) = header {
            reply = reply.header(name, value);
        }
        Failure::from_reply(&reply.body(body.as_bytes()).unwrap(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn the_longer_of_two_delays_holds() {
        let body = r#"{"errcode":"M_LIMIT_EXCEEDED","retry_after_ms":4086}"#;
        assert_eq!(failure(429, None, body), Failure::Throttled(Some(4086)));
        assert_eq!(failure(429, Some(("retry-after", "5")), body), Failure::Throttled(Some(5000)));
        assert_eq!(failure(429, None, "<html>"), Failure::Throttled(None));
    }

    #[test]
    fn a_demand_of_up_to_a_day_is_never_shortened() {
        let pause = |millis| Failure::Throttled(Some(millis)).pause(crate::backoff::PATIENT, 0);
        let pauses = [86_400_000, 86_400_001, 0].map(|millis| pause(millis).as_millis());
        assert_eq!(pauses, [86_400_000, 500, 500]);
    }

    #[test]
    fn a_delay_may_be_a_date() {
        let header = ("retry-after", "Thu, 01 Jan 1970 00:01:00 GMT");
        assert_eq!(failure(429, Some(header), ""), Failure::Throttled(Some(60_000)));
    }

    #[test]
    fn a_delay_past_64_bits_is_kept_exactly() {
        let throttled = failure(429, None, r#"{"retry_after_ms":18446744073709551617}"#);
        assert_eq!(throttled, Failure::Throttled(Some(18_446_744_073_709_551_617)));
    }

    #[test]
    fn the_homeservers_words_cannot_steer_a_terminal() {
        let refused = failure(403, None, r#"{"errcode":"M_FORBIDDEN","error":"no\u001b[2J\n"}"#);
        assert!(refused.is("M_FORBIDDEN"));
        assert!(!refused.to_string().contains(char::is_control));
    }
}
