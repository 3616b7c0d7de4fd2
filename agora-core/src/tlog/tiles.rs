//! A tree cut into tiles, as `c2sp.org/tlog-tiles` has it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::text::Malformed;
use super::tree::{Hash, Span, TreeHead, leaf_hash, node_hash};
use crate::{Digest, RecordId};

const HEIGHT: u32 = 8;
/// How many hashes or entries a full tile has.
pub const WIDTH: u64 = 1 << HEIGHT;
const ENTRY_LENGTH: [u8; 2] = 32_u16.to_be_bytes();

/// A tile's place, and how much of it is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TileId {
    /// 0 for the hashes of entries. Each hash of a higher level is a full tile's of the one below.
    pub level: u32,
    /// Its place in its level.
    pub number: u64,
    /// From 1 to [`WIDTH`] in a tile that exists.
    pub width: usize,
}

impl TileId {
    /// The tile at this place, as wide as a tree of `size` has it.
    pub fn within(size: u64, level: u32, number: u64) -> Self {
        let width = hashes_at(level, size).saturating_sub(number.saturating_mul(WIDTH)).min(WIDTH);
        Self { level, number, width: width as usize }
    }

    /// Whether it has [`WIDTH`] hashes.
    pub fn is_full(self) -> bool {
        self.width as u64 == WIDTH
    }

    /// Whether a log of `size` entries, pruned to `first_index`, has it.
    pub fn is_served(self, first_index: u64, size: u64) -> bool {
        self.number >= hashes_at(self.level + 1, first_index)
            && (1..=Self::within(size, self.level, self.number).width).contains(&self.width)
    }

    /// The tiles that the hashes of `spans` are made from, in a tree of `size`.
    pub fn covering<'a>(spans: impl IntoIterator<Item = &'a Span>, size: u64) -> BTreeSet<Self> {
        let parts = spans.into_iter().flat_map(Subtree::all_of);
        parts.map(|part| Self::within(size, part.level, part.number)).collect()
    }
}

fn hashes_at(level: u32, size: u64) -> u64 {
    size.unbounded_shr(level * HEIGHT)
}

/// What a log serves under `tile/`. Its text is the rest of the path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    /// A tile's hashes.
    Hashes(TileId),
    /// The entries under a tile of level 0.
    Entries(TileId),
}

impl fmt::Display for Resource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tile = match self {
            Self::Hashes(tile) => write!(formatter, "{}/", tile.level).map(|()| tile)?,
            Self::Entries(tile) => formatter.write_str("entries/").map(|()| tile)?,
        };
        for group in (1..=tile.number.max(1).ilog10() / 3).rev() {
            write!(formatter, "x{:03}/", tile.number / 1000_u64.pow(group) % 1000)?;
        }
        write!(formatter, "{:03}", tile.number % 1000)?;
        if tile.is_full() { Ok(()) } else { write!(formatter, ".p/{}", tile.width) }
    }
}

impl FromStr for Resource {
    type Err = Malformed;

    fn from_str(path: &str) -> Result<Self, Malformed> {
        let read = || {
            let (level, rest) = path.split_once('/')?;
            let (number, width) = rest.split_once(".p/").unwrap_or((rest, "256"));
            let number = number.replace(['x', '/'], "").parse().ok()?;
            let width = width.parse().ok().filter(|width| (1..=256).contains(width))?;
            let tile = |level| TileId { level, number, width };
            Some(match level {
                "entries" => Self::Entries(tile(0)),
                _ => Self::Hashes(tile(level.parse().ok().filter(|level| *level < 64)?)),
            })
        };
        // Each has one spelling.
        read().filter(|read| read.to_string() == path).ok_or(Malformed("it is no tile's path"))
    }
}

/// A tile's hashes, and every complete node above them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tile(Vec<Vec<Hash>>);

