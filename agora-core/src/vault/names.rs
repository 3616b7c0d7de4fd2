//! The names that find an entry.

use std::fmt;
use std::str::FromStr;

use super::sealing::derive;
use crate::shape::is_lower_token;
use crate::text_type::text_type;
use crate::{InvalidText, SecretKey};

pub(super) const MAX_NAME_BYTES: usize = 256;

/// An opaque partition of the vault, such as `agora-vault:5f2c9a`. It should name nobody.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VaultSubject(Box<str>);

impl VaultSubject {
    /// The subject that belongs to `key`. It follows from the secret half, so nobody else can tell
    /// whose it is.
    pub fn of_key(key: &SecretKey) -> Self {
        let secret = derive(&key.0.to_bytes().into(), b"agora-vault.subject.v1");
        Self(format!("agora-vault:{}", hex::encode(&secret[..16])).into())
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for VaultSubject {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        if text.len() <= MAX_NAME_BYTES && is_urn(text, "agora-vault:") {
            return Ok(Self(text.into()));
        }
        let expected = "a vault subject: agora-vault: and then lower-case letters, digits, \
                        colons and hyphens, 256 characters at most";
        Err(InvalidText::new(text, expected))
    }
}

impl fmt::Display for VaultSubject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

text_type!(VaultSubject);

const RANDOM_PREFIX: &str = "artifact:";

/// An entry's `artifact/id`. Whoever knows it can look the ciphertext up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArtifactId(Box<str>);

impl ArtifactId {
    /// An id that nobody can guess.
    pub fn random() -> Self {
        Self(format!("{RANDOM_PREFIX}{}", hex::encode(crate::random_bytes::<16>())).into())
    }

    /// Whether it has the form that [`Self::random`] gives.
    pub fn looks_random(&self) -> bool {
        self.0.strip_prefix(RANDOM_PREFIX).is_some_and(|rest| hex::decode(rest).is_ok())
    }

    /// The id.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ArtifactId {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        if text.len() <= MAX_NAME_BYTES && is_lower_token(text, ":._-") {
            return Ok(Self(text.into()));
        }
        let expected = "an artifact id: 1 to 256 lower-case letters and digits, \
                        with : . _ - allowed after the first";
        Err(InvalidText::new(text, expected))
    }
}

impl fmt::Display for ArtifactId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

text_type!(ArtifactId);

/// Whether `text` is `prefix`, and then lower-case letters, digits, colons and hyphens.
pub(super) fn is_urn(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|rest| is_lower_token(rest, ":-"))
}
