//! Encrypting and decrypting an entry. `docs/vault-encryption.md` defines every byte.

use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use hkdf::Hkdf;
use serde_json::{Value, json};
use sha2::Sha256;
use x25519_dalek::{PublicKey as ExchangeKey, SharedSecret, StaticSecret};
use zeroize::Zeroizing;

use super::entry::{
    AAD_PROFILE, AEAD, CIPHERTEXT_DIGEST, KEY_COMMITMENT, KEY_WRAP, MAX_RECIPIENTS, PROFILE, SCHEMA,
};
use super::names::hexadecimal;
use super::{ArtifactId, Entry};
use crate::{Code, Digest, PublicKey, Refusal, SecretKey, b64, json, random_bytes};

/// The most plaintext that fits an entry, whatever the number of its recipients.
pub const MAX_PLAINTEXT_BYTES: usize = 6_000_000;

const WRAP_INFO: &[u8] = b"agora-vault-entry.key-wrap.v1";

type Key = Zeroizing<[u8; 32]>;
type Nonce = [u8; 24];

/// Why an entry gives no plaintext.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Undecryptable {
    /// No key will ever open it.
    #[error(
        "the entry is not decryptable: its key-wrap is dev-key-commitment, \
         which means that its writer threw the key away"
    )]
    KeyDiscarded,
    /// Another key may open it.
    #[error(
        "none of the entry's key envelopes opens with the key {0}: \
         it was encrypted for other keys, or the envelope was altered"
    )]
    NotARecipient(PublicKey),
    /// The key is the right one.
    #[error("the entry's ciphertext or metadata was altered after it was encrypted")]
    Altered,
}

/// The random choices for one entry.
pub(super) struct Secrets {
    pub(super) entry_id: [u8; 16],
    pub(super) content_key: Key,
    pub(super) nonce: Nonce,
    /// An ephemeral key and a nonce for each recipient.
    pub(super) wraps: Vec<(Key, Nonce)>,
}

impl Entry {
    /// Encrypts `plaintext` so that the holder of any of `recipients` can read it.
    pub fn seal(
        artifact: &ArtifactId,
        kind: &str,
        plaintext: &[u8],
        recipients: &[PublicKey],
    ) -> Result<Self, Refusal> {
        if plaintext.len() > MAX_PLAINTEXT_BYTES {
            let message =
                format!("an entry holds {MAX_PLAINTEXT_BYTES} bytes of plaintext at most");
            return Err(Code::PayloadTooLarge.because(message));
        }
        if !(1..=MAX_RECIPIENTS).contains(&recipients.len()) {
            let message = format!("an entry has 1 to {MAX_RECIPIENTS} recipients");
            return Err(Code::VaultEntryInvalid.because(message));
        }
        let secrets = Secrets {
            entry_id: random_bytes(),
            content_key: random_bytes().into(),
            nonce: random_bytes(),
            wraps: recipients.iter().map(|_| (random_bytes().into(), random_bytes())).collect(),
        };
        Self::seal_with(&secrets, artifact, kind, plaintext, recipients)
    }

    pub(super) fn seal_with(
        secrets: &Secrets,
        artifact: &ArtifactId,
        kind: &str,
        plaintext: &[u8],
        recipients: &[PublicKey],
    ) -> Result<Self, Refusal> {
        let envelopes = (recipients.iter().zip(&secrets.wraps).enumerate())
            .map(|(index, (recipient, wrap))| {
                envelope(index, *recipient, wrap, &secrets.content_key)
            })
            .collect::<Result<Vec<_>, _>>()?;
        let mut members = json!({
            "schema": SCHEMA,
            "schema/v": 1,
            "vault-entry/id": format!("agora-vault-entry:{}", hexadecimal(secrets.entry_id)),
            "artifact/id": artifact,
            "artifact/kind": kind,
            "encryption": {
                "profile": PROFILE,
                "aead": AEAD,
                "key-wrap": KEY_WRAP,
                "nonce": b64::encode(secrets.nonce),
                "aad/profile": AAD_PROFILE,
                "key-envelopes": envelopes,
            },
        });
        let metadata = json::canonical(&members);
        let ciphertext = encrypt(&secrets.content_key, &secrets.nonce, plaintext, &metadata);
        members["encryption"][CIPHERTEXT_DIGEST] = json!(Digest::of(&ciphertext));
        members["ciphertext"] = b64::encode(ciphertext).into();
        Self::from_value(members)
    }

