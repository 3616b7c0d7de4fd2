//! Our Ed25519 verifier against `verify_strict`. An input is a key, a signature and a message.

use std::sync::LazyLock;

use agora_crypto::Verifier;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

/// It has seen the seeds' keys often enough to have tables for them.
static SEASONED: LazyLock<Verifier> = LazyLock::new(|| {
    let verifier = Verifier::default();
    for seed in seeds().iter().cycle().take(100) {
        let (key, signature, message) = parts(seed).expect("a seed has them");
        assert!(verifier.verifies(key, message, signature));
    }
    verifier
});

/// True signatures.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |byte| {
        let (key, message) = (SigningKey::from_bytes(&[byte; 32]), [byte; 8]);
        [&key.verifying_key().to_bytes()[..], &key.sign(&message).to_bytes(), &message].concat()
    };
    [1, 2].map(seed).into()
}

/// True if the signature holds, which it must for both or for neither.
pub fn check(input: &[u8]) -> bool {
    let Some((key, signature, message)) = parts(input) else { return false };
    // Chance never finds a true signature, so each input is also signed, and then altered by it.
    let signer = SigningKey::from_bytes(&[1 + key[0] % 2; 32]);
    let mut near = signer.sign(message).to_bytes();
    near[usize::from(key[1] % 64)] ^= key[2] & key[3];
    agreed(signer.verifying_key().as_bytes(), &near, message);
    agreed(key, signature, message)
}

fn agreed(key: &[u8; 32], signature: &[u8; 64], message: &[u8]) -> bool {
    let strictly =
        |key: VerifyingKey| key.verify_strict(message, &Signature::from_bytes(signature));
    let holds = VerifyingKey::from_bytes(key).and_then(strictly).is_ok();
    for verifier in [&*SEASONED, &Verifier::default()] {
        assert_eq!(verifier.verifies(key, message, signature), holds);
    }
    holds
}

fn parts(input: &[u8]) -> Option<(&[u8; 32], &[u8; 64], &[u8])> {
    let (key, rest) = input.split_first_chunk()?;
    rest.split_first_chunk().map(|(signature, message)| (key, signature, message))
}
