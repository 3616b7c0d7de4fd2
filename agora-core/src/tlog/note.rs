//! Keys and signature lines, as `c2sp.org/signed-note` and `c2sp.org/tlog-cosignature` have them.

use std::fmt;
use std::str::FromStr;

use agora_crypto::sha256;
use jiff::Timestamp;

use super::text::{self, Malformed};
use crate::text_type::text_type;
use crate::{InvalidText, PublicKey, SecretKey, Signature};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Log = 1,
    Witness = 4,
}

/// A named key that signs checkpoints, as a log or as a witness. Its text is a *vkey*.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NoteKey {
    name: String,
    kind: Kind,
    public: PublicKey,
}

/// One signature under a note.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct SignatureLine {
    name: String,
    /// The key's id, a witness's time, and the signature itself.
    bytes: Vec<u8>,
}

impl NoteKey {
    /// The key with which `relay` signs the log named `origin`.
    pub fn of_log(origin: impl fmt::Display, relay: PublicKey) -> Self {
        Self { name: origin.to_string(), kind: Kind::Log, public: relay }
    }

    /// The key with which `relay` cosigns.
    pub fn of_witness(relay: PublicKey) -> Self {
        Self { name: format!("agora/{relay}/witness"), kind: Kind::Witness, public: relay }
    }

    /// Its name, which has no white space and no control character.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `secret` is this key's other half. Only a witness states the `time`.
    pub(super) fn sign(
        &self,
        secret: &SecretKey,
        note: &str,
        time: Option<Timestamp>,
    ) -> SignatureLine {
        let seconds = time.map(|time| time.as_second().max(1).cast_unsigned());
        let stamp = seconds.into_iter().flat_map(u64::to_be_bytes);
        let signature = secret.sign(message(note, seconds)).0;
        let bytes = self.id().into_iter().chain(stamp).chain(signature).collect();
        SignatureLine { name: self.name.clone(), bytes }
    }

    /// Its line among `lines`, if that verifies. Only the first counts, which bounds the work.
    pub(super) fn find<'a>(
        &self,
        lines: &'a [SignatureLine],
        note: &str,
    ) -> Option<&'a SignatureLine> {
        let id = self.id();
        let line =
            lines.iter().find(|line| line.name == self.name && line.bytes.starts_with(&id))?;
        let (stamp, signature) = line.bytes[id.len()..].split_last_chunk()?;
        let seconds = match self.kind {
            Kind::Log => stamp.is_empty().then_some(None)?,
            Kind::Witness => Some(u64::from_be_bytes(stamp.try_into().ok()?)),
        };
        self.public.verifies(message(note, seconds), &Signature(*signature)).then_some(line)
    }

    fn id(&self) -> [u8; 4] {
        sha256([self.name.as_bytes(), &[b'\n', self.kind as u8], &self.public.0]).as_chunks().0[0]
    }
}

fn message(note: &str, seconds: Option<u64>) -> String {
    seconds.map_or_else(|| note.to_owned(), |time| format!("cosignature/v1\ntime {time}\n{note}"))
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}

impl fmt::Display for NoteKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = text::encode([&[self.kind as u8][..], &self.public.0].concat());
        write!(formatter, "{}+{}+{key}", self.name, hex::encode(self.id()))
    }
}

/// Reads a witness's vkey. A log's follows from its origin, and is never taken on trust.
impl FromStr for NoteKey {
    type Err = InvalidText;

    fn from_str(vkey: &str) -> Result<Self, InvalidText> {
        let read = || {
            let [name, _, key] = vkey.splitn(3, '+').collect::<Vec<_>>()[..] else { return None };
            let public = PublicKey(text::decode(key)?.get(1..)?.try_into().ok()?);
            is_name(name).then(|| Self { name: name.to_owned(), kind: Kind::Witness, public })
        };
        read().filter(|key| key.to_string() == vkey).ok_or_else(|| {
            InvalidText::new(vkey, "a witness's vkey (name+id+key, of type 4), such as witness_vkey in a relay's status")
        })
    }
}

text_type!(NoteKey);

impl SignatureLine {
    const MOST: usize = 64;

    /// Reads whole lines, of which there must be one.
    pub(super) fn read_all(lines: &str) -> Result<Vec<Self>, Malformed> {
        let read = |line: &str| {
            let (name, bytes) = line.strip_prefix("— ")?.strip_suffix('\n')?.split_once(' ')?;
            let bytes = text::decode(bytes).filter(|bytes| bytes.len() > 4)?;
            is_name(name).then(|| Self { name: name.to_owned(), bytes })
        };
        let lines = lines.split_inclusive('\n').take(Self::MOST + 1).map(read);
        let lines: Vec<_> =
            lines.collect::<Option<_>>().ok_or(Malformed("a signature line is damaged"))?;
        match lines.len() {
            1..=Self::MOST => Ok(lines),
            _ => Err(Malformed("a checkpoint has 1 to 64 signatures")),
        }
    }
}

impl fmt::Display for SignatureLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "— {} {}", self.name, text::encode(&self.bytes))
    }
}
