//! Reading a log's tiles, each checked against the checkpoint's root.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use agora_core::RecordId;
use agora_core::tlog::{
    Checkpoint, Hash, Resource, Tile, TileId, Tiles, WIDTH, leaf_hash, read_bundle,
};
use bytes::Bytes;

use super::{AuditError, Client, ClientError, Log, Stop};

pub(super) struct Tree<'a> {
    client: &'a Client,
    log: &'a Log,
    /// The partial tiles, which make up the root, and the full one last used on each level.
    checked: BTreeMap<TileId, Arc<Tile>>,
}

impl<'a> Tree<'a> {
    /// The tree of `log`, which must extend each of `earlier`.
    pub(super) async fn open(
        client: &'a Client,
        log: &'a Log,
        earlier: &[&Checkpoint],
    ) -> Result<Self, Stop> {
        let mut tree = Self { client, log, checked: BTreeMap::new() };
        // These need no tile, so a relay cannot escape their verdict by withholding one.
        let (no_smaller, smaller): (Vec<_>, Vec<_>) =
            earlier.iter().copied().partition(|old| old.head().size >= log.size());
        if let Some(old) = no_smaller.iter().find(|old| old.head() != log.told.checkpoint.head()) {
            return Err(tree.fork(old));
        }
        for id in TileId::covering([&(0..log.size())], log.size()) {
            let tile = tree.fetch_hashes(id).await?;
            tree.checked.insert(id, tile);
        }
        if tree.root_at(log.size()).await? != Some(log.told.checkpoint.head().root) {
            return Err(tree.misfit());
        }
        for old in smaller {
            if tree.root_at(old.head().size).await? != Some(old.head().root) {
                return Err(tree.fork(old));
            }
        }
        Ok(tree)
    }

    /// Those of its entries that are not pruned.
    pub(super) fn indexes(&self) -> Range<u64> {
        self.log.told.first_index..self.log.size()
    }

    /// The entries of the tile `number`, which must be in the tree.
    pub(super) async fn entries(&mut self, number: u64) -> Result<Vec<RecordId>, Stop> {
        let id = TileId::within(self.log.size(), 0, number);
        let tile = self.tile(id).await?;
        let ids = read_bundle(&self.fetch(Resource::Entries(id)).await?).ok();
        let fits = |ids: &Vec<RecordId>| {
            ids.iter().map(|id| leaf_hash(id.0)).eq(tile.hashes().iter().copied())
        };
        ids.filter(fits).ok_or_else(|| self.misfit())
    }

    async fn root_at(&mut self, size: u64) -> Result<Option<Hash>, Stop> {
        let mut tiles = Tiles::default();
        for id in TileId::covering([&(0..size)], self.log.size()) {
            tiles.insert(id, self.tile(id).await?);
        }
        Ok(tiles.hash(&(0..size)))
    }

    /// A full tile is vouched for by its hash in the tile above.
    async fn tile(&mut self, mut id: TileId) -> Result<Arc<Tile>, Stop> {
        let mut unchecked = Vec::new();
        while !self.checked.contains_key(&id) {
            unchecked.push(id);
            id = TileId::within(self.log.size(), id.level + 1, id.number / WIDTH);
        }
        let mut above = self.checked[&id].clone();
        for id in unchecked.into_iter().rev() {
            let tile = self.fetch_hashes(id).await?;
            if tile.root() != Some(above.hashes()[(id.number % WIDTH) as usize]) {
                return Err(self.misfit());
            }
            self.checked.retain(|other, _| other.level != id.level || !other.is_full());
            self.checked.insert(id, tile.clone());
            above = tile;
        }
        Ok(above)
    }

    async fn fetch_hashes(&self, id: TileId) -> Result<Arc<Tile>, Stop> {
        match self.fetch(Resource::Hashes(id)).await?.as_chunks() {
            (hashes, []) if hashes.len() == id.width => Ok(Arc::new(Tile::new(hashes.to_vec()))),
            _ => Err(self.misfit()),
        }
    }

    async fn fetch(&self, resource: Resource) -> Result<Bytes, Stop> {
        self.client.tile(&self.log.origin, resource).await.map_err(|error| match error {
            ClientError::Refused(refused) if refused.status == 404 => {
                Stop::Failed(AuditError::Unsteady)
            }
            other => other.into(),
        })
    }

    fn fork(&self, earlier: &Checkpoint) -> Stop {
        let (old, size) = (earlier.head().size, self.log.size());
        let why = if old > size {
            format!("the log has {size} entries, after the relay has signed for {old}")
        } else {
            format!("the log's first {old} entries are not those that the relay has signed for")
        };
        Stop::Forked(why, vec![earlier.clone(), self.log.told.checkpoint.clone()])
    }

    fn misfit(&self) -> Stop {
        let why = "the log's tiles or entries do not fit its signed root";
        Stop::Forked(why.into(), vec![self.log.told.checkpoint.clone()])
    }
}
