//! What a caller asks of a subject's vault.

use std::fmt;
use std::str::FromStr;

use super::{ArtifactId, VaultSubject};
use crate::text_type::text_type;
use crate::{Digest, InvalidText};

/// One of the things that a passport can allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// Store an entry.
    Put,
    /// List the entries.
    List,
    /// Read an entry.
    Get,
    /// Delete an entry.
    Delete,
}

impl Operation {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::Put, Self::List, Self::Get, Self::Delete];

    /// The name in passports, and after `agora.vault.` in a Node's capabilities.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Put => "put",
            Self::List => "list",
            Self::Get => "get",
            Self::Delete => "delete",
        }
    }
}

impl FromStr for Operation {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let named = Self::ALL.into_iter().find(|operation| operation.as_str() == text);
        named.ok_or_else(|| InvalidText::new(text, "put, list, get or delete"))
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

text_type!(Operation);

/// An operation, with what it is applied to.
#[derive(Debug, Clone, Copy)]
pub enum Access<'a> {
    /// Storing an entry under a subject.
    Put(&'a VaultSubject),
    /// Listing a subject's entries.
    List(&'a VaultSubject),
    /// Reading one of them.
    Get(&'a VaultSubject, &'a ArtifactId),
    /// Deleting one of them.
    Delete(&'a VaultSubject, &'a ArtifactId),
    /// Storing an entry in place of the one whose ciphertext has this digest.
    Replace(&'a VaultSubject, &'a ArtifactId, Digest),
    /// Listing a subject's deleted entries.
    ListDeleted(&'a VaultSubject),
    /// Bringing one back: that whose ciphertext has this digest, or else the last to be deleted.
    Undelete(&'a VaultSubject, &'a ArtifactId, Option<Digest>),
    /// Removing for good the deleted entries with an artifact id.
    Erase(&'a VaultSubject, &'a ArtifactId),
}

impl<'a> Access<'a> {
    /// The `method` of its key proof, which is that of its request.
    pub fn method(self) -> &'static str {
        match self {
            Self::Put(_) => "POST",
            Self::List(_) | Self::Get(..) | Self::ListDeleted(_) => "GET",
            Self::Delete(..) | Self::Erase(..) => "DELETE",
            Self::Replace(..) | Self::Undelete(..) => "PUT",
        }
    }

    /// The `resource` of its key proof, which is the end of its request's path, with the query if
    /// that says what is changed.
    pub fn resource(self) -> String {
        match self {
            Self::Put(subject) | Self::List(subject) => format!("vaults/{subject}/artifacts"),
            Self::Get(subject, artifact) | Self::Delete(subject, artifact) => {
                format!("vaults/{subject}/artifacts/{artifact}")
            }
            Self::Replace(subject, artifact, version) => {
                format!("vaults/{subject}/artifacts/{artifact}?replaces={version}")
            }
            Self::ListDeleted(subject) => format!("vaults/{subject}/deleted"),
            Self::Undelete(subject, artifact, version) => {
                let query = version.map(|version| format!("?version={version}"));
                format!(
                    "vaults/{subject}/artifacts/{artifact}/undelete{}",
                    query.unwrap_or_default()
                )
            }
            Self::Erase(subject, artifact) => format!("vaults/{subject}/deleted/{artifact}"),
        }
    }

    /// The operations that a passport must all allow, and for which subject.
    pub(super) fn parts(self) -> (&'static [Operation], &'a VaultSubject) {
        match self {
            Self::Put(subject) => (&[Operation::Put], subject),
            Self::List(subject) | Self::ListDeleted(subject) => (&[Operation::List], subject),
            Self::Get(subject, _) => (&[Operation::Get], subject),
            Self::Delete(subject, _) | Self::Erase(subject, _) => (&[Operation::Delete], subject),
            Self::Replace(subject, ..) | Self::Undelete(subject, ..) => {
                (&[Operation::Put, Operation::Delete], subject)
            }
        }
    }
}
