//! What takes a relay's room.

use serde::Serialize;

/// The sizes of the files in a data directory, in bytes.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Disk {
    /// The records' database, with its log.
    pub records_bytes: u64,
    /// The vault's database, with its log.
    pub vault_bytes: u64,
    /// All else there, such as what a restore has set aside.
    pub other_bytes: u64,
    /// Held back for when the disk is full, in a file that no listing shows.
    pub reserve_bytes: u64,
    /// What the file system has left.
    pub free_bytes: u64,
}

impl Disk {
    /// The size of the whole directory.
    pub fn total(self) -> u64 {
        self.records_bytes + self.vault_bytes + self.other_bytes
    }
}
