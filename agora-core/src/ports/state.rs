//! What a transport must remember, as ordered keys and values that mean nothing to the store.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use super::StoreError;
use crate::RecordId;

/// A transport's state. Each transport keeps to spaces of its own.
#[async_trait]
pub trait TransportState: Send + Sync {
    /// The first `limit` notes of `space` whose keys are in `keys`, in the order of their bytes.
    async fn notes(
        &self,
        space: &'static str,
        keys: Range<Vec<u8>>,
        limit: usize,
    ) -> Result<Vec<Note>, StoreError>;

    /// Applies `edits` in order, all or none. They are on disk when it returns.
    async fn edit(&self, edits: Vec<Edit>) -> Result<(), StoreError>;
}

/// A value under its key.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Note {
    /// Its key within its space.
    pub key: Vec<u8>,
    /// Its value, which holds no record's text.
    pub value: Bytes,
    /// The record that it belongs to. It is removed together with that record.
    pub record: Option<RecordId>,
    /// Bytes that may hold a record's text. They are kept where an erasure reaches every copy.
    pub attachment: Option<Bytes>,
}

/// A change to a space.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Edit {
    /// Writes a note over any with its key.
    Put(&'static str, Note),
    /// Removes the notes whose keys are in this range.
    Remove(&'static str, Range<Vec<u8>>),
}
