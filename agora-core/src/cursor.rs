//! Cursors: a position, bound to one scope and to the run of the store that gave it out.

use crate::ports::{Position, Store};
use crate::{Code, Digest, Fingerprint, Refusal, Scope, b64};

const TAG_BYTES: usize = 10;

/// Writes and reads the cursors of one scope.
pub(crate) struct Cursors<'a> {
    store: &'a dyn Store,
    scope: Fingerprint,
}

impl<'a> Cursors<'a> {
    pub(crate) fn new(store: &'a dyn Store, scope: &Scope) -> Self {
        Self::by_fingerprint(store, scope.fingerprint())
    }

    pub(crate) fn by_fingerprint(store: &'a dyn Store, scope: Fingerprint) -> Self {
        Self { store, scope }
    }

    /// The cursor for what comes after `position`.
    pub(crate) fn write(&self, position: Position) -> String {
        let (run, position) = (self.store.run_at(position), position.to_be_bytes());
        let tag = Digest::of_parts([&run[..], &self.scope.0, &position]);
        b64::encode([&position[..], &tag.0[..TAG_BYTES]].concat())
    }

    /// After a rollback by copying files, a cursor from the lost stretch is past the head at
    /// first, and of another run once the store has grown again.
    pub(crate) fn read(&self, cursor: &str) -> Result<Position, Refusal> {
        b64::decode(cursor)
            .and_then(|bytes| bytes.first_chunk().copied().map(Position::from_be_bytes))
            .filter(|&position| position <= self.store.head() && self.write(position) == cursor)
            .ok_or_else(|| {
                Code::InvalidCursor.because(
                    "since or Last-Event-ID is not a cursor that this store gave out for this \
                     topic or subject; start over without it",
                )
            })
    }
}
