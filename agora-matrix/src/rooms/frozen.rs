//! Which records a bundle holds, stored before it is first sent.
//!
//! Its bytes and its transaction id follow from those records, so a retry repeats both. The bytes
//! themselves are not kept: a record that is hidden or erased meanwhile must not leave with them.

use agora_core::Digest;
use agora_core::ports::{Edit, Key, Outgoing, StoreError};
use serde::{Deserialize, Serialize};

use super::layout::{FROZEN, carrier_key, carriers_past, decode, encode};
use super::ledger::Ledger;
use crate::wire::RoomNumber;

/// A run of a topic's pending records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Frozen {
    pub(crate) first: Key,
    pub(crate) count: usize,
    /// The id of a lone record, or else the digest of the ids.
    pub(crate) digest: Digest,
}

impl Frozen {
    /// There must be at least one.
    pub(crate) fn of(records: &[Outgoing]) -> Self {
        let digest = match records {
            [lone] => lone.id,
            _ => Digest::of(records.iter().flat_map(|record| record.id.0).collect::<Vec<_>>()),
        };
        Self { first: records[0].key, count: records.len(), digest }
    }
}

impl Ledger {
    /// The first two that begin at `from` or later.
    pub(crate) async fn frozen(
        &self,
        room: RoomNumber,
        from: Key,
    ) -> Result<Vec<Frozen>, StoreError> {
        let keys = carriers_past(room, from.cast_signed() - 1);
        self.state.notes(FROZEN, keys, 2).await?.iter().map(decode).collect()
    }

    /// It takes the place of those that begin earlier, which are no longer pending.
    pub(crate) async fn freeze(&self, room: RoomNumber, run: Frozen) -> Result<(), StoreError> {
        let key = carrier_key(room, run.first.cast_signed());
        let earlier = Edit::Remove(FROZEN, carrier_key(room, 0)..key.clone());
        self.state.edit(vec![earlier, Edit::Put(FROZEN, encode(key, &run))]).await
    }

    /// For one that certainly did not arrive.
    pub(crate) async fn thaw(&self, room: RoomNumber, first: Key) -> Result<(), StoreError> {
        self.state.edit(vec![Edit::remove(FROZEN, carrier_key(room, first.cast_signed()))]).await
    }
}
