//! Tiles, nodes and checkpoints of stored logs. None of them ever changes, so they are cached.

use std::num::NonZero;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::ports::{LogState, StoreError};
use crate::tlog::{Checkpoint, Epoch, Hash, Span, Tile, TileId, Tiles, TreeHead, WIDTH, leaf_hash};
use crate::{RecordId, Refusal, Relay};

/// Each takes up to 16 KiB.
const CACHED_TILES: NonZero<usize> = NonZero::new(256).unwrap();
const CACHED_CHECKPOINTS: NonZero<usize> = NonZero::new(1024).unwrap();

type Place = (Epoch, u32, u64);

pub(super) struct Trees {
    tiles: Mutex<LruCache<Place, Arc<Tile>>>,
    checkpoints: Mutex<LruCache<Epoch, Checkpoint>>,
    /// Two who seal at once would do the same work.
    sealing: tokio::sync::Mutex<()>,
}

impl Default for Trees {
    fn default() -> Self {
        Self {
            tiles: Mutex::new(LruCache::new(CACHED_TILES)),
            checkpoints: Mutex::new(LruCache::new(CACHED_CHECKPOINTS)),
            sealing: tokio::sync::Mutex::default(),
        }
    }
}

/// Why a part of a log cannot be had.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unavailable {
    #[error("the log was pruned or replaced meanwhile")]
    Changed,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl From<StoreError> for Unavailable {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.into())
    }
}

impl Relay {
    pub(super) async fn checkpoint_of(&self, log: &LogState) -> Result<Checkpoint, Unavailable> {
        let checkpoints = &self.logs.trees.checkpoints;
        let is_present = |known: &&Checkpoint| known.head().size == log.size;
        if let Some(known) = checkpoints.lock().get(&log.epoch).filter(is_present) {
            return Ok(known.clone());
        }
        let root = self.nodes_of(log, std::slice::from_ref(&(0..log.size))).await?[0];
        let head = TreeHead { size: log.size, root };
        let checkpoint = Checkpoint::sign(&self.origin_of(log), head, &self.identity.key);
        self.activity.lock().checkpoints_signed += 1;
        checkpoints.lock().put(log.epoch, checkpoint.clone());
        Ok(checkpoint)
    }

    /// The hash over each of `spans`.
    pub(super) async fn nodes_of(
        &self,
        log: &LogState,
        spans: &[Span],
    ) -> Result<Vec<Hash>, Unavailable> {
        let mut tiles = Tiles::default();
        for id in TileId::covering(spans, log.size) {
            tiles.insert(id, self.tile_of(log, id).await?);
        }
        spans.iter().map(|span| tiles.hash(span).ok_or(Unavailable::Changed)).collect()
    }

    /// It may be wider than `id`.
    pub(super) async fn tile_of(
        &self,
        log: &LogState,
        id: TileId,
    ) -> Result<Arc<Tile>, Unavailable> {
        let (tiles, place) = (&self.logs.trees.tiles, (log.epoch, id.level, id.number));
        if let Some(tile) = tiles.lock().get(&place).filter(|tile| tile.hashes().len() >= id.width)
        {
            return Ok(tile.clone());
        }
        let tile = Arc::new(Tile::new(self.hashes_of(log, id).await?));
        tiles.lock().put(place, tile.clone());
        Ok(tile)
    }

    pub(super) async fn hashes_of(
        &self,
        log: &LogState,
        id: TileId,
    ) -> Result<Vec<Hash>, Unavailable> {
        if id.level == 0 {
            let entries = self.entries_of(log, id).await?;
            return Ok(entries.iter().map(|id| leaf_hash(id.0)).collect());
        }
        self.seal_up(log).await?;
        cut(self.store.hashes(log.epoch, id.level, id.number).await?, id)
    }

    pub(super) async fn entries_of(
        &self,
        log: &LogState,
        id: TileId,
    ) -> Result<Vec<RecordId>, Unavailable> {
        if id.number * WIDTH > log.sealed {
            self.seal_up(log).await?;
        }
        cut(self.store.entries(log.epoch, id.number).await?, id)
    }

    /// Seals the tiles that were full at `log.size`, however fast the log grows meanwhile.
    pub(super) async fn seal_up(&self, log: &LogState) -> Result<(), Unavailable> {
        let mut sealed = log.sealed;
        while sealed + WIDTH <= log.size {
            let found_some = self.seal_tiles(Some(log.epoch)).await?;
            sealed = self.store.log_of_epoch(log.epoch).await?.ok_or(Unavailable::Changed)?.sealed;
            if !found_some {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn seal_tiles(&self, only: Option<Epoch>) -> Result<bool, StoreError> {
        let _turn = self.logs.trees.sealing.lock().await;
        self.store.seal(only).await
    }
}

fn cut<T>(mut items: Vec<T>, id: TileId) -> Result<Vec<T>, Unavailable> {
    items.truncate(id.width);
    if items.len() == id.width { Ok(items) } else { Err(Unavailable::Changed) }
}
