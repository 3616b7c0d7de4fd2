//! ECDH-ES+A256KW (RFC 7518, section 4.6) on X25519, with no `apu` or `apv`.

use aes_kw::{KeyInit, KwAes256};
use agora_crypto::sha256;
use x25519_dalek::{PublicKey as ExchangeKey, SharedSecret, StaticSecret};
use zeroize::Zeroizing;

use crate::{PrivateKey, PublicKey};

/// The Concat KDF's input after the secret: the algorithm's length and name, two empty parties,
/// and the key's 256 bits.
const OTHER_INFO: &[u8] = b"\0\0\0\x0eECDH-ES+A256KW\0\0\0\0\0\0\0\0\0\0\x01\0";

pub(super) type Key = Zeroizing<[u8; 32]>;

/// A content key that one recipient can open.
#[derive(Clone, Copy)]
pub(super) struct WrappedKey {
    /// The public half of the sender's key for this one exchange.
    pub(super) ephemeral: [u8; 32],
    pub(super) bytes: [u8; 40],
}

impl WrappedKey {
    pub(super) fn new(content_key: &Key, ephemeral: &Key, recipient: &PublicKey) -> Self {
        let ephemeral = StaticSecret::from(**ephemeral);
        // No `PublicKey` is of small order, so this secret is never all zeros.
        let shared = ephemeral.diffie_hellman(&recipient.for_exchange());
        Self::under(&shared, content_key, ExchangeKey::from(&ephemeral).to_bytes())
    }

    pub(super) fn under(shared: &SharedSecret, content_key: &Key, ephemeral: [u8; 32]) -> Self {
        let mut bytes = [0; 40];
        wrapper(shared).wrap_key(&content_key[..], &mut bytes).expect("32 bytes wrap to 40");
        Self { ephemeral, bytes }
    }

    pub(super) fn open(&self, recipient: &PrivateKey) -> Option<Key> {
        let shared = recipient.for_exchange().diffie_hellman(&self.ephemeral.into());
        let mut content_key = Key::default();
        wrapper(&shared).unwrap_key(&self.bytes, &mut content_key[..]).ok()?;
        shared.was_contributory().then_some(content_key)
    }
}

fn wrapper(shared: &SharedSecret) -> KwAes256 {
    let first_round = 1_u32.to_be_bytes();
    let key = Key::new(sha256([&first_round[..], shared.as_bytes(), OTHER_INFO]));
    KwAes256::new((&*key).into())
}
