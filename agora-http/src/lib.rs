//! Agora's HTTP protocol at both ends: a typed client and, with the feature `server`, the routes.
//!
//! To add a route, write its handler under `api` with a `utoipa::path` attribute, and list it in
//! that module's `routes`. It then passes the gate (tokens, rates, CORS) and appears in the
//! OpenAPI document. Under `/v1/agora/operator/` it needs the operator token.

#[cfg(feature = "server")]
mod api;
pub mod client;
#[cfg(feature = "server")]
mod listener;
#[cfg(feature = "server")]
pub mod router;
#[cfg(feature = "server")]
mod shares;
pub mod tls;

#[cfg(feature = "server")]
pub use api::{
    Api, ApiParts, Channel, ClientToken, Cors, Exposure, Host, Launch, Lifecycle, Limits, Network,
    Token, Tokens, WebOrigin,
};
#[cfg(feature = "server")]
pub use listener::{ConnectionLimits, Listener, Ranking};

/// The most that a batch may take.
pub const MAX_BATCH_BYTES: usize = 16 << 20;
/// The most lines that a batch may have, blank ones included.
pub const MAX_BATCH_LINES: usize = 10_000;

/// The header that carries an [`agora_core::KeyProof`].
const KEY_PROOF_HEADER: &str = "agora-key-proof";
/// The header that carries an [`agora_core::vault::Passport`], in base64url.
const PASSPORT_HEADER: &str = "agora-passport";

/// The names of a stream's events.
mod event {
    pub(crate) const RECORD: &str = "agora.record";
    pub(crate) const CURSOR: &str = "agora.cursor";
    pub(crate) const PRUNED: &str = "agora.pruned";
    #[cfg(feature = "server")]
    pub(crate) const CHANGED: &str = "agora.changed";
    pub(crate) const PROTECTED: &str = "agora.protected";
}
