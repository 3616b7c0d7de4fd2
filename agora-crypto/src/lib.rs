//! The two computations that take most of the relay's and the Router's time.

mod verifier;

use ring::digest::{Context, SHA256};
pub use verifier::Verifier;

/// The SHA-256 digest of `parts`, one after another.
pub fn sha256(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> [u8; 32] {
    // On a CPU without SHA instructions, ring is twice as fast as the sha2 crate.
    let mut context = Context::new(&SHA256);
    parts.into_iter().for_each(|part| context.update(part.as_ref()));
    context.finish().as_ref().try_into().expect("a SHA-256 digest has 32 bytes")
}
