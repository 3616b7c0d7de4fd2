//! Ed25519 keys, their `did:key` names, and strict verification.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use agora_crypto::Verifier;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use zeroize::Zeroizing;

use crate::text_type::text_type;
use crate::{InvalidText, b64};

const MULTICODEC: [u8; 2] = [0xed, 0x01];
const MULTIBASE_LENGTH: usize = 48;
const DID_PREFIX: &str = "did:key:";
const PEM_BEGIN: &str = "-----BEGIN PRIVATE KEY-----";
const PEM_END: &str = "-----END PRIVATE KEY-----";

static VERIFIER: LazyLock<Verifier> = LazyLock::new(Verifier::default);

/// An Ed25519 public key, written in multibase: `z6Mk…`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(pub(crate) [u8; 32]);

impl PublicKey {
    /// Reads `did:key:z6Mk…`.
    pub fn from_did(did: &str) -> Result<Self, InvalidText> {
        let key = did.strip_prefix(DID_PREFIX).and_then(|key| key.parse().ok());
        key.ok_or_else(|| InvalidText::new(did, "an Ed25519 did:key (did:key:z6Mk…)"))
    }

    /// `did:key:z6Mk…`.
    pub fn did(&self) -> String {
        format!("{DID_PREFIX}{self}")
    }

    /// Whether `signature` is this key's over `message`. Keys and signatures of small order,
    /// which pass for many messages, never are.
    pub fn verifies(&self, message: impl AsRef<[u8]>, signature: &Signature) -> bool {
        VERIFIER.verifies(&self.0, message.as_ref(), &signature.0)
    }

    pub(crate) fn unpacked(&self) -> Option<VerifyingKey> {
        VerifyingKey::from_bytes(&self.0).ok()
    }
}

impl FromStr for PublicKey {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        // The length comes first, since decoding base58 takes quadratic time.
        text.strip_prefix('z')
            .filter(|_| text.len() == MULTIBASE_LENGTH)
            .and_then(|digits| bs58::decode(digits).into_vec().ok())
            .and_then(|bytes| bytes.strip_prefix(&MULTICODEC)?.try_into().ok())
            .map(Self)
            .ok_or_else(|| InvalidText::new(text, "an Ed25519 key in multibase (z6Mk…)"))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "z{}", bs58::encode([&MULTICODEC[..], &self.0].concat()).into_string())
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

text_type!(PublicKey);

/// An Ed25519 signature, written in base64url.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signature(pub(crate) [u8; 64]);

impl FromStr for Signature {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let bytes = b64::decode_array(text);
        bytes.map(Self).ok_or_else(|| InvalidText::new(text, "64 bytes in unpadded base64url"))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&b64::encode(self.0))
    }
}

text_type!(Signature);

/// An Ed25519 private key. It is wiped when dropped, and never printed.
#[derive(Debug, Clone)]
pub struct SecretKey(pub(crate) SigningKey);

/// A text that holds no usable private key.
#[derive(Debug, thiserror::Error)]
#[error("not an unencrypted Ed25519 private key in PKCS#8 PEM form ({0})")]
pub struct InvalidKey(String);

impl SecretKey {
    /// A new key from the operating system's randomness.
    pub fn generate() -> Self {
        Self::from_seed(&Zeroizing::new(random_bytes()))
    }

    /// The key that `seed` determines.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// Reads PKCS#8 PEM. Blank lines, indentation and text around the key do not matter.
    pub fn from_pem(text: &str) -> Result<Self, InvalidKey> {
        let section = match text.split(PEM_BEGIN).collect::<Vec<_>>()[..] {
            [_, rest] => rest.split_once(PEM_END).map(|(body, _)| body).ok_or("it is cut short"),
            [_] if text.contains("BEGIN OPENSSH") => Err("it is in ssh-keygen's own form; \
                 make a key with `agora key new` or `openssl genpkey -algorithm ed25519`"),
            [_] if text.contains("ENCRYPTED") => Err("it is encrypted; `openssl pkey` decrypts it"),
            [_] if text.contains("PUBLIC KEY") || text.starts_with("ssh-") => {
                Err("it is a public key")
            }
            [_] => Err("it has no line BEGIN PRIVATE KEY"),
            _ => Err("it holds more than one key"),
        };
        let body = section.map_err(|cause| InvalidKey(cause.to_owned()))?.split_whitespace();
        let lines: Vec<_> = [PEM_BEGIN].into_iter().chain(body).chain([PEM_END]).collect();
        let key = SigningKey::from_pkcs8_pem(&Zeroizing::new(lines.join("\n")));
        key.map(Self).map_err(|error| InvalidKey(error.to_string()))
    }

    /// Writes the first version of PKCS#8, which OpenSSL reads too.
    pub fn to_pem(&self) -> Zeroizing<String> {
        let pair = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        pair.to_pkcs8_pem(LineEnding::LF).expect("32 bytes always encode")
    }

    /// The matching public key.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Signs `message` as it is, with no prefix.
    pub fn sign(&self, message: impl AsRef<[u8]>) -> Signature {
        Signature(self.0.sign(message.as_ref()).to_bytes())
    }
}

/// Bytes from the operating system's randomness.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}
