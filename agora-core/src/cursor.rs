//! Cursors: a position, bound to one scope and to the run of the store that gave it out.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::ports::{Position, Store};
use crate::{Code, Digest, Fingerprint, Refusal, Scope, SecretKey, b64, random_bytes};

const TAG_BYTES: usize = 10;

/// Writes and reads the cursors of one scope.
pub(crate) struct Cursors<'a> {
    store: &'a dyn Store,
    scope: Fingerprint,
}

impl<'a> Cursors<'a> {
    pub(crate) fn new(store: &'a dyn Store, scope: &Scope) -> Self {
        Self::by_fingerprint(store, scope.fingerprint())
    }

    pub(crate) fn by_fingerprint(store: &'a dyn Store, scope: Fingerprint) -> Self {
        Self { store, scope }
    }

    /// The cursor for what comes after `position`.
    pub(crate) fn write(&self, position: Position) -> String {
        let (run, position) = (self.store.run_at(position), position.to_be_bytes());
        let tag = Digest::of_parts([&run[..], &self.scope.0, &position]);
        b64::encode([&position[..], &tag.0[..TAG_BYTES]].concat())
    }

    /// After a rollback by copying files, a cursor from the lost stretch is past the head at
    /// first, and of another run once the store has grown again.
    pub(crate) fn read(&self, cursor: &str) -> Result<Position, Refusal> {
        b64::decode(cursor)
            .and_then(|bytes| bytes.first_chunk().copied().map(Position::from_be_bytes))
            .filter(|&position| position <= self.store.head() && self.write(position) == cursor)
            .ok_or_else(foreign)
    }
}

/// `place` as a cursor for one `purpose`. It is encrypted, since it may stand at a topic or a
/// record that its holder must not learn of.
pub(crate) fn seal(place: &impl Serialize, purpose: &str, key: &SecretKey) -> String {
    let nonce = random_bytes::<24>();
    let sealed = cipher(purpose, key).encrypt(&nonce.into(), json!(place).to_string().as_bytes());
    b64::encode([&nonce[..], &sealed.expect("a place is short")].concat())
}

pub(crate) fn unseal<T: DeserializeOwned>(
    cursor: &str,
    purpose: &str,
    key: &SecretKey,
) -> Result<T, Refusal> {
    let open = || {
        let bytes = b64::decode(cursor)?;
        let (nonce, sealed) = bytes.split_first_chunk::<24>()?;
        serde_json::from_slice(&cipher(purpose, key).decrypt(nonce.into(), sealed).ok()?).ok()
    };
    open().ok_or_else(foreign)
}

fn cipher(purpose: &str, key: &SecretKey) -> XChaCha20Poly1305 {
    let key = Digest::of_parts([b"agora cursor", purpose.as_bytes(), key.0.as_bytes()]);
    XChaCha20Poly1305::new(&key.0.into())
}

fn foreign() -> Refusal {
    Code::InvalidCursor.because(
        "since or Last-Event-ID is not a cursor that this store gave out for this scope and \
         order; start over without it",
    )
}
