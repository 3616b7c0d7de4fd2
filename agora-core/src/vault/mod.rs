//! The vault: encrypted artifacts that a relay holds and cannot read.
//!
//! ```
//! use agora_core::SecretKey;
//! use agora_core::vault::{ArtifactId, Entry};
//!
//! let key = SecretKey::generate();
//! let sealed = Entry::seal(&ArtifactId::random(), "note.v1", b"the safe", &[key.public()])?;
//!
//! let fetched = Entry::parse(sealed.canonical().as_bytes())?;
//! assert_eq!(*fetched.open(&key)?, b"the safe");
//! assert!(fetched.open(&SecretKey::generate()).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod entry;
mod names;
mod passport;
mod policy;
mod sealing;
mod service;
#[cfg(test)]
mod tests;

pub use self::access::{Access, Operation};
pub use self::entry::{Entry, MAX_ENTRY_BYTES};
pub use self::names::{ArtifactId, VaultSubject};
pub use self::passport::{Grant, Passport};
pub use self::policy::{PassportId, VaultPolicy};
pub use self::sealing::{MAX_PLAINTEXT_BYTES, Undecryptable};
pub use self::service::{ArtifactList, Deposit, Vault};
