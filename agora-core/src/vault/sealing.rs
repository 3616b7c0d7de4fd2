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
use super::writer::{Contents, Plaintext};
use super::{ArtifactId, Entry};
use crate::{Code, Digest, PublicKey, Refusal, SecretKey, b64, json, random_bytes};

/// The most plaintext that fits an entry, whatever the number of its recipients.
pub const MAX_PLAINTEXT_BYTES: usize = 6_000_000;

const WRAP_INFO: &[u8] = b"agora-vault-entry.key-wrap.v1";
const COMMITMENT_INFO: &[u8] = b"agora-vault-entry.commitment.v1";
pub(super) const CIPHER_INFO: &[u8] = b"agora-vault-entry.cipher.v1";
/// Begins the id of an entry that commits to its content key. Other ids mark the older form.
const COMMITTED: &str = "agora-vault-entry:committed:";

pub(super) type Key = Zeroizing<[u8; 32]>;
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
    /// It is intact, and anyone may have made it.
    #[error("the entry does not prove who wrote it")]
    Unsigned,
    /// It is intact, and this key signed it.
    #[error("the entry was written by {0}, which is not among the expected writers")]
    UnexpectedWriter(PublicKey),
    /// It is intact, and [`Entry::open_file`] leads to its bytes.
    #[error("the entry is the head of a large file, whose bytes are in other entries")]
    InParts,
}

/// The random choices for one entry.
pub(super) struct Secrets {
    pub(super) content_key: Key,
    pub(super) nonce: Nonce,
    /// An ephemeral key and a nonce for each recipient.
    pub(super) wraps: Vec<(Key, Nonce)>,
}

impl Secrets {
    pub(super) fn draw(recipients: usize) -> Self {
        Self {
            content_key: random_bytes().into(),
            nonce: random_bytes(),
            wraps: (0..recipients).map(|_| (random_bytes().into(), random_bytes())).collect(),
        }
    }
}

impl Entry {
    /// Encrypts `plaintext` so that the holder of any of `recipients` can read it, and can see
    /// that `writer` wrote it. Nobody else learns the writer.
    pub fn seal_signed(
        writer: &SecretKey,
        artifact: &ArtifactId,
        kind: &str,
        plaintext: &[u8],
        recipients: &[PublicKey],
    ) -> Result<Self, Refusal> {
        Self::seal_with(Secrets::draw, Some(writer), artifact, kind, plaintext, recipients)
    }

    /// As [`Self::seal_signed`], with no writer. Only [`Self::open`] opens such an entry.
    pub fn seal(
        artifact: &ArtifactId,
        kind: &str,
        plaintext: &[u8],
        recipients: &[PublicKey],
    ) -> Result<Self, Refusal> {
        Self::seal_with(Secrets::draw, None, artifact, kind, plaintext, recipients)
    }

    pub(super) fn seal_with(
        draw: impl FnOnce(usize) -> Secrets,
        writer: Option<&SecretKey>,
        artifact: &ArtifactId,
        kind: &str,
        plaintext: &[u8],
        recipients: &[PublicKey],
    ) -> Result<Self, Refusal> {
        let secrets = draw(recipients.len());
        let members = outer_members(&secrets, artifact, kind, recipients)?;
        Self::encrypted(members, &secrets, writer, plaintext)
    }

    /// The entry that has these outer `members`, and `plaintext` within.
    pub(super) fn encrypted(
        mut members: Value,
        secrets: &Secrets,
        writer: Option<&SecretKey>,
        plaintext: &[u8],
    ) -> Result<Self, Refusal> {
        if plaintext.len() > MAX_PLAINTEXT_BYTES {
            let message =
                format!("an entry holds {MAX_PLAINTEXT_BYTES} bytes of plaintext at most");
            return Err(Code::PayloadTooLarge.because(message));
        }
        let metadata = json::canonical(&members);
        let contents = Contents::write(writer, &metadata, plaintext);
        let cipher_key = derive(&secrets.content_key, CIPHER_INFO);
        let ciphertext = encrypt(&cipher_key, &secrets.nonce, &contents, &metadata);
        members["encryption"][CIPHERTEXT_DIGEST] = json!(Digest::of(&ciphertext));
        members["ciphertext"] = b64::encode(ciphertext).into();
        Self::from_value(members)
    }

