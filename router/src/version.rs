//! The version of the wire format, which cards, messages and requests all state.

/// The only one that is spoken.
pub(crate) const VERSION: &str = "2026.1026.5";
