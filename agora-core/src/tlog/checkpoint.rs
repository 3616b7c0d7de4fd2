//! Signed tree heads, as `c2sp.org/tlog-checkpoint` has them.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::note::{NoteKey, SignatureLine};
use super::origin::Origin;
use super::text::{self, Malformed};
use super::tree::TreeHead;
use crate::text_type::text_type;
use crate::{Digest, PublicKey, SecretKey, Topic};

/// A tree head under a log's name, with signatures. Reading one verifies none of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    /// What is signed: the origin, the size, the root and any further lines.
    text: String,
    head: TreeHead,
    signatures: Vec<SignatureLine>,
}

/// Why a checkpoint or a proof shows nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unproven {
    /// Its origin is not in Agora's form.
    #[error("the checkpoint is not of a topic's log")]
    Foreign,
    /// It names this key, which is not the expected one.
    #[error("the checkpoint is of the relay with the key {0}")]
    OtherRelay(PublicKey),
    /// Its origin has another topic's hash.
    #[error("the checkpoint is another topic's")]
    OtherTopic,
    /// The relay's signature is missing or wrong.
    #[error("the checkpoint has no valid signature by the relay")]
    Unsigned,
    /// The cosignature of the witness with this name is missing or wrong.
    #[error("the witness {0} has not cosigned")]
    NotCosigned(String),
    /// The hashes do not lead from the record to the root.
    #[error("the proof is of another record, or is damaged")]
    NotIncluded,
}

impl Checkpoint {
    /// `head`, signed as the log `origin`.
    pub fn sign(origin: &Origin, head: TreeHead, key: &SecretKey) -> Self {
        let text = format!("{origin}\n{}\n{}\n", head.size, text::encode(head.root));
        let signatures = vec![NoteKey::of_log(origin, key.public()).sign(key, &text, None)];
        Self { text, head, signatures }
    }

    /// Its first line.
    pub fn origin(&self) -> &str {
        self.text.split('\n').next().unwrap_or_default()
    }

    /// The tree that it speaks of.
    pub fn head(&self) -> TreeHead {
        self.head
    }

    /// Whether `key` has validly signed or cosigned it.
    pub fn is_signed_by(&self, key: &NoteKey) -> bool {
        key.find(&self.signatures, &self.text).is_some()
    }

    /// Checks that `relay` has signed it, as a log of `topic` if that is known.
    pub fn verify(&self, topic: Option<&Topic>, relay: PublicKey) -> Result<Origin, Unproven> {
        let origin: Origin = self.origin().parse().map_err(|_| Unproven::Foreign)?;
        if origin.relay != relay {
            Err(Unproven::OtherRelay(origin.relay))
        } else if topic.is_some_and(|topic| origin.topic != Digest::of(topic.as_str())) {
            Err(Unproven::OtherTopic)
        } else if !self.is_signed_by(&NoteKey::of_log(origin, relay)) {
            Err(Unproven::Unsigned)
        } else {
            Ok(origin)
        }
    }

    /// Checks that each of `witnesses` has cosigned it.
    pub fn verify_witnesses(&self, witnesses: &[NoteKey]) -> Result<(), Unproven> {
        let absent = witnesses.iter().find(|key| !self.is_signed_by(key));
        absent.map_or(Ok(()), |key| Err(Unproven::NotCosigned(key.name().to_owned())))
    }

    /// The line by which the relay with `key` cosigns it.
    pub(crate) fn cosignature(&self, key: &SecretKey, now: Timestamp) -> String {
        NoteKey::of_witness(key.public()).sign(key, &self.text, Some(now)).to_string()
    }

    /// Takes the cosignature of `witness` from among `lines`. False if they hold no valid one.
    pub(crate) fn add_cosignature(&mut self, witness: &NoteKey, lines: &str) -> bool {
        let lines = SignatureLine::read_all(lines).unwrap_or_default();
        let line = witness.find(&lines, &self.text);
        self.signatures.extend(line.cloned());
        line.is_some()
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", self.text)?;
        self.signatures.iter().try_for_each(|line| line.fmt(formatter))
    }
}

impl FromStr for Checkpoint {
    type Err = Malformed;

    fn from_str(note: &str) -> Result<Self, Malformed> {
        let (text, signatures) = (note.split_once("\n\n"))
            .ok_or(Malformed("a checkpoint has its text, an empty line and its signatures"))?;
        if text.contains(|c: char| c.is_control() && c != '\n') {
            return Err(Malformed("a checkpoint has no control characters"));
        }
        let mut lines = text.split('\n');
        lines.next().filter(|line| !line.is_empty()).ok_or(Malformed("the origin is missing"))?;
        let size = lines.next().and_then(text::number).ok_or(Malformed("the size is no number"))?;
        let root = lines.next().and_then(text::hash).ok_or(Malformed("the root is no hash"))?;
        let signatures = SignatureLine::read_all(signatures)?;
        Ok(Self { text: format!("{text}\n"), head: TreeHead { size, root }, signatures })
    }
}

text_type!(Checkpoint);

/// What a relay says of a topic's log. Only the checkpoints are signed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogSummary {
    /// The log's name.
    pub origin: String,
    /// Where its checkpoint and tiles are, under `/v1/agora`.
    pub path: String,
    /// Its key, for other tools.
    pub vkey: String,
    /// How many entries it has had.
    pub size: u64,
    /// Those before this one are pruned.
    pub first_index: u64,
    /// Its present checkpoint.
    pub checkpoint: Checkpoint,
    /// The last one that a witness has cosigned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witnessed: Option<Checkpoint>,
}
