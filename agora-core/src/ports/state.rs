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

    /// The note of `space` under `key`.
    async fn note(&self, space: &'static str, key: Vec<u8>) -> Result<Option<Note>, StoreError> {
        Ok(self.notes(space, only(key), 1).await?.pop())
    }

    /// The notes of `space` that belong to any of `records`, in the order of their keys.
    async fn notes_of(
        &self,
        space: &'static str,
        records: &[RecordId],
    ) -> Result<Vec<Note>, StoreError>;

    /// How many notes of `space` have their keys in `keys`. The cost may grow with the answer.
    async fn count_notes(
        &self,
        space: &'static str,
        keys: Range<Vec<u8>>,
    ) -> Result<u64, StoreError>;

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
    /// Writes a note over any with its key, unless the record that it belongs to has gone.
    Put(&'static str, Note),
    /// Removes the notes whose keys are in this range.
    Remove(&'static str, Range<Vec<u8>>),
}

impl Edit {
    /// Removes the note under `key`.
    pub fn remove(space: &'static str, key: Vec<u8>) -> Self {
        Self::Remove(space, only(key))
    }
}

fn only(key: Vec<u8>) -> Range<Vec<u8>> {
    let next = [&key[..], &[0]].concat();
    key..next
}
