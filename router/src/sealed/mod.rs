//! Sealed bodies: a text that only a message's recipients can read. The Router knows nothing of
//! them. `docs/router-sealing.md` defines every byte.

mod jwe;
mod key_wrap;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use agora_crypto::sha256;
use zeroize::Zeroizing;

use self::jwe::{Jwe, TAG_LEN, protected_header};
use self::key_wrap::{Key, WrappedKey};
use crate::identity::check_recipient_count;
use crate::{
    AgentId, MessageError, MessageId, PrivateKey, PublicKey, SignedMessage, VerifiedMessage,
};

const SALT_LEN: usize = 32;
const SECRETS_PURPOSE: &[u8] = b"agora-router.sealed-body.v1";

/// What a message holds for one of its recipients.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Body {
    /// The text of a sealed body. Every recipient that opens it gets the same.
    Sealed(Vec<u8>),
    /// A body that was not sealed, so the Router's operator could read it.
    Plain(Vec<u8>),
}

/// The body begins as a sealed one does, and gives this agent no text. Trying again cannot help.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the body is not properly sealed for this agent")]
pub struct Unopenable;

/// The body that carries `text` in the message `id` of `sender`, who holds `key`.
pub(crate) fn seal(
    sender: AgentId,
    key: &PrivateKey,
    recipients: &BTreeMap<AgentId, &PublicKey>,
    id: MessageId,
    text: &[u8],
) -> Result<Vec<u8>, MessageError> {
    check_recipient_count(recipients.len())?;
    let largest = largest_text(recipients.len());
    if text.len() > largest {
        return Err(MessageError::TextTooLong { largest });
    }
    // Derived and not drawn, so that a repeat is the same bytes. All that the body depends on goes
    // in, so no two bodies share a key or an IV.
    let parties: Vec<_> = recipients.iter().map(|(id, key)| format!("{id}{key}")).collect();
    let inputs = sha256([format!("{sender}{id}{}\n", parties.concat()).as_bytes(), text]);
    let secret = |number: u8| key.derive(&[SECRETS_PURPOSE, &inputs, &[number]]);
    let (salt, content_key, iv) = (secret(0), secret(1), secret(2).as_chunks::<12>().0[0]);
    let keys: Vec<_> = (recipients.values().zip(3..))
        .map(|(recipient, number)| WrappedKey::new(&content_key, &secret(number), recipient))
        .collect();

    let salted = Zeroizing::new([&salt[..], text].concat());
    let protected = protected_header(sha256([&salted[..]]), id, sender, &keys);
    let ciphertext = cipher(&content_key)
        .encrypt((&iv).into(), Payload { msg: &salted, aad: protected.as_bytes() })
        .expect("a body is far below the cipher's limit");
    Ok(Jwe { ciphertext, iv, protected, keys }.encode().into_bytes())
}

/// What `message` holds for `recipient`, who holds `key`.
pub(crate) fn open(
    recipient: AgentId,
    key: &PrivateKey,
    message: &VerifiedMessage,
) -> Result<Body, Unopenable> {
    if message.body().starts_with(jwe::BEGINNING) {
        decrypt(recipient, key, message).map(Body::Sealed).ok_or(Unopenable)
    } else {
        Ok(Body::Plain(message.body().to_vec()))
    }
}

fn decrypt(recipient: AgentId, key: &PrivateKey, message: &VerifiedMessage) -> Option<Vec<u8>> {
    let Jwe { ciphertext, iv, protected, keys } =
        Jwe::parse(message.body()).filter(|jwe| jwe.keys.len() == message.recipients().len())?;
    let position = message.recipients().binary_search(&recipient).ok()?;
    let salted = cipher(&keys[position].open(key)?)
        .decrypt((&iv).into(), Payload { msg: &ciphertext, aad: protected.as_bytes() })
        .ok()?;
    // Without the commitment, GCM would let a sender show each recipient another text.
    let sender = message.sender().agent_id();
    let expected = protected_header(sha256([&salted]), message.id(), sender, &keys);
    salted.get(SALT_LEN..).filter(|_| protected == expected).map(<[u8]>::to_vec)
}

fn cipher(content_key: &Key) -> Aes256Gcm {
    Aes256Gcm::new((&**content_key).into())
}

/// Every part of a body but the ciphertext has a fixed length, which an empty one shows.
fn largest_text(recipients: usize) -> usize {
    let keys = vec![WrappedKey { ephemeral: [0; 32], bytes: [0; 40] }; recipients];
    let protected = protected_header([0; 32], [0; 16].into(), [0; 16].into(), &keys);
    let frame = Jwe { ciphertext: vec![0; TAG_LEN], iv: [0; 12], protected, keys }.encode();
    (SignedMessage::MAX_BODY_LEN - frame.len()) * 3 / 4 - SALT_LEN
}
