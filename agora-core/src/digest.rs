//! SHA-256 digests: record ids, and the fingerprints that indexes use.

use std::fmt;
use std::str::FromStr;

use agora_crypto::sha256;

use crate::text_type::text_type;
use crate::{InvalidText, Topic, b64};

/// A SHA-256 digest, written `sha256:` and 43 characters of base64url.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

/// The digest of a record's canonical form without its id, signature and stamps.
pub type RecordId = Digest;

impl Digest {
    pub(crate) const PREFIX: &str = "sha256:";

    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha256([bytes]))
    }

    pub(crate) fn of_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self(sha256(parts))
    }
}

impl FromStr for Digest {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let bytes = text.strip_prefix(Self::PREFIX).and_then(b64::decode_array);
        bytes.map(Self).ok_or_else(|| InvalidText::new(text, "sha256: and 43 base64url characters"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::PREFIX)?;
        formatter.write_str(&b64::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

text_type!(Digest);

/// Sixteen bytes that stand for a longer name in an index. Stores keep them: the way they are
/// made is part of the data format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    /// `domain` keeps equal names of different things apart. Only the last of `names` may hold
    /// a NUL, which separates them.
    pub(crate) fn of<'a>(domain: &'a str, names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = names.into_iter().flat_map(|name| [b"\0", name.as_bytes()]);
        let digest = Digest::of_parts([domain.as_bytes()].into_iter().chain(names));
        Self(digest.0.as_chunks().0[0])
    }

    /// Of an author id or a delegation id, which the list of revocations holds side by side.
    pub(crate) fn of_signer(id: &str) -> Self {
        Self::of("signer", [id])
    }

    /// Of a tag in one topic, or in all.
    pub fn of_tag(tag: &str, topic: Option<&Topic>) -> Self {
        Self::of("tag", [topic.map_or("", Topic::as_str), tag])
    }
}