impl Tile {
    /// The tile of these hashes.
    pub fn new(hashes: Vec<Hash>) -> Self {
        let above = |layer: &Vec<Hash>| {
            let (pairs, _) = layer.as_chunks();
            (!pairs.is_empty()).then(|| pairs.iter().map(|[a, b]| node_hash(a, b)).collect())
        };
        Self(std::iter::successors(Some(hashes), above).collect())
    }

    /// The tile of level 0 over these entries.
    pub fn of_entries(ids: &[RecordId]) -> Self {
        Self::new(ids.iter().map(|id| leaf_hash(id.0)).collect())
    }

    /// Its own hashes.
    pub fn hashes(&self) -> &[Hash] {
        &self.0[0]
    }

    /// Its hash on the level above, if it is full.
    pub fn root(&self) -> Option<Hash> {
        self.node(HEIGHT, 0)
    }

    fn node(&self, height: u32, place: u64) -> Option<Hash> {
        self.0.get(height as usize)?.get(usize::try_from(place).ok()?).copied()
    }
}

/// Some of one tree's tiles.
#[derive(Debug, Default)]
pub struct Tiles(BTreeMap<(u32, u64), Arc<Tile>>);

impl Tiles {
    /// All the tiles of the tree with these hashes of entries.
    pub fn over(mut hashes: Vec<Hash>) -> Self {
        let (mut tiles, mut level) = (BTreeMap::new(), 0);
        while !hashes.is_empty() {
            let row: Vec<_> =
                hashes.chunks(1 << HEIGHT).map(|part| Tile::new(part.to_vec())).collect();
            hashes = row.iter().filter_map(Tile::root).collect();
            tiles.extend((0..).zip(row).map(|(number, tile)| ((level, number), Arc::new(tile))));
            level += 1;
        }
        Self(tiles)
    }

    /// Adds the tile `id`. A wider one serves too.
    pub fn insert(&mut self, id: TileId, tile: Arc<Tile>) {
        self.0.insert((id.level, id.number), tile);
    }

    /// The hash of the node over `span`, given the tiles [covering](TileId::covering) it.
    pub fn hash(&self, span: &Span) -> Option<Hash> {
        let hash =
            |part: Subtree| self.0.get(&(part.level, part.number))?.node(part.height, part.place);
        let hashes: Vec<_> = Subtree::all_of(span).map(hash).collect::<Option<_>>()?;
        let root = hashes.into_iter().reduce(|right, left| node_hash(&left, &right));
        Some(root.unwrap_or_else(|| TreeHead::empty().root))
    }
}

/// A complete subtree, as a node of the tile that holds it.
struct Subtree {
    level: u32,
    number: u64,
    height: u32,
    place: u64,
}

impl Subtree {
    /// Those that make up `span`, from the right.
    fn all_of(span: &Span) -> impl Iterator<Item = Self> + use<> {
        let (start, length) = (span.start, span.end - span.start);
        (0..u64::BITS).filter(move |bit| length >> bit & 1 == 1).map(move |bit| {
            let (level, height) = (bit / HEIGHT, bit % HEIGHT);
            let first = hashes_at(level, start + (((length >> bit) - 1) << bit));
            Self { level, number: first / WIDTH, height, place: (first % WIDTH) >> height }
        })
    }
}

/// An entry bundle of `ids`.
pub fn write_bundle(ids: &[RecordId]) -> Vec<u8> {
    ids.iter().flat_map(|id| ENTRY_LENGTH.into_iter().chain(id.0)).collect()
}

/// The ids in an entry bundle.
pub fn read_bundle(bundle: &[u8]) -> Result<Vec<RecordId>, Malformed> {
    let read = |entry: &[u8]| Some(Digest(entry.strip_prefix(&ENTRY_LENGTH)?.try_into().ok()?));
    let ids: Option<_> =
        bundle.chunks(ENTRY_LENGTH.len() + size_of::<RecordId>()).map(read).collect();
    ids.ok_or(Malformed("an entry is no record id"))
}
