//! The vault: encrypted artifacts that a relay holds and cannot read.
//!
//! ```
//! use agora_core::SecretKey;
//! use agora_core::vault::{ArtifactId, Entry};
//!
//! let (alice, bob) = (SecretKey::generate(), SecretKey::generate());
//! let id = ArtifactId::random();
//! let sealed = Entry::seal_signed(&alice, &id, "note.v1", b"the safe", &[bob.public()])?;
//!
//! let fetched = Entry::parse(sealed.canonical().as_bytes())?;
//! assert_eq!(*fetched.open_from(&bob, &[alice.public()])?, b"the safe");
//! assert!(fetched.open_from(&bob, &[bob.public()]).is_err());
//! assert!(fetched.open(&SecretKey::generate()).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod bundle;
mod entry;
mod file;
mod label;
mod names;
mod passport;
mod policy;
mod sealing;
mod service;
#[cfg(test)]
mod tests;
mod writer;

pub use self::access::{Access, Operation};
pub use self::bundle::{Bundle, Role};
pub use self::entry::{Entry, MAX_ENTRY_BYTES};
pub use self::file::{FileContents, FileSealer, OpenFile, PART_BYTES, Part};
pub use self::label::{Label, Outline};
pub use self::names::{ArtifactId, VaultSubject};
pub use self::passport::{Grant, Passport};
pub use self::policy::{Holdings, PassportId, VaultPolicy};
pub use self::sealing::{MAX_PLAINTEXT_BYTES, Undecryptable};
pub use self::service::{ArtifactList, Deposit, Vault};
pub use self::writer::Plaintext;
