//! What lies inside an entry's ciphertext: the plaintext, after its writer's proof if there is one.

use zeroize::Zeroizing;

use crate::{Digest, PublicKey, SecretKey, Signature};

const UNSIGNED: u8 = 0;
const SIGNED: u8 = 1;

/// Decrypted bytes, which are wiped when dropped.
pub type Plaintext = Zeroizing<Vec<u8>>;

/// A plaintext, and the key that was proved to have written it.
pub(super) struct Contents {
    pub(super) writer: Option<PublicKey>,
    pub(super) plaintext: Plaintext,
}

impl Contents {
    /// The bytes to encrypt in the entry whose outer metadata is `metadata`.
    pub(super) fn write(
        writer: Option<&SecretKey>,
        metadata: &str,
        plaintext: &[u8],
    ) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(match writer {
            Some(key) => {
                let signature = key.sign(statement(metadata, plaintext));
                [&[SIGNED][..], &key.public().0, &signature.0, plaintext].concat()
            }
            None => [&[UNSIGNED], plaintext].concat(),
        })
    }

    /// `None` if the bytes have neither form, or the proof is false.
    pub(super) fn read(metadata: &str, bytes: &[u8]) -> Option<Self> {
        let (writer, plaintext) = match bytes.split_first()? {
            (&UNSIGNED, plaintext) => (None, plaintext),
            (&SIGNED, rest) => {
                let (key, rest) = rest.split_first_chunk()?;
                let (signature, plaintext) = rest.split_first_chunk()?;
                let writer = PublicKey(*key);
                if !writer.verifies(statement(metadata, plaintext), &Signature(*signature)) {
                    return None;
                }
                (Some(writer), plaintext)
            }
            _ => return None,
        };
        Some(Self { writer, plaintext: plaintext.to_vec().into() })
    }
}

/// What a writer signs. The metadata has the artifact's id and kind, the commitment and every
/// envelope, so a recipient can move the proof to no other entry.
fn statement(metadata: &str, plaintext: &[u8]) -> String {
    format!("agora-vault-entry.writer.v1 {} {}", Digest::of(metadata), Digest::of(plaintext))
}
