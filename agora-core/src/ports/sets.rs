//! What comparing two relays asks of a store.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use super::{Key, Row, StoreError};
use crate::plan::Tombstone;
use crate::reconciliation::{Message, Sum};
use crate::{RecordId, Topic};

/// Each topic's set of records, flagged or not, and records by their ids.
#[async_trait]
pub trait Sets: Send + Sync {
    /// The sum of each of `topics`. The cost does not grow with their records.
    async fn sums(&self, topics: &[Topic]) -> Result<Vec<Sum>, StoreError>;

    /// [Answers](crate::reconciliation::answer) `asked` from the set of `topic`.
    async fn reconcile(&self, topic: &Topic, asked: &Message) -> Result<Message, StoreError>;

    /// Those of `ids` that are held, by position, and the tombstones of the others.
    async fn locate(&self, ids: &[RecordId]) -> Result<(Vec<Located>, Vec<Tombstone>), StoreError>;

    /// The bodies of those of `keys` that are still held.
    async fn bodies(&self, keys: &[Key]) -> Result<Vec<(Key, Bytes)>, StoreError>;
}

/// A record that is held.
#[derive(Debug, Clone)]
pub struct Located {
    /// Its key.
    pub key: Key,
    /// The length of its body.
    pub bytes: usize,
    /// When it was admitted.
    pub received_at: Timestamp,
    /// Its row, with an empty body.
    pub row: Row,
}
