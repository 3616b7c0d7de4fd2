//! Authors and delegations that are no longer believed.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use crate::text_type::text_type;
use crate::{Author, Delegation, Fingerprint, InvalidText, json};

/// An author id or a delegation id.
#[derive(Debug, Clone)]
pub struct RevokedId(String);

impl FromStr for RevokedId {
    type Err = InvalidText;

    fn from_str(id: &str) -> Result<Self, InvalidText> {
        if Delegation::is_id(id) || id.parse::<Author>().is_ok() {
            return Ok(Self(json::nfc(id).into_owned()));
        }
        let expected = "an author id (participant:did:key:z6Mk… or nym:did:key:z6Mk…) \
                        or a delegation id (delegation:key:…)";
        Err(InvalidText::new(id, expected))
    }
}

impl fmt::Display for RevokedId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

text_type!(RevokedId);

/// A set of revoked ids.
#[derive(Debug, Clone, Default)]
pub struct Revocations(pub(crate) HashSet<Fingerprint>);

impl Revocations {
    /// How many ids it holds.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn covers(&self, author: &Author) -> bool {
        self.0.contains(&author.fingerprint())
    }
}

impl<'a> FromIterator<&'a RevokedId> for Revocations {
    fn from_iter<I: IntoIterator<Item = &'a RevokedId>>(ids: I) -> Self {
        Self(ids.into_iter().map(|id| Fingerprint::of_signer(&id.0)).collect())
    }
}
