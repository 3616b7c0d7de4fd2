//! The versions of the wire format, which cards, messages and requests all state.

use std::fmt;

/// A version that the servers speak. An agent keeps the one in which it registered, and meets only
/// agents of that version, since a client refuses the cards and messages of any other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum WireVersion {
    /// `2026.1026.5`, which this crate's client speaks.
    #[default]
    V1026,
    /// `2026.1030.1`, in which a message's id is an `envelopeId` and begins with `env_`.
    V1030,
}

impl WireVersion {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        [Self::V1026, Self::V1030].into_iter().find(|version| version.as_str().as_bytes() == text)
    }

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::V1026 => "2026.1026.5",
            Self::V1030 => "2026.1030.1",
        }
    }
}

impl fmt::Display for WireVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
