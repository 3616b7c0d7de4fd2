//! What an operator decides about the vault.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::policy::Size;
use crate::text_type::text_type;
use crate::{Author, InvalidText, json};

pub(super) const PASSPORT_ID_PREFIX: &str = "passport:capability:";

/// A number of entries, and the bytes of their canonical forms.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdings {
    /// How many.
    pub entries: u64,
    /// How large.
    pub bytes: u64,
}

const DAY: Duration = Duration::from_hours(24);

/// The `[vault]` table of the configuration.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VaultPolicy {
    /// The most that one subject's entries may take.
    pub max_subject_bytes: Size,
    /// The most entries that one subject may have.
    pub max_subject_entries: u64,
    /// How long a deleted entry stays in the file, unless its subject needs the room.
    #[serde(with = "crate::policy::age")]
    pub keep_deleted: Duration,
    /// Whose passports count. With none, only tokens open the vault.
    pub trusted_issuers: Vec<Author>,
    /// Passports that no longer count.
    pub revoked_passports: Vec<PassportId>,
    /// A passport counts for this long after its `issued_at` at most, whatever it says.
    #[serde(with = "crate::policy::age")]
    pub max_passport_age: Duration,
}

impl Default for VaultPolicy {
    fn default() -> Self {
        Self {
            max_subject_bytes: Size(1 << 30),
            max_subject_entries: 100_000,
            keep_deleted: 30 * DAY,
            trusted_issuers: Vec::new(),
            revoked_passports: Vec::new(),
            max_passport_age: 366 * DAY,
        }
    }
}

impl VaultPolicy {
    pub(super) fn quota(&self) -> Holdings {
        Holdings { entries: self.max_subject_entries, bytes: self.max_subject_bytes.0 }
    }
}

/// A `passport_id`.
#[derive(Debug, Clone)]
pub struct PassportId(pub(super) String);

impl PassportId {
    pub(super) fn is_well_formed(text: &str) -> bool {
        text.starts_with(PASSPORT_ID_PREFIX)
    }
}

impl FromStr for PassportId {
    type Err = InvalidText;

    fn from_str(id: &str) -> Result<Self, InvalidText> {
        if Self::is_well_formed(id) {
            return Ok(Self(json::nfc(id).into_owned()));
        }
        Err(InvalidText::new(id, "a passport id (passport:capability:…)"))
    }
}

impl fmt::Display for PassportId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

text_type!(PassportId);
