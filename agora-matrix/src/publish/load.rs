//! Which of a topic's waiting records go into its room's next event.

use std::sync::atomic::{AtomicUsize, Ordering};

use agora_core::ports::{Outgoing, StoreError};
use bytes::Bytes;
use serde_json::value::RawValue;

use crate::blocking::off_the_runtime;
use crate::carrier::{CarrierVersion, Intent, MAX_PUBLISHED_BYTES, WriteVersion, bundle};
use crate::context::Context;
use crate::rooms::{Frozen, Room};

/// One event's worth.
pub(super) struct Load {
    pub(super) run: Frozen,
    pub(super) content: serde_json::Result<Box<RawValue>>,
}

pub(super) struct Packer {
    /// For a bundle's deflated bytes.
    budget: AtomicUsize,
}

impl Packer {
    pub(super) fn new() -> Self {
        Self { budget: MAX_PUBLISHED_BYTES.into() }
    }

    /// The load that `records` begin with: the one that was frozen for them, or else a new one.
    pub(super) async fn pack(
        &self,
        context: &Context,
        room: &Room,
        intent: &Intent,
        records: &[Outgoing],
    ) -> Result<Load, StoreError> {
        let first = &records[0];
        let lone = || Load {
            run: Frozen::of(&records[..1]),
            content: intent.content(&first.author_bytes),
        };
        if context.config.write_version != WriteVersion::V2Bundle
            || intent.version != CarrierVersion::V2
        {
            return Ok(lone());
        }
        let frozen = context.rooms.frozen(room.number, first.key).await?;
        let is_whole = |run: &&Frozen| records.get(..run.count).map(Frozen::of) == Some(**run);
        let resumed = frozen.first().filter(is_whole).map(|run| run.count);
        let is_free = |record: &&Outgoing| {
            record.intent == first.intent && frozen.iter().all(|run| run.first != record.key)
        };
        let most = resumed.unwrap_or_else(|| 1 + records[1..].iter().take_while(is_free).count());
        let envelopes: Vec<Bytes> =
            records[..most].iter().map(|one| one.author_bytes.clone()).collect();
        let budget = self.budget.load(Ordering::Relaxed);
        let filled = match resumed {
            _ if most == 1 => None,
            Some(count) => {
                Some((count, off_the_runtime(move || bundle::deflate(&envelopes)).await))
            }
            None => off_the_runtime(move || bundle::fill(&envelopes, budget)).await,
        };
        let load = filled.map_or_else(lone, |(count, deflated)| Load {
            run: Frozen::of(&records[..count]),
            content: bundle::content(&deflated, &intent.relay_id),
        });
        // A lone record too, or its retry would be in a bundle with those that came after it.
        if resumed.is_none() {
            context.rooms.freeze(room.number, load.run).await?;
        }
        Ok(load)
    }

    /// An event of `bytes` was refused for its size, as by a proxy. Later bundles take half.
    pub(super) fn shrink(&self, bytes: usize) {
        let deflated = bytes / 4 * 3;
        self.budget.fetch_min(deflated / 2, Ordering::Relaxed);
    }
}
