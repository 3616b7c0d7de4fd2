//! How the entries of a large file belong together, as far as a relay can see.

use super::label::{self, PARTS_HINT};
use super::{ArtifactId, Entry};
use crate::Digest;

pub(super) const PART_KIND: &str = "agora-file-part.v1";
const NAME_BYTES: usize = 16;

/// Names the entries of one version of one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bundle(String);

impl Bundle {
    /// The bundle of the head that has these ids.
    pub(super) fn of(artifact: &ArtifactId, entry_id: &str) -> Self {
        Self(hex::encode(&Digest::of(format!("{artifact} {entry_id}")).0[..NAME_BYTES]))
    }

    /// Its name, in hex.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The artifact id of a part, counted from 0.
    pub fn part_id(&self, index: u32) -> ArtifactId {
        format!("part:{}:{index}", self.0).parse().expect("hex and digits fit an artifact id")
    }
}

/// What an entry is to other entries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    /// Nothing.
    Alone,
    /// It stands for a file whose bytes are in so many parts. They come and go with it.
    Head(Bundle, u32),
    /// It is the part with this index.
    Part(Bundle, u32),
}

impl Entry {
    /// What it is to other entries.
    pub fn role(&self) -> Role {
        let as_part = || {
            let (name, index) = self.artifact().as_str().strip_prefix("part:")?.split_once(':')?;
            let bundle = Bundle(hex::encode(hex::decode(name).ok()?));
            let index = index.parse().ok()?;
            (bundle.part_id(index) == *self.artifact()).then_some(Role::Part(bundle, index))
        };
        let as_head = || {
            let hint = label::envelope_in(&self.outer)?["recipient/hint"].as_str()?;
            let parts = hint.strip_prefix(PARTS_HINT)?.parse().ok().filter(|parts| *parts > 0)?;
            Some(Role::Head(Bundle::of(self.artifact(), self.id()), parts))
        };
        if self.kind() == PART_KIND { as_part() } else { as_head() }.unwrap_or(Role::Alone)
    }
}