    /// The plaintext, if `key` is a recipient's and one of `writers` signed this very entry.
    pub fn open_from(
        &self,
        key: &SecretKey,
        writers: &[PublicKey],
    ) -> Result<Plaintext, Undecryptable> {
        self.open_file(key)?.written_by(writers)?.into_whole()
    }

    /// The plaintext, whoever wrote it. Anyone who knows a public key can make an entry for it.
    pub fn open(&self, key: &SecretKey) -> Result<Plaintext, Undecryptable> {
        self.open_file(key)?.into_whole()
    }

    pub(super) fn decrypt_with(&self, content_key: &Key) -> Option<Contents> {
        let mut metadata = self.outer.clone();
        metadata["encryption"].as_object_mut()?.remove(CIPHERTEXT_DIGEST);
        let metadata = json::canonical(&metadata);
        let nonce = bytes_of(&self.outer["encryption"]["nonce"])?;
        // The id tells the forms apart, and never the plaintext, which could be anything.
        if !self.id().starts_with(COMMITTED) {
            let plaintext = decrypt(content_key, &nonce, &self.ciphertext, &metadata)?;
            return Some(Contents { writer: None, plaintext });
        }
        if self.id() != committing_id(content_key) {
            return None;
        }
        let cipher_key = derive(content_key, CIPHER_INFO);
        Contents::read(&metadata, &decrypt(&cipher_key, &nonce, &self.ciphertext, &metadata)?)
    }
}

/// Every member of an entry but its ciphertext and the digest of that.
pub(super) fn outer_members(
    secrets: &Secrets,
    artifact: &ArtifactId,
    kind: &str,
    recipients: &[PublicKey],
) -> Result<Value, Refusal> {
    if !(1..=MAX_RECIPIENTS).contains(&recipients.len()) {
        let message = format!("an entry has 1 to {MAX_RECIPIENTS} recipients");
        return Err(Code::VaultEntryInvalid.because(message));
    }
    let envelopes = (recipients.iter().zip(&secrets.wraps).enumerate())
        .map(|(index, (recipient, wrap))| envelope(index, *recipient, wrap, &secrets.content_key))
        .collect::<Result<Vec<_>, _>>()?;
    Ok(json!({
        "schema": SCHEMA,
        "schema/v": 1,
        "vault-entry/id": committing_id(&secrets.content_key),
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
    }))
}

/// The content key in whichever of the envelopes in `outer` is for `key`.
pub(super) fn content_key(outer: &Value, key: &SecretKey) -> Result<Key, Undecryptable> {
    let encryption = &outer["encryption"];
    if encryption["key-wrap"] == KEY_COMMITMENT {
        return Err(Undecryptable::KeyDiscarded);
    }
    let secret = StaticSecret::from(key.0.to_scalar_bytes());
    // Hints name nobody, so each envelope is tried.
    (encryption["key-envelopes"].as_array().into_iter().flatten())
        .find_map(|envelope| unwrap_key(envelope, &secret))
        .ok_or(Undecryptable::NotARecipient(key.public()))
}

/// An id that only `content_key` fits. The cipher alone would let a writer wrap another key for
/// each recipient, under which one ciphertext gives each another text.
pub(super) fn committing_id(content_key: &Key) -> String {
    format!("{COMMITTED}{}", hex::encode(*derive(content_key, COMMITMENT_INFO)))
}

pub(super) fn derive(content_key: &Key, info: &[u8]) -> Key {
    let mut key = Key::default();
    Hkdf::<Sha256>::new(None, &content_key[..])
        .expand(info, &mut *key)
        .expect("HKDF gives far more than 32 bytes");
    key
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

pub(super) fn encrypt(key: &Key, nonce: &Nonce, plaintext: &[u8], associated: &str) -> Vec<u8> {
    XChaCha20Poly1305::new((&**key).into())
        .encrypt(nonce.into(), Payload { msg: plaintext, aad: associated.as_bytes() })
        .expect("an entry is far below the cipher's limit")
}

pub(super) fn decrypt(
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

pub(super) fn bytes_of<const N: usize>(member: &Value) -> Option<[u8; N]> {
    b64::decode_array(member.as_str()?)
}
