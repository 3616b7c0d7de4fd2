//! Strict Ed25519 verification that gets cheaper for keys that sign often.
//!
//! The verdict is always that of [`VerifyingKey::verify_strict`]. The tests compare the two.

mod multiples;
#[cfg(test)]
mod tests;

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use curve25519_dalek::Scalar;
use curve25519_dalek::constants::EIGHT_TORSION;
use ed25519_dalek::{Signature, Verifier as _, VerifyingKey};
use lru::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha512};

use self::multiples::{Multiples, base_times};

/// With a table of 40 KiB each, they take 10 MiB at most.
const REMEMBERED_KEYS: NonZero<usize> = NonZero::new(256).unwrap();
/// A table halves the cost of a verification, and takes under two to make. So a signer who stops
/// on getting one has added about a tenth to the cost of its signatures.
const USES_BEFORE_TABLE: u64 = 16;

/// A signature holds only if its `R` is in canonical form, so no other spelling needs refusing.
static SMALL_ORDER: LazyLock<[[u8; 32]; 8]> =
    LazyLock::new(|| EIGHT_TORSION.map(|point| point.compress().0));

/// Checks signatures, and remembers the keys that made a true one most recently.
pub struct Verifier(Mutex<LruCache<[u8; 32], Arc<Signer>>>);

impl Default for Verifier {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED_KEYS)))
    }
}

impl Verifier {
    /// Whether `signature` is `key`'s over `message`, by the cofactorless equation. It never is
    /// if the key or `R` is of small order, or if `R` or `S` is not in canonical form.
    pub fn verifies(&self, key: &[u8; 32], message: &[u8], signature: &[u8; 64]) -> bool {
        let remembered = self.0.lock().get(key).cloned();
        let is_new = remembered.is_none();
        let Some(signer) = remembered.or_else(|| Signer::unpack(key).map(Arc::new)) else {
            return false;
        };
        if !signer.signed(message, &Signature::from_bytes(signature)) {
            return false;
        }
        signer.count_use();
        if is_new {
            self.0.lock().get_or_insert(*key, || signer);
        }
        true
    }
}

/// A key that is not of small order.
struct Signer {
    key: VerifyingKey,
    uses: AtomicU64,
    multiples: OnceLock<Multiples>,
}

impl Signer {
    fn unpack(key: &[u8; 32]) -> Option<Self> {
        let key = VerifyingKey::from_bytes(key).ok().filter(|key| !key.is_weak())?;
        Some(Self { key, uses: AtomicU64::new(0), multiples: OnceLock::new() })
    }

    fn count_use(&self) {
        if self.uses.fetch_add(1, Ordering::Relaxed) + 1 == USES_BEFORE_TABLE {
            let _ = self.multiples.set(Multiples::of(self.key.to_edwards()));
        }
    }

    fn signed(&self, message: &[u8], signature: &Signature) -> bool {
        let r = signature.r_bytes();
        if SMALL_ORDER.contains(r) {
            return false;
        }
        let Some(multiples) = self.multiples.get() else {
            return self.key.verify(message, signature).is_ok();
        };
        // RFC 8032, section 5.1.7: [S]B = R + [k]A.
        let Some(s) = Scalar::from_canonical_bytes(*signature.s_bytes()).into_option() else {
            return false;
        };
        let hash = Sha512::new().chain_update(r).chain_update(self.key).chain_update(message);
        let k = Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
        (base_times(&s) - multiples.times(&k)).compress().as_bytes() == r
    }
}
