//! Any text as a checkpoint, a proof, a request to a witness, a vkey and a tile's path.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::LazyLock;

use agora_core::tlog::{
    AddCheckpoint, Checkpoint, NoteKey, Origin, Proof, Resource, Tiles, TreeHead, consistency_path,
    inclusion_path, leaf_hash, read_bundle, write_bundle,
};
use agora_core::{Digest, RecordId, SecretKey};

const SIZE: u64 = 7;
const OLD_SIZE: u64 = 3;

/// The one tree that the relay has signed.
struct Log {
    key: SecretKey,
    tiles: Tiles,
    checkpoint: Checkpoint,
}

fn entry(index: u64) -> RecordId {
    Digest::of(index.to_be_bytes())
}

static LOG: LazyLock<Log> = LazyLock::new(|| {
    let key = SecretKey::from_seed(&[1; 32]);
    let tiles = Tiles::over((0..SIZE).map(|index| leaf_hash(entry(index).0)).collect());
    let origin = Origin::new(key.public(), &"t".parse().expect("a topic"), [7; 16]);
    let checkpoint = Checkpoint::sign(&origin, head(&tiles, SIZE), &key);
    Log { key, tiles, checkpoint }
});

fn head(tiles: &Tiles, size: u64) -> TreeHead {
    TreeHead { size, root: tiles.hash(&(0..size)).expect("it is in the tree") }
}

fn true_proof() -> Proof {
    let hashes = inclusion_path(2, SIZE).iter().filter_map(|span| LOG.tiles.hash(span)).collect();
    Proof { index: 2, hashes, checkpoint: LOG.checkpoint.clone() }
}

fn true_request() -> AddCheckpoint {
    let hashes =
        consistency_path(OLD_SIZE, SIZE).iter().filter_map(|span| LOG.tiles.hash(span)).collect();
    AddCheckpoint { old: OLD_SIZE, hashes, checkpoint: LOG.checkpoint.clone() }
}

/// One text of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    let texts: [&dyn Display; 5] = [
        &LOG.checkpoint,
        &true_proof(),
        &true_request(),
        &NoteKey::of_witness(LOG.key.public()),
        &"1/x001/234.p/5",
    ];
    texts.map(|text| text.to_string().into_bytes()).into()
}

/// True for a text of any of the kinds.
pub fn check(input: &[u8]) -> bool {
    if let Ok(ids) = read_bundle(input) {
        assert_eq!(write_bundle(&ids), input, "a second spelling passes");
    }
    let Ok(text) = str::from_utf8(input) else { return false };
    let relay = LOG.key.public();
    let checkpoint = read::<Checkpoint>(text).inspect(|checkpoint| {
        if checkpoint.verify(None, relay).is_ok() {
            assert_eq!(
                (checkpoint.origin(), checkpoint.head()),
                (LOG.checkpoint.origin(), LOG.checkpoint.head())
            );
        }
    });
    let proof = read::<Proof>(text).inspect(|proof| {
        if proof.verify(entry(2), None, relay).is_ok() {
            assert_eq!((proof.index, &proof.hashes), (2, &true_proof().hashes));
        }
        // No signature guards this arithmetic from any size and index.
        proof.checkpoint.head().includes(proof.index, [0; 32], &proof.hashes);
    });
    let request =
        read::<AddCheckpoint>(text).inspect(|AddCheckpoint { old, hashes, checkpoint }| {
            let held = TreeHead { size: *old, ..head(&LOG.tiles, OLD_SIZE) };
            if checkpoint.head().extends(&held, hashes)
                && checkpoint.head() == LOG.checkpoint.head()
            {
                assert_eq!((*old, hashes), (OLD_SIZE, &true_request().hashes));
            }
        });
    let is_name = read::<NoteKey>(text).is_some() || read::<Resource>(text).is_some();
    checkpoint.is_some() || proof.is_some() || request.is_some() || is_name
}

/// What is read is written so that it reads the same.
fn read<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let value = text.parse::<T>().ok()?;
    assert_eq!(value.to_string().parse::<T>().ok().as_ref(), Some(&value));
    Some(value)
}
