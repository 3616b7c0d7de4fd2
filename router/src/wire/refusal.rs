//! The errors that both servers answer with.

use http::StatusCode;

use crate::WireVersion;
use crate::json::Json;

/// A request that was not carried out. Only `Overloaded` and `Unavailable` pass with time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// 400: broken framing, JSON that is not canonical, or a body outside its schema.
    #[error("the request is malformed")]
    Malformed,
    /// 401: an unknown agent, or a proof that is false, out of date or already used.
    #[error("authentication failed")]
    AuthenticationFailed,
    /// 404: an unknown path, or a query part.
    #[error("the server has no such route")]
    NotFound,
    /// 405: a known path with another method.
    #[error("the route does not take this method")]
    MethodNotAllowed,
    /// 412: the request names another version of the wire format.
    #[error("the server speaks another version of the protocol")]
    VersionMismatch,
    /// 413: the body is over the route's cap.
    #[error("the request is too large")]
    PayloadTooLarge,
    /// 415: the body is not plain `application/json`.
    #[error("the server does not take this media type")]
    UnsupportedMediaType,
    /// 429: one of the server's capacities is used up.
    #[error("the server is at one of its limits")]
    Overloaded,
    /// 500: a fault in the server.
    #[error("the server failed")]
    Internal,
    /// 503: the Router cannot reach the Registry, or the Registry its database.
    #[error("the Registry is unavailable")]
    Unavailable,
}

impl Refusal {
    const ALL: [Self; 10] = [
        Self::Malformed,
        Self::AuthenticationFailed,
        Self::NotFound,
        Self::MethodNotAllowed,
        Self::VersionMismatch,
        Self::PayloadTooLarge,
        Self::UnsupportedMediaType,
        Self::Overloaded,
        Self::Internal,
        Self::Unavailable,
    ];

    /// The response's status and body.
    pub fn encode(self) -> (StatusCode, String) {
        let (status, code) = match self {
            Self::Malformed => (StatusCode::BAD_REQUEST, "malformed"),
            Self::AuthenticationFailed => (StatusCode::UNAUTHORIZED, "authentication_failed"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Self::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::VersionMismatch => {
                // Clients of this version compare the whole body, so it lists no other.
                let version = WireVersion::V1026;
                let body = format!(r#"{{"error":"version_mismatch","supported":["{version}"]}}"#);
                return (StatusCode::PRECONDITION_FAILED, body);
            }
            Self::PayloadTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large"),
            Self::UnsupportedMediaType => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type")
            }
            Self::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "overloaded"),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        (status, format!(r#"{{"error":"{code}"}}"#))
    }

    pub(crate) fn decode(status: StatusCode, body: Json<'_>) -> Option<Self> {
        let (refusal, (_, expected)) = Self::ALL
            .into_iter()
            .map(|refusal| (refusal, refusal.encode()))
            .find(|(_, (expected, _))| *expected == status)?;
        let is_exact = if refusal == Self::VersionMismatch {
            // A server of another version lists its own.
            let [error, supported] = body.closed(["error", "supported"])?;
            error.string()? == "version_mismatch"
                && supported.elements()?.all(|version| version.string().is_some())
        } else {
            body.text() == expected
        };
        is_exact.then_some(refusal)
    }
}
