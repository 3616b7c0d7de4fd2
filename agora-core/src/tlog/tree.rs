//! The Merkle tree of RFC 6962, section 2.1.

use std::ops::Range;

use agora_crypto::sha256;

/// The hash of an entry, or of a subtree.
pub type Hash = [u8; 32];

/// The entries under one node of a tree.
pub type Span = Range<u64>;

/// What a tree comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TreeHead {
    /// How many entries it has.
    pub size: u64,
    /// The hash over them all.
    pub root: Hash,
}

impl TreeHead {
    /// Of the tree without entries.
    pub fn empty() -> Self {
        Self { size: 0, root: sha256([b""]) }
    }

    /// Whether `proof` shows that the entry at `index` has the hash `leaf`.
    pub fn includes(&self, index: u64, leaf: Hash, proof: &[Hash]) -> bool {
        let path = inclusion_path(index, self.size);
        let climb = |below, (span, sibling): (&Span, &Hash)| {
            if span.start > index { node_hash(&below, sibling) } else { node_hash(sibling, &below) }
        };
        index < self.size
            && path.len() == proof.len()
            && path.iter().zip(proof).fold(leaf, climb) == self.root
    }

    /// Whether `proof` shows that this tree begins with all of `old`.
    pub fn extends(&self, old: &Self, proof: &[Hash]) -> bool {
        if old.size == 0 || old.size >= self.size {
            let is_trivial = self == old || (old.size < self.size && *old == Self::empty());
            return is_trivial && proof.is_empty();
        }
        let path = consistency_path(old.size, self.size);
        let mut steps = path.iter().zip(proof).peekable();
        let shared = steps.next_if(|(span, _)| span.end == old.size).map_or(old.root, |(_, h)| *h);
        let roots = steps.fold((shared, shared), |(before, after), (span, sibling)| {
            if span.start >= old.size {
                (before, node_hash(&after, sibling))
            } else {
                (node_hash(sibling, &before), node_hash(sibling, &after))
            }
        });
        path.len() == proof.len() && roots == (old.root, self.root)
    }
}

/// The hash of an entry.
pub fn leaf_hash(entry: impl AsRef<[u8]>) -> Hash {
    sha256([&[0], entry.as_ref()])
}

pub(super) fn node_hash(left: &Hash, right: &Hash) -> Hash {
    sha256([&[1][..], left, right])
}

/// The nodes whose hashes prove the entry at `index` in a tree of `size`, from the leaf up.
pub fn inclusion_path(index: u64, size: u64) -> Vec<Span> {
    descend(index, size, |_| false).1
}

/// The nodes whose hashes prove that a tree of `size` begins with its tree of `old` entries.
pub fn consistency_path(old: u64, size: u64) -> Vec<Span> {
    let Some(last) = old.checked_sub(1) else { return Vec::new() };
    let (shared, siblings) = descend(last, size, |node| node.end == old);
    // A shared node that starts at 0 is the old root, which the verifier has.
    Some(shared).filter(|shared| shared.start > 0).into_iter().chain(siblings).collect()
}

/// Goes from the root toward `index`. Gives where it stopped, and the siblings from there up.
fn descend(index: u64, size: u64, stops_at: impl Fn(&Span) -> bool) -> (Span, Vec<Span>) {
    let (mut node, mut siblings) = (0..size, Vec::new());
    while node.end - node.start > 1 && !stops_at(&node) {
        let middle = node.start + (1 << (node.end - node.start - 1).ilog2());
        let (left, right) = (node.start..middle, middle..node.end);
        let (next, sibling) = if index < middle { (left, right) } else { (right, left) };
        node = next;
        siblings.push(sibling);
    }
    siblings.reverse();
    (node, siblings)
}
