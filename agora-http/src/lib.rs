//! Agora's HTTP surface and its typed client.
//!
//! To add a route, write its handler under `api` with a `utoipa::path` attribute, and list it in
//! that module's `routes`. It then passes the gate (tokens, rates, CORS) and appears in the
//! OpenAPI document. Under `/v1/agora/operator/` it needs the operator token.

mod api;
pub mod client;
mod listener;
pub mod router;
pub mod tls;

pub use api::{Api, ApiParts, ClientToken, Host, Lifecycle, Limits, Network, Tokens};
pub use listener::{ConnectionLimits, Listener};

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
}
