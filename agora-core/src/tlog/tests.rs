use std::sync::Arc;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tree::node_hash;
use super::*;
use crate::{Digest, SecretKey, Topic};

/// A tree with all its tiles.
struct Tree {
    leaves: Vec<Hash>,
    tiles: Tiles,
}

impl Tree {
    fn of(entries: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let leaves: Vec<_> = entries.into_iter().map(leaf_hash).collect();
        Self { tiles: Tiles::over(leaves.clone()), leaves }
    }

    fn counting(size: u64) -> Self {
        Self::of((0..size).map(u64::to_be_bytes))
    }

    fn head(&self, size: u64) -> TreeHead {
        TreeHead { size, root: self.tiles.hash(&(0..size)).unwrap() }
    }

    fn hashes(&self, path: &[Span]) -> Vec<Hash> {
        path.iter().map(|span| self.tiles.hash(span).unwrap()).collect()
    }
}

/// The definition in RFC 6962, section 2.1.
fn root_by_definition(leaves: &[Hash]) -> Hash {
    if let [only] = leaves {
        return *only;
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    node_hash(&root_by_definition(left), &root_by_definition(right))
}

/// Every proof that differs from `proof` by one hash.
fn spoilt(proof: &[Hash]) -> Vec<Vec<Hash>> {
    let mut all = vec![[proof, &[[0; 32]]].concat()];
    for at in 0..proof.len() {
        all.push([&proof[..at], &proof[at + 1..]].concat());
        all.push([&proof[..at], &[[0; 32]], &proof[at + 1..]].concat());
    }
    all
}

#[test]
fn roots_are_those_published_for_certificate_transparency() {
    let entries = [
        "",
        "00",
        "10",
        "2021",
        "3031",
        "40414243",
        "5051525354555657",
        "606162636465666768696a6b6c6d6e6f",
    ];
    let tree = Tree::of(entries.map(|entry| hex::decode(entry).unwrap()));
    let roots = [
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
        "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
        "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
        "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
        "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
        "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
        "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
        "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
    ];
    for (size, root) in (0..).zip(roots) {
        assert_eq!(hex::encode(tree.head(size).root), root);
    }
}

#[test]
fn paths_are_those_of_the_example_in_rfc_6962() {
    assert_eq!(inclusion_path(0, 7), [1..2, 2..4, 4..7]);
    assert_eq!(inclusion_path(3, 7), [2..3, 0..2, 4..7]);
    assert_eq!(inclusion_path(4, 7), [5..6, 6..7, 0..4]);
    assert_eq!(inclusion_path(6, 7), [4..6, 0..4]);
    assert_eq!(consistency_path(3, 7), [2..3, 3..4, 0..2, 4..7]);
    assert_eq!(consistency_path(4, 7), std::slice::from_ref(&(4..7)));
    assert_eq!(consistency_path(6, 7), [4..6, 6..7, 0..4]);
}

#[test]
fn tiles_of_three_levels_give_the_root() {
    let tree = Tree::counting(66_000);
    for size in [255, 256, 257, 65_535, 65_536, 65_537, 65_792, 66_000] {
        assert_eq!(tree.head(size as u64).root, root_by_definition(&tree.leaves[..size]), "{size}");
    }
}

#[test]
fn the_tiles_that_cover_a_span_are_enough_for_it() {
    let (tree, mut few) = (Tree::counting(700), Tiles::default());
    let path = inclusion_path(300, 700);
    let covering = TileId::covering(&path, 700);
    assert_eq!(
        covering.iter().map(|id| (id.level, id.number, id.width)).collect::<Vec<_>>(),
        [(0, 1, 256), (0, 2, 188), (1, 0, 2)]
    );
    for id in covering {
        let below = WIDTH.pow(id.level);
        let places = (id.number * WIDTH..).take(id.width);
        let spans: Vec<_> = places.map(|place| place * below..(place + 1) * below).collect();
        few.insert(id, Arc::new(Tile::new(tree.hashes(&spans))));
    }
    assert_eq!(
        path.iter().map(|span| few.hash(span).unwrap()).collect::<Vec<_>>(),
        tree.hashes(&path)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(6962), ..ProptestConfig::default() })]

    #[test]
    fn a_proof_verifies_and_no_other(size in 1..600_u64, pick: u64) {
        let (tree, index) = (Tree::counting(size), pick % size);
        let (head, leaf) = (tree.head(size), leaf_hash(index.to_be_bytes()));
        let proof = tree.hashes(&inclusion_path(index, size));
        prop_assert!(head.includes(index, leaf, &proof));
        prop_assert!(!head.includes(index + 1, leaf, &proof));
        prop_assert!(!spoilt(&proof).iter().any(|wrong| head.includes(index, leaf, wrong)));

        for old in [0, index, size].map(|size| tree.head(size)) {
            let proof = tree.hashes(&consistency_path(old.size, size));
            prop_assert!(head.extends(&old, &proof));
            let other = TreeHead { root: [0; 32], ..old };
            prop_assert!(!head.extends(&other, &proof));
            prop_assert!(!spoilt(&proof).iter().any(|wrong| head.extends(&old, wrong)));
            prop_assert_eq!(old.extends(&head, &[]), old == head);
        }
    }
}

