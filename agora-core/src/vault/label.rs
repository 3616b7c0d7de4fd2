//! What a file is called, how large it is and who can read it. This travels encrypted beside the
//! key envelopes, so that a list can show it without the ciphertext.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entry::CIPHERTEXT_DIGEST;
use super::sealing::{
    Key, Secrets, bytes_of, committing_id, content_key, decrypt, derive, encrypt,
};
use super::writer::Contents;
use super::{ArtifactId, Entry, Undecryptable};
use crate::{PublicKey, SecretKey, b64, json};

const ENVELOPE_ID: &str = "key-envelope:label";
/// Begins the envelope's hint, and the number of the file's parts follows.
pub(super) const PARTS_HINT: &str = "parts-";
const CIPHER_INFO: &[u8] = b"agora-vault-entry.label.v1";
/// Its length is rounded up to a multiple of this, which blurs that of the name.
const PADDED_TO: usize = 64;
/// Enough for some twenty readers, and a page of 500 stays within a few megabytes.
const MAX_OUTLINE_BYTES: usize = 8 << 10;

/// What a file's writer says about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    /// Any text. It is no path, and must not be used as one.
    pub name: Option<String>,
    /// The length of the file.
    pub size: u64,
    /// The keys that it is encrypted for.
    pub readers: Vec<PublicKey>,
}

impl Label {
    /// Adds the label's envelope to `members`, an entry that lacks only its ciphertext.
    pub(super) fn seal_into(
        &self,
        members: &mut Value,
        parts: u32,
        secrets: &Secrets,
        writer: &SecretKey,
    ) {
        let hint = format!("{PARTS_HINT}{parts}");
        if let Some(envelopes) = members["encryption"]["key-envelopes"].as_array_mut() {
            envelopes.push(json!({ "key-envelope/id": ENVELOPE_ID, "recipient/hint": hint }));
        }
        let mut text = json!(self).to_string().into_bytes();
        text.resize(text.len().next_multiple_of(PADDED_TO), b' ');
        let metadata = json::canonical(members);
        let signed = Contents::write(Some(writer), &metadata, &text);
        let key = derive(&secrets.content_key, CIPHER_INFO);
        let sealed = b64::encode(encrypt(&key, &secrets.nonce, &signed, &metadata));
        if let Some(envelope) = last_envelope(members) {
            envelope["wrapped-key"] = sealed.into();
        }
    }

    /// The label of the entry with these members, and its writer. `None` if it is not intact.
    pub(super) fn open(outer: &Value, content_key: &Key) -> Option<(Self, PublicKey)> {
        let sealed = b64::decode(envelope_in(outer)?["wrapped-key"].as_str()?)?;
        if outer["vault-entry/id"] != committing_id(content_key) {
            return None;
        }
        let mut members = outer.clone();
        members["encryption"].as_object_mut()?.remove(CIPHERTEXT_DIGEST);
        last_envelope(&mut members)?.as_object_mut()?.remove("wrapped-key");
        let (metadata, nonce) =
            (json::canonical(&members), bytes_of(&outer["encryption"]["nonce"])?);
        let signed = decrypt(&derive(content_key, CIPHER_INFO), &nonce, &sealed, &metadata)?;
        let Contents { writer, plaintext } = Contents::read(&metadata, &signed)?;
        Some((serde_json::from_slice(&plaintext).ok()?, writer?))
    }
}

pub(super) fn envelope_in(outer: &Value) -> Option<&Value> {
    let last = outer["encryption"]["key-envelopes"].as_array()?.last()?;
    (last["key-envelope/id"] == ENVELOPE_ID).then_some(last)
}

fn last_envelope(members: &mut Value) -> Option<&mut Value> {
    members["encryption"]["key-envelopes"].as_array_mut()?.last_mut()
}

/// A labelled entry without its `ciphertext`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline(Value);

impl Outline {
    /// The label of the file `artifact`, and who signed that.
    pub fn label(
        &self,
        artifact: &ArtifactId,
        key: &SecretKey,
    ) -> Result<(Label, PublicKey), Undecryptable> {
        let label = Label::open(&self.0, &content_key(&self.0, key)?);
        label.filter(|_| self.0["artifact/id"] == artifact.as_str()).ok_or(Undecryptable::Altered)
    }
}

impl Entry {
    /// The canonical form of its [`Outline`], if it has a label and that is small enough to list.
    pub fn outline(&self) -> Option<String> {
        envelope_in(&self.outer)?;
        Some(json::canonical(&self.outer)).filter(|text| text.len() <= MAX_OUTLINE_BYTES)
    }
}
