//! Topics' transparency logs, and their witnesses.

use async_trait::async_trait;

use super::StoreError;
use crate::tlog::{AddCheckpoint, Checkpoint, Epoch, Hash, NoteKey, TreeHead, WIDTH};
use crate::{PublicKey, RecordId, Topic};

/// The logs in a store. An entry is durable with its record. Full tiles are *sealed* later, which
/// derives their hashes and changes nothing that can be seen.
#[async_trait]
pub trait TopicLogs: Send + Sync {
    /// The log of `topic`, with every entry that is on disk.
    async fn log(&self, topic: &Topic) -> Result<Option<LogState>, StoreError>;

    /// The same, by its epoch.
    async fn log_of_epoch(&self, epoch: Epoch) -> Result<Option<LogState>, StoreError>;

    /// The log with an entry for `id`, and the number of that entry's tile. For a tile that is not
    /// sealed, it is the first such tile's.
    async fn log_of_record(&self, id: RecordId) -> Result<Option<(LogState, u64)>, StoreError>;

    /// The first few hundred logs past `after`, by their topics' keys.
    async fn logs(&self, after: Option<&Topic>) -> Result<Vec<LogState>, StoreError>;

    /// The entries of a sealed tile, or of the first that is not. None if it is pruned.
    async fn entries(&self, epoch: Epoch, number: u64) -> Result<Vec<RecordId>, StoreError>;

    /// The hashes of a tile above level 0, as far as the log is sealed.
    async fn hashes(&self, epoch: Epoch, level: u32, number: u64) -> Result<Vec<Hash>, StoreError>;

    /// Those of `ids` that have left the store and still have an entry, each with its topic.
    async fn departed(&self, ids: &[RecordId]) -> Result<Vec<(RecordId, Topic)>, StoreError>;

    /// Seals some full tiles, of one log or of any. False if there were none.
    async fn seal(&self, only: Option<Epoch>) -> Result<bool, StoreError>;

    /// Begins the log of `topic` anew, from the records that it holds. False if it has no log.
    async fn reset_log(&self, topic: &Topic) -> Result<bool, StoreError>;

    /// Keeps each checkpoint as [`LogState::witnessed`], if its log is still there.
    async fn keep_witnessed(&self, checkpoints: Vec<(Epoch, Checkpoint)>)
    -> Result<(), StoreError>;
}

/// How far a log has come.
#[derive(Debug, Clone)]
pub struct LogState {
    /// Its topic.
    pub topic: Topic,
    /// Its epoch.
    pub epoch: Epoch,
    /// How many entries it has had.
    pub size: u64,
    /// How many of them are in sealed tiles.
    pub sealed: u64,
    /// How many of them are pruned.
    pub first_index: u64,
    /// The last checkpoint that a witness has cosigned.
    pub witnessed: Option<Checkpoint>,
}

impl LogState {
    /// Whether all its full tiles are.
    pub fn is_sealed(&self) -> bool {
        self.size < self.sealed + WIDTH
    }
}

/// What a relay has cosigned, as a witness. It is never forgotten.
#[async_trait]
pub trait Cosignings: Send + Sync {
    /// The last tree that was cosigned for `origin`.
    async fn cosigned(&self, origin: &str) -> Result<Option<TreeHead>, StoreError>;

    /// Takes one step, which is on disk when it returns.
    async fn advance_cosigned(&self, step: Step) -> Result<Advance, StoreError>;
}

/// From one tree of a log to a later one.
#[derive(Debug, Clone)]
pub struct Step {
    /// The relay that keeps the log.
    pub relay: PublicKey,
    /// The log.
    pub origin: String,
    /// The size that the store must hold, or 0 if it must hold none.
    pub from: u64,
    /// The later tree.
    pub to: TreeHead,
    /// The most logs that `relay` may have here.
    pub most_logs: u64,
}

/// What became of a [`Step`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Advance {
    /// It was taken.
    Done,
    /// Another came first, and left the log at this size.
    Overtaken(u64),
    /// It would have been one log too many.
    TooManyLogs,
}

/// Somebody who is asked to cosign this relay's logs.
#[async_trait]
pub trait Witness: Send + Sync {
    /// Where it is, for the operator.
    fn url(&self) -> &str;

    /// The key that it cosigns with.
    fn key(&self) -> &NoteKey;

    /// Asks once, and gives the answer's signature lines, unverified.
    async fn add_checkpoint(&self, request: &AddCheckpoint) -> Result<String, NotCosigned>;
}

/// Why a witness gave no cosignature.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NotCosigned {
    /// It holds a tree of this size, and wants a proof from there.
    Holds(u64),
    /// The checkpoint does not extend the tree that it holds.
    Inconsistent,
    /// It will not cosign this log, for this reason.
    Refused(String),
    /// It cannot be asked about any log just now, for this reason.
    Away(String),
}
