//! How the formats write numbers and bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::tree::Hash;

/// A text that is not in its format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub(super) &'static str);

pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}

pub(super) fn hash(text: &str) -> Option<Hash> {
    decode(text)?.try_into().ok()
}

/// Decimal, with no sign and no leading zero, and below 2^63.
pub(super) fn number(text: &str) -> Option<u64> {
    text.parse::<i64>().ok().filter(|number| number.to_string() == text)?.try_into().ok()
}
