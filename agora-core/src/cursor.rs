//! Cursors: a position, bound to one scope of one store.

use crate::ports::{Position, StoreId};
use crate::{Code, Digest, Fingerprint, Refusal, Scope, b64};

const TAG_BYTES: usize = 10;

/// Writes and reads the cursors of one scope.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cursors {
    store: StoreId,
    scope: Fingerprint,
}

impl Cursors {
    pub(crate) fn new(store: StoreId, scope: &Scope) -> Self {
        Self { store, scope: scope.fingerprint() }
    }

    /// The cursor for what comes after `position`.
    pub(crate) fn write(&self, position: Position) -> String {
        let position = position.to_be_bytes();
        let tag = Digest::of_parts([&self.store[..], &self.scope.0, &position]);
        b64::encode([&position[..], &tag.0[..TAG_BYTES]].concat())
    }

    /// A cursor past `head` comes from a store that was rolled back by copying its files.
    pub(crate) fn read(&self, cursor: &str, head: Position) -> Result<Position, Refusal> {
        b64::decode(cursor)
            .and_then(|bytes| bytes.first_chunk().copied().map(Position::from_be_bytes))
            .filter(|&position| position <= head && self.write(position) == cursor)
            .ok_or_else(|| {
                Code::InvalidCursor.because(
                    "since is not a cursor that this store gave out for this topic or subject; \
                     start over without it",
                )
            })
    }
}
