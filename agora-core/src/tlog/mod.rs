//! Transparency logs, without I/O: RFC 6962's tree, and C2SP's formats around it.
//!
//! To check that a relay has logged a record:
//!
//! ```no_run
//! # fn check(record: agora_core::VerifiedRecord, relay_key: agora_core::PublicKey)
//! # -> Result<(), Box<dyn std::error::Error>> {
//! let proof: agora_core::tlog::Proof = std::fs::read_to_string("record.tlog-proof")?.parse()?;
//! proof.verify(record.id(), Some(record.topic()), relay_key)?;
//! # Ok(()) }
//! ```

mod checkpoint;
mod note;
mod origin;
mod proof;
#[cfg(test)]
mod tests;
mod text;
mod tiles;
mod tree;

pub use self::checkpoint::{Checkpoint, LogSummary, Unproven};
pub use self::note::NoteKey;
pub use self::origin::{Epoch, Origin};
pub use self::proof::{AddCheckpoint, Proof};
pub use self::text::Malformed;
pub use self::tiles::{Resource, Tile, TileId, Tiles, WIDTH, read_bundle, write_bundle};
pub use self::tree::{Hash, Span, TreeHead, consistency_path, inclusion_path, leaf_hash};
