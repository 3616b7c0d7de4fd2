//! Keys as people name them on the command line.

use agora_core::PublicKey;

/// One key, by any of its names: `z6Mk…`, `did:key:z6Mk…` or `participant:did:key:z6Mk…`.
pub(crate) fn public_key(name: &str) -> Result<PublicKey, agora_core::InvalidText> {
    let roles = ["participant:", "nym:", "council:", "node:"];
    let did = roles.iter().find_map(|role| name.strip_prefix(role)).unwrap_or(name);
    if did.contains(':') { PublicKey::from_did(did) } else { name.parse() }
}
