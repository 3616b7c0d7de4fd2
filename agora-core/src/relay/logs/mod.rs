//! Serving each topic's transparency log.

mod cosigning;
mod standing;
mod trees;
mod witnessing;

use std::time::Duration;

use tokio::sync::Notify;

pub use self::cosigning::CosignError;
pub use self::standing::{WitnessState, WitnessStatus};
use self::trees::{Trees, Unavailable};
use self::witnessing::Witnesses;
use super::Relay;
use super::reading::unknown;
use crate::plan::Changes;
use crate::ports::{LogState, StoreError};
use crate::tlog::{
    Checkpoint, LogSummary, NoteKey, Origin, Proof, Resource, TileId, WIDTH, inclusion_path,
    leaf_hash, write_bundle,
};
use crate::{Caller, Cause, Code, RecordId, Refusal, Topic, Trouble};

/// Tiles that fill within this time are sealed in one transaction.
const SEALING_PAUSE: Duration = Duration::from_secs(1);

/// What the logs keep in memory. None of it need survive a restart.
#[derive(Default)]
pub(super) struct Logs {
    trees: Trees,
    has_grown: Notify,
    witnesses: Witnesses,
}

/// A tile or an entry bundle, on its way out.
#[derive(Debug)]
pub struct ServedTile {
    /// Its bytes, which never change.
    pub bytes: Vec<u8>,
    /// Whether anyone may read it, so that a shared cache may keep it.
    pub is_public: bool,
}

impl Logs {
    pub(super) fn note_commit(&self, changes: &Changes) {
        if changes.head.is_some() {
            self.has_grown.notify_one();
            self.witnesses.note_growth(changes.counts.keys().map(|(topic, _)| topic));
        }
    }

    pub(super) fn troubles(&self) -> Vec<Trouble> {
        self.witnesses.troubles()
    }
}

impl Relay {
    /// The log of `topic`, with a checkpoint that covers every record acknowledged so far.
    pub async fn log(&self, topic: &Topic, caller: Caller) -> Result<LogSummary, Refusal> {
        self.check_read(topic, caller)?;
        retrying(|| async move {
            let log = self.readable(self.store.log(topic).await?, caller)?;
            let origin = self.origin_of(&log);
            Ok(LogSummary {
                origin: origin.to_string(),
                path: origin.path(),
                vkey: NoteKey::of_log(origin, origin.relay).to_string(),
                checkpoint: self.checkpoint_of(&log).await?,
                size: log.size,
                first_index: log.first_index,
                witnessed: self.witnessed(&log).cloned(),
            })
        })
        .await
    }

    /// The present checkpoint of the log `origin`.
    pub async fn checkpoint(&self, origin: Origin, caller: Caller) -> Result<Checkpoint, Refusal> {
        retrying(|| async move { self.checkpoint_of(&self.log_at(origin, caller).await?).await })
            .await
    }

    /// A tile or an entry bundle of the log `origin`.
    pub async fn tile(
        &self,
        origin: Origin,
        resource: Resource,
        caller: Caller,
    ) -> Result<ServedTile, Refusal> {
        let (Resource::Hashes(id) | Resource::Entries(id)) = resource;
        retrying(|| async move {
            let log = self.log_at(origin, caller).await?;
            if !id.is_served(log.first_index, log.size) {
                let message = "the log has not reached this tile, or has pruned it";
                return Err(Code::NotFound.because(message).into());
            }
            let bytes = match resource {
                Resource::Hashes(_) => self.hashes_of(&log, id).await?.into_flattened(),
                Resource::Entries(_) => write_bundle(&self.entries_of(&log, id).await?),
            };
            Ok(ServedTile { bytes, is_public: self.is_public(&log.topic) })
        })
        .await
    }

