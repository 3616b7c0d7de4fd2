//! What travels over HTTP: routes, request signatures, bodies and refusals.
//!
//! Bodies are written with `format!`, members in sorted order. That is canonical because no value
//! in them can need an escape.

mod poll;
pub(crate) mod proof;
mod refusal;
mod registry;
mod route;
mod send;

use http::{HeaderMap, HeaderName};

pub use poll::{PollCursor, PollRequest};
pub(crate) use poll::{PollResult, batch_len, encode_batch, encode_feed_gap};
pub use proof::SigningError;
pub use refusal::Refusal;
pub(crate) use registry::LookupResult;
pub use registry::{Lookup, RegisterResult};
pub use route::Route;
pub use send::{SendMode, SendRequest};
pub(crate) use send::{SendResult, UnreadSend};

use crate::WireVersion;

/// The header field that carries the version of the wire format.
pub const VERSION_FIELD: HeaderName = HeaderName::from_static("sharness-version");

/// The version that a request asks for, if it is one that is spoken.
pub(crate) fn version_of(fields: &HeaderMap) -> Result<WireVersion, Refusal> {
    let stated = fields.get(VERSION_FIELD);
    stated.and_then(|text| WireVersion::parse(text.as_bytes())).ok_or(Refusal::VersionMismatch)
}

/// A result with no member but its kind.
pub(crate) fn bare_result(kind: &str) -> String {
    format!(r#"{{"kind":"{kind}"}}"#)
}