#[test]
fn a_tile_has_one_path() {
    for path in ["0/000", "1/x001/x234/067.p/8", "entries/999.p/255", "63/x001/000"] {
        assert_eq!(path.parse::<Resource>().unwrap().to_string(), path);
    }
    for path in ["0/0", "00/000", "0/x000/000", "0/000.p/0", "0/000.p/256", "64/000", "0/+01", ""] {
        assert!(path.parse::<Resource>().is_err(), "{path}");
    }
}

#[test]
fn a_proof_holds_for_its_record_topic_and_relay_alone() {
    let [relay, other] = [1, 2].map(|seed| SecretKey::from_seed(&[seed; 32]));
    let [topic, elsewhere]: [Topic; 2] = ["t", "u"].map(|key| key.parse().unwrap());
    let ids = ["a", "b", "c"].map(Digest::of);
    let (tree, origin) =
        (Tree::of(ids.map(|id| id.0)), Origin::new(relay.public(), &topic, [7; 16]));
    let signed_by = |key| {
        let (hashes, checkpoint) =
            (tree.hashes(&inclusion_path(1, 3)), Checkpoint::sign(&origin, tree.head(3), key));
        Proof { index: 1, hashes, checkpoint }.to_string().parse::<Proof>().unwrap()
    };
    let (proof, key) = (signed_by(&relay), relay.public());
    assert_eq!(proof.verify(ids[1], Some(&topic), key), Ok(()));
    assert_eq!(proof.verify(ids[0], Some(&topic), key), Err(Unproven::NotIncluded));
    assert_eq!(proof.verify(ids[1], Some(&elsewhere), key), Err(Unproven::OtherTopic));
    assert_eq!(proof.verify(ids[1], None, other.public()), Err(Unproven::OtherRelay(key)));
    assert_eq!(signed_by(&other).verify(ids[1], None, key), Err(Unproven::Unsigned));
}

#[test]
fn a_cosignature_is_taken_only_from_its_witness_and_for_its_tree() {
    let [relay, witness] = [1, 2].map(|seed| SecretKey::from_seed(&[seed; 32]));
    let (tree, origin) =
        (Tree::counting(2), Origin::new(relay.public(), &"t".parse().unwrap(), [7; 16]));
    let [mut first, mut second] =
        [1, 2].map(|size| Checkpoint::sign(&origin, tree.head(size), &relay));
    let key: NoteKey = NoteKey::of_witness(witness.public()).to_string().parse().unwrap();
    let line = first.cosignature(&witness, Timestamp::UNIX_EPOCH);
    assert!(!second.add_cosignature(&key, &line));
    assert!(!first.add_cosignature(&NoteKey::of_witness(relay.public()), &line));
    assert!(!first.is_signed_by(&key));
    assert!(first.add_cosignature(&key, &line) && first.is_signed_by(&key));
    assert!(NoteKey::of_log(origin, relay.public()).to_string().parse::<NoteKey>().is_err());
}
