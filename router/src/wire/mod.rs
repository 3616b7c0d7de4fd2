//! What travels over HTTP: routes, request signatures, bodies and refusals.
//!
//! Bodies are written with `format!`, members in sorted order. That is canonical because no value
//! in them can need an escape.

mod poll;
pub(crate) mod proof;
mod refusal;
mod registry;
mod send;

use http::{HeaderMap, HeaderName};

pub use poll::{PollCursor, PollRequest, PollResult};
pub(crate) use poll::{batch_len, encode_batch, encode_feed_gap};
pub use proof::SigningError;
pub use refusal::Refusal;
pub(crate) use registry::LookupResult;
pub use registry::{Lookup, RegisterResult, Registration};
pub(crate) use send::UnreadSend;
pub use send::{SendMode, SendRequest, SendResult};

use crate::AgentId;

/// The one version of the wire format that is spoken.
pub const VERSION: &str = "2026.1026.5";
/// The header field that carries [`VERSION`].
pub const VERSION_FIELD: HeaderName = HeaderName::from_static("sharness-version");

/// Several times the longest valid body, so that a near miss is told apart from a flood.
const MAX_REGISTRY_BODY_LEN: usize = 1024;

/// An operation of the Router or the Registry. Each is a POST.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Gives the Router a message.
    Send,
    /// Asks the Router for messages.
    Poll,
    /// Asks the Registry for a new card.
    Register,
    /// Asks the Registry for an agent's card.
    Lookup,
}

impl Route {
    /// The whole request target.
    pub const fn path(self) -> &'static str {
        match self {
            Self::Send => "/v1/messages:send",
            Self::Poll => "/v1/messages:poll",
            Self::Register => "/v1/identities:register",
            Self::Lookup => "/v1/identities:lookup",
        }
    }

    /// The most octets in a request's body.
    pub const fn max_body_len(self) -> usize {
        let envelope = r#"{"callerAgentId":"","request":}"#.len() + AgentId::LEN;
        match self {
            Self::Send => envelope + SendRequest::MAX_LEN,
            Self::Poll => envelope + PollRequest::MAX_LEN,
            Self::Register | Self::Lookup => MAX_REGISTRY_BODY_LEN,
        }
    }
}

pub(crate) fn check_version(fields: &HeaderMap) -> Result<(), Refusal> {
    match fields.get(VERSION_FIELD) {
        Some(version) if version == VERSION => Ok(()),
        _ => Err(Refusal::VersionMismatch),
    }
}

/// A result with no member but its kind.
pub(crate) fn bare_result(kind: &str) -> String {
    format!(r#"{{"kind":"{kind}"}}"#)
}
