//! An entry: ciphertext, and the little that is said about it in the clear.

use serde_json::Value;

use super::names::{ArtifactId, MAX_NAME_BYTES, is_urn};
use crate::shape::{
    self, Pattern, SOME_TEXT, Shape, UNBOUNDED, Violation, closed_object, consists_of, ensure,
    integer, is_lower_token, list, optional, required, text, text_like,
};
use crate::{Code, Digest, Refusal, b64, json};

/// The most that an entry's text may take.
pub const MAX_ENTRY_BYTES: usize = 8 << 20;

pub(super) const MAX_RECIPIENTS: usize = 1024;
/// Enough for the most envelopes, even if their hints consist of commas.
const MAX_SEPARATORS: usize = 140 * MAX_RECIPIENTS;
pub(super) const SCHEMA: &str = "agora-vault-entry.v1";
pub(super) const PROFILE: &str = "agora-vault-entry.encrypted-artifact.v1";
pub(super) const AEAD: &str = "xchacha20-poly1305";
pub(super) const AAD_PROFILE: &str = "agora-vault-entry.outer-metadata.v1";
pub(super) const KEY_WRAP: &str = "x25519-hkdf-sha256+xchacha20-poly1305";
pub(super) const KEY_COMMITMENT: &str = "dev-key-commitment";
pub(super) const CIPHERTEXT_DIGEST: &str = "ciphertext/sha256";

const ENTRY_ID: Pattern = Pattern {
    description: "agora-vault-entry: and then lower-case letters, digits, colons and hyphens",
    matches: |text| is_urn(text, "agora-vault-entry:"),
};
const ENVELOPE_ID: Pattern = Pattern {
    description: "key-envelope: and then lower-case letters, digits, colons and hyphens",
    matches: |text| is_urn(text, "key-envelope:"),
};
const ARTIFACT_KIND: Pattern = Pattern {
    description: "a lower-case name and a version, such as file.v1",
    matches: |text| {
        text.rsplit_once(".v").is_some_and(|(name, version)| {
            is_lower_token(name, "._-") && consists_of(version, char::is_ascii_digit, "")
        })
    },
};
const BASE64URL: Pattern = Pattern {
    description: "unpadded base64url",
    matches: |text| consists_of(text, char::is_ascii_alphanumeric, "-_"),
};
const KIND: Shape = text_like(1, 128, &ARTIFACT_KIND);
const BYTES: Shape = text_like(1, UNBOUNDED, &BASE64URL);

/// Every object is closed, so that no plaintext can lie beside the ciphertext.
const SHAPE: Shape = closed_object(&[
    required("schema", Shape::OneOf(&[SCHEMA])),
    required("schema/v", integer(1, 1)),
    required("vault-entry/id", text_like(1, MAX_NAME_BYTES, &ENTRY_ID)),
    required("artifact/id", SOME_TEXT),
    required("artifact/kind", KIND),
    required("encryption", ENCRYPTION),
    required("ciphertext", SOME_TEXT),
]);
const ENCRYPTION: Shape = closed_object(&[
    required("profile", Shape::OneOf(&[PROFILE])),
    required("aead", Shape::OneOf(&[AEAD])),
    required("key-wrap", Shape::OneOf(&[KEY_WRAP, KEY_COMMITMENT])),
    required("nonce", BYTES),
    optional("aad/profile", Shape::OneOf(&[AAD_PROFILE])),
    required(CIPHERTEXT_DIGEST, SOME_TEXT),
    // The one more is for a label.
    required("key-envelopes", list(1, MAX_RECIPIENTS + 1, &ENVELOPE)),
]);
const ENVELOPE: Shape = closed_object(&[
    required("key-envelope/id", text_like(1, MAX_NAME_BYTES, &ENVELOPE_ID)),
    required("recipient/hint", text(1, 128)),
    optional("ephemeral/public", BYTES),
    required("wrapped-key", BYTES),
]);

/// An `agora-vault-entry.v1` whose ciphertext has the digest that it states.
#[derive(Debug, Clone)]
pub struct Entry {
    /// An object: every member but `ciphertext`.
    pub(super) outer: Value,
    pub(super) ciphertext: Vec<u8>,
    artifact: ArtifactId,
    ciphertext_digest: Digest,
    canonical: String,
    digest: Digest,
}

impl Entry {
    /// Reads an entry in any spelling.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        if text.len() > MAX_ENTRY_BYTES {
            let message = format!("a vault entry may take {MAX_ENTRY_BYTES} bytes at most");
            return Err(Code::PayloadTooLarge.because(message));
        }
        // Megabytes of small values would take many times their size in memory.
        if memchr::memchr3_iter(b',', b'[', b'{', text).nth(MAX_SEPARATORS).is_some() {
            return Err(Code::VaultEntryInvalid.because("it has more members than any entry can"));
        }
        Self::from_value(json::parse(text)?)
    }

    /// Takes an entry that was read as part of a larger document.
    pub fn from_value(members: Value) -> Result<Self, Refusal> {
        let entry =
            Self::read(members).map_err(|violation| Code::VaultEntryInvalid.because(violation))?;
        if entry.canonical.len() > MAX_ENTRY_BYTES {
            return Err(Code::PayloadTooLarge.because(format!(
                "the entry's canonical form takes {} bytes; the limit is {MAX_ENTRY_BYTES}",
                entry.canonical.len()
            )));
        }
        Ok(entry)
    }

    pub(super) fn check_kind(kind: &str) -> Result<(), Refusal> {
        let checked = KIND.check(&kind.into());
        checked
            .map_err(|violation| Code::VaultEntryInvalid.because(violation.under("artifact/kind")))
    }

    fn read(mut members: Value) -> Result<Self, Violation> {
        SHAPE.check(&members)?;
        let artifact = shape::parsed(&members, "artifact/id")?;
        let ciphertext = shape::read_text(&members, "ciphertext", |text| {
            b64::decode(text).ok_or("it is not unpadded base64url")
        })?;
        let ciphertext_digest = Digest::of(&ciphertext);
        shape::parsed(&members["encryption"], CIPHERTEXT_DIGEST)
            .and_then(|stated: Digest| {
                let problem = "is not the digest of the bytes of ciphertext";
                ensure(stated == ciphertext_digest, CIPHERTEXT_DIGEST, problem)
            })
            .map_err(|violation| violation.under("encryption"))?;
        let canonical = json::canonical(&members);
        members.as_object_mut().and_then(|members| members.remove("ciphertext"));
        let digest = Digest::of(&canonical);
        Ok(Self { outer: members, ciphertext, artifact, ciphertext_digest, canonical, digest })
    }

    /// Its `vault-entry/id`.
    pub fn id(&self) -> &str {
        self.outer["vault-entry/id"].as_str().unwrap_or_default()
    }

    /// Its `artifact/id`.
    pub fn artifact(&self) -> &ArtifactId {
        &self.artifact
    }

    /// Its `artifact/kind`.
    pub fn kind(&self) -> &str {
        self.outer["artifact/kind"].as_str().unwrap_or_default()
    }

    /// Its `encryption.ciphertext/sha256`.
    pub fn ciphertext_digest(&self) -> Digest {
        self.ciphertext_digest
    }

    /// Its canonical form, which is what a vault stores and serves.
    pub fn canonical(&self) -> &str {
        &self.canonical
    }

    /// The digest of its canonical form. Two entries are the same if this is.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}