    /// The plaintext, if `key` is a recipient's and nothing in the entry was changed.
    pub fn open(&self, key: &SecretKey) -> Result<Zeroizing<Vec<u8>>, Undecryptable> {
        let encryption = &self.outer["encryption"];
        if encryption["key-wrap"] == KEY_COMMITMENT {
            return Err(Undecryptable::KeyDiscarded);
        }
        let secret = StaticSecret::from(key.0.to_scalar_bytes());
        // Hints name nobody, so each envelope is tried.
        let content_key = (encryption["key-envelopes"].as_array().into_iter().flatten())
            .find_map(|envelope| unwrap_key(envelope, &secret))
            .ok_or(Undecryptable::NotARecipient(key.public()))?;
        let mut metadata = self.outer.clone();
        metadata["encryption"].as_object_mut().and_then(|all| all.remove(CIPHERTEXT_DIGEST));
        let nonce = bytes_of(&encryption["nonce"]).ok_or(Undecryptable::Altered)?;
        decrypt(&content_key, &nonce, &self.ciphertext, &json::canonical(&metadata))
            .ok_or(Undecryptable::Altered)
    }
}

fn envelope(
    index: usize,
    recipient: PublicKey,
    (ephemeral, nonce): &(Key, Nonce),
    content_key: &Key,
) -> Result<Value, Refusal> {
    let unusable = || Code::VaultEntryInvalid.because(format!("{recipient} is not a usable key"));
    let point = recipient.unpacked().ok_or_else(unusable)?.to_montgomery();
    let (theirs, ephemeral) = (point.to_bytes().into(), StaticSecret::from(**ephemeral));
    let ours = ExchangeKey::from(&ephemeral);
    let key =
        wrapping_key(&ephemeral.diffie_hellman(&theirs), ours, theirs).ok_or_else(unusable)?;
    let wrapped = [&nonce[..], &encrypt(&key, nonce, &content_key[..], "")].concat();
    Ok(json!({
        "key-envelope/id": format!("key-envelope:{index}"),
        "recipient/hint": format!("recipient-{index}"),
        "ephemeral/public": b64::encode(ours),
        "wrapped-key": b64::encode(wrapped),
    }))
}

fn unwrap_key(envelope: &Value, secret: &StaticSecret) -> Option<Key> {
    let ephemeral = ExchangeKey::from(bytes_of::<32>(&envelope["ephemeral/public"])?);
    let key = wrapping_key(&secret.diffie_hellman(&ephemeral), ephemeral, secret.into())?;
    let wrapped = bytes_of::<72>(&envelope["wrapped-key"])?;
    let (nonce, sealed) = wrapped.split_first_chunk()?;
    decrypt(&key, nonce, sealed, "")?[..].try_into().ok().map(Zeroizing::new)
}

/// `None` for a point of small order, with which everyone could derive the key.
fn wrapping_key(
    shared: &SharedSecret,
    ephemeral: ExchangeKey,
    recipient: ExchangeKey,
) -> Option<Key> {
    let salt = [ephemeral.to_bytes(), recipient.to_bytes()].concat();
    let mut key = Key::default();
    Hkdf::<Sha256>::new(Some(&salt), shared.as_bytes()).expand(WRAP_INFO, &mut *key).ok()?;
    shared.was_contributory().then_some(key)
}

fn encrypt(key: &Key, nonce: &Nonce, plaintext: &[u8], associated: &str) -> Vec<u8> {
    XChaCha20Poly1305::new((&**key).into())
        .encrypt(nonce.into(), Payload { msg: plaintext, aad: associated.as_bytes() })
        .expect("an entry is far below the cipher's limit")
}

fn decrypt(
    key: &Key,
    nonce: &Nonce,
    ciphertext: &[u8],
    associated: &str,
) -> Option<Zeroizing<Vec<u8>>> {
    XChaCha20Poly1305::new((&**key).into())
        .decrypt(nonce.into(), Payload { msg: ciphertext, aad: associated.as_bytes() })
        .ok()
        .map(Zeroizing::new)
}

fn bytes_of<const N: usize>(member: &Value) -> Option<[u8; N]> {
    b64::decode_array(member.as_str()?)
}