    /// The proof that the record `id` is in its topic's log: under the present checkpoint, or
    /// under the last `witnessed` one.
    pub async fn proof(
        &self,
        id: RecordId,
        witnessed: bool,
        caller: Caller,
    ) -> Result<Proof, Refusal> {
        retrying(|| async move {
            let (log, index) = self.entry_of(id, caller).await?;
            let checkpoint = match self.witnessed(&log) {
                _ if !witnessed => self.checkpoint_of(&log).await?,
                Some(checkpoint) if index < checkpoint.head().size => checkpoint.clone(),
                _ => {
                    return Err(Code::NotFound
                        .because("no witnessed checkpoint covers this record yet")
                        .into());
                }
            };
            let hashes =
                self.nodes_of(&log, &inclusion_path(index, checkpoint.head().size)).await?;
            Ok(Proof { index, hashes, checkpoint })
        })
        .await
    }

    /// Begins the log of `topic` anew, from the records that it holds. It is for the operator.
    pub async fn reset_log(&self, topic: &Topic) -> Result<(), Refusal> {
        if !self.store.reset_log(topic).await? {
            return Err(no_log());
        }
        tracing::warn!(?topic, "the operator has begun a topic's log anew");
        self.logs.has_grown.notify_one();
        self.logs.witnesses.note_reset(topic);
        Ok(())
    }

    /// How each of its witnesses stands.
    pub fn witnesses(&self) -> Vec<WitnessStatus> {
        self.logs.witnesses.statuses()
    }

    /// A reader seals what it needs by itself. This keeps that work small.
    pub(super) async fn keep_sealing(&self) {
        loop {
            let sealed = async {
                while self.seal_tiles(None).await? {}
                Ok(())
            };
            // The store tells of a full disk, and room comes before the next growth.
            let sealed = sealed
                .await
                .or_else(|e| if matches!(e, StoreError::Full) { Ok(()) } else { Err(e) });
            self.health.report(Cause::StoreFailing, "Sealing the tiles of topics' logs", &sealed);
            if sealed.is_ok() {
                self.logs.has_grown.notified().await;
            }
            tokio::time::sleep(SEALING_PAUSE).await;
        }
    }

    fn is_public(&self, topic: &Topic) -> bool {
        !topic.is_local() && !self.is_protected(topic)
    }

    fn origin_of(&self, log: &LogState) -> Origin {
        Origin::new(self.public_key(), &log.topic, log.epoch)
    }

    async fn log_at(&self, origin: Origin, caller: Caller) -> Result<LogState, Refusal> {
        let log = self.store.log_of_epoch(origin.epoch).await?;
        self.readable(log.filter(|log| self.origin_of(log) == origin), caller)
    }

    /// To be asked after the store: a topic is protected before its records can be read.
    fn readable(&self, log: Option<LogState>, caller: Caller) -> Result<LogState, Refusal> {
        let log = log.ok_or_else(no_log)?;
        self.check_read(&log.topic, caller).map(|()| log)
    }

    /// The log that has an entry for `id`, and that entry's index.
    async fn entry_of(&self, id: RecordId, caller: Caller) -> Result<(LogState, u64), Unavailable> {
        let find = || async {
            let found = self.store.log_of_record(id).await?;
            found.filter(|(log, _)| self.lets_read(&log.topic, caller)).ok_or_else(|| unknown(id))
        };
        let (mut log, mut number) = find().await?;
        if number * WIDTH == log.sealed && !log.is_sealed() {
            self.seal_up(&log).await?;
            (log, number) = find().await?;
        }
        let tile = self.tile_of(&log, TileId::within(log.size, 0, number)).await?;
        let leaf = leaf_hash(id.0);
        let place =
            tile.hashes().iter().position(|hash| *hash == leaf).ok_or(Unavailable::Changed)?;
        Ok((log, number * WIDTH + place as u64))
    }
}

/// A log may be pruned, forgotten or reset between two reads. The next attempt meets it as it is.
async fn retrying<T, Read: Future<Output = Result<T, Unavailable>>>(
    read: impl Fn() -> Read,
) -> Result<T, Refusal> {
    for _ in 0..3 {
        match read().await {
            Ok(value) => return Ok(value),
            Err(Unavailable::Refused(refusal)) => return Err(refusal),
            Err(Unavailable::Changed) => {}
        }
    }
    Err(StoreError::Corrupt("a topic's log lacks some of its entries or hashes".into()).into())
}

fn no_log() -> Refusal {
    Code::NotFound.because("this relay has no such log")
}
