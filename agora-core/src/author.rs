//! Who wrote a record.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::text_type::text_type;
use crate::{Fingerprint, InvalidText, PublicKey};

const PARTICIPANT: &str = "participant:";
const NYM: &str = "nym:";

/// A participant (`participant:did:key:z…`), or a pseudonym that a council certified
/// (`nym:did:key:z…`).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Author {
    id: Arc<str>,
    key: PublicKey,
}

impl Author {
    /// The participant who holds `key`.
    pub fn participant(key: PublicKey) -> Self {
        Self { id: format!("{PARTICIPANT}{}", key.did()).into(), key }
    }

    /// The id as records write it.
    pub fn as_str(&self) -> &str {
        &self.id
    }

    /// The key that the id names.
    pub fn key(&self) -> PublicKey {
        self.key
    }

    /// Whether this is a pseudonym.
    pub fn is_nym(&self) -> bool {
        self.id.starts_with(NYM)
    }

    /// The resource that a key proof names, to list this author's records.
    pub fn listing_resource(&self) -> String {
        format!("author:{self}")
    }

    /// What indexes know this author by.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of_signer(&self.id)
    }
}

impl FromStr for Author {
    type Err = InvalidText;

    fn from_str(id: &str) -> Result<Self, InvalidText> {
        let did = id.strip_prefix(PARTICIPANT).or_else(|| id.strip_prefix(NYM));
        let key = did.and_then(|did| PublicKey::from_did(did).ok()).ok_or_else(|| {
            InvalidText::new(id, "an author id (participant:did:key:z6Mk… or nym:did:key:z6Mk…)")
        })?;
        Ok(Self { id: id.into(), key })
    }
}

impl fmt::Display for Author {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.id)
    }
}

text_type!(Author);

/// An issuer of nym certificates: `council:did:key:z…`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Council(pub PublicKey);

impl FromStr for Council {
    type Err = InvalidText;

    fn from_str(id: &str) -> Result<Self, InvalidText> {
        let key = id.strip_prefix("council:").and_then(|did| PublicKey::from_did(did).ok());
        key.map(Self).ok_or_else(|| InvalidText::new(id, "a council id (council:did:key:z6Mk…)"))
    }
}

impl fmt::Display for Council {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "council:{}", self.0.did())
    }
}

text_type!(Council);
