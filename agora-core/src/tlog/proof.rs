//! Hashes with a checkpoint after them: `c2sp.org/tlog-proof`, and the request of
//! `c2sp.org/tlog-witness`.

use std::fmt;
use std::str::FromStr;

use super::checkpoint::{Checkpoint, Unproven};
use super::text::{self, Malformed};
use super::tree::{Hash, leaf_hash};
use crate::{PublicKey, RecordId, Topic};

const HEADER: &str = "c2sp.org/tlog-proof@v1\n";
const MAX_HASHES: usize = 63;

/// That a record is in a log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proof {
    /// The place of its entry.
    pub index: u64,
    /// From the entry to the root.
    pub hashes: Vec<Hash>,
    /// The root, signed.
    pub checkpoint: Checkpoint,
}

impl Proof {
    /// Checks that `relay` has logged the record `id` under `topic`, or under any.
    pub fn verify(
        &self,
        id: RecordId,
        topic: Option<&Topic>,
        relay: PublicKey,
    ) -> Result<(), Unproven> {
        self.checkpoint.verify(topic, relay)?;
        let includes = self.checkpoint.head().includes(self.index, leaf_hash(id.0), &self.hashes);
        if includes { Ok(()) } else { Err(Unproven::NotIncluded) }
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{HEADER}index {}", self.index)?;
        write_rest(formatter, &self.hashes, &self.checkpoint)
    }
}

impl FromStr for Proof {
    type Err = Malformed;

    fn from_str(proof: &str) -> Result<Self, Malformed> {
        let rest = (proof.strip_prefix(HEADER))
            .ok_or(Malformed("its first line is not c2sp.org/tlog-proof@v1"))?;
        let extra = rest.strip_prefix("extra ").and_then(|extra| extra.split_once('\n'));
        let rest = extra.map_or(rest, |(_, rest)| rest);
        let rest = rest.strip_prefix("index ").ok_or(Malformed("it has no line with the index"))?;
        read_rest(rest).map(|(index, hashes, checkpoint)| Self { index, hashes, checkpoint })
    }
}

/// A log's request for a cosignature.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddCheckpoint {
    /// The size at which the log takes the witness to be.
    pub old: u64,
    /// The proof that the checkpoint extends that tree.
    pub hashes: Vec<Hash>,
    /// What is to be cosigned.
    pub checkpoint: Checkpoint,
}

impl fmt::Display for AddCheckpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "old {}", self.old)?;
        write_rest(formatter, &self.hashes, &self.checkpoint)
    }
}

impl FromStr for AddCheckpoint {
    type Err = Malformed;

    fn from_str(request: &str) -> Result<Self, Malformed> {
        let rest = request.strip_prefix("old ").ok_or(Malformed("it does not start with `old`"))?;
        read_rest(rest).map(|(old, hashes, checkpoint)| Self { old, hashes, checkpoint })
    }
}

fn write_rest(
    formatter: &mut fmt::Formatter<'_>,
    hashes: &[Hash],
    checkpoint: &Checkpoint,
) -> fmt::Result {
    hashes.iter().try_for_each(|hash| writeln!(formatter, "{}", text::encode(hash)))?;
    write!(formatter, "\n{checkpoint}")
}

/// A number, hashes, an empty line and a checkpoint.
fn read_rest(rest: &str) -> Result<(u64, Vec<Hash>, Checkpoint), Malformed> {
    let (lines, checkpoint) = rest.split_once("\n\n").ok_or(Malformed("it has no checkpoint"))?;
    let mut lines = lines.split('\n');
    let number = lines.next().and_then(text::number).ok_or(Malformed("a number is damaged"))?;
    let hashes: Option<_> = lines.by_ref().take(MAX_HASHES).map(text::hash).collect();
    let hashes = hashes.ok_or(Malformed("a hash is damaged"))?;
    if lines.next().is_some() {
        return Err(Malformed("it has more than 63 hashes"));
    }
    Ok((number, hashes, checkpoint.parse()?))
}
