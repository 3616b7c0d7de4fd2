//! The bytes of a message. It stays as bytes, since its ranges take many times as much in memory.

use super::Item;

const VERSION: u8 = 0x61;
const SKIP: u8 = 0;
const FINGERPRINT: u8 = 1;
const ID_LIST: u8 = 2;

/// Why a message cannot be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// A server answers this with an empty message, which names its own version.
    #[error("the message is of another version of Negentropy than 1")]
    Version,
    /// It breaks the protocol in this way.
    #[error("the Negentropy message {0}")]
    Broken(&'static str),
}

const CUT_SHORT: Malformed = Malformed::Broken("is cut short");
const TOO_LARGE: Malformed = Malformed::Broken("has a number past 64 bits");

/// What a message says of the items from `lower` up to, and without, `upper`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Range<'a> {
    /// Where it begins.
    pub lower: Item,
    /// Where it ends.
    pub upper: Item,
    /// What the sender holds there.
    pub claim: Claim<'a>,
}

/// What the sender of a message holds in a range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim<'a> {
    /// The ids with this fingerprint.
    Fingerprint([u8; 16]),
    /// These ids.
    Ids(&'a [[u8; 32]]),
}

/// A message that is known to be well formed. The default skips everything.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    bytes: Vec<u8>,
    /// The last bound in it.
    end: Item,
}

impl Default for Message {
    fn default() -> Self {
        Self { bytes: vec![VERSION], end: Item::START }
    }
}

impl Message {
    /// The largest message, in either direction.
    pub const MAX_BYTES: usize = 1 << 20;

    /// Checks every range of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = match bytes {
            _ if bytes.len() > Self::MAX_BYTES => return Err(Malformed::Broken("is over 1 MiB")),
            [VERSION, rest @ ..] => Reader { rest, end: Item::START },
            [0x60..=0x6f, ..] => return Err(Malformed::Version),
            _ => return Err(Malformed::Broken("does not begin with its version, 0x61")),
        };
        while reader.range()?.is_some() {}
        Ok(Self { bytes: bytes.to_vec(), end: reader.end })
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its ranges in order, without those that are skipped or empty.
    pub fn ranges(&self) -> impl Iterator<Item = Range<'_>> {
        let mut reader = Reader { rest: &self.bytes[1..], end: Item::START };
        std::iter::from_fn(move || reader.range().ok()?)
    }

    /// Adds a range that lies past all the others.
    pub fn push(&mut self, lower: Item, upper: Item, claim: Claim<'_>) {
        if self.end < lower {
            self.push_bound(lower, SKIP);
        }
        match claim {
            Claim::Fingerprint(fingerprint) => {
                self.push_bound(upper, FINGERPRINT);
                self.bytes.extend(fingerprint);
            }
            Claim::Ids(ids) => {
                self.push_bound(upper, ID_LIST);
                push_number(&mut self.bytes, ids.len() as u64);
                self.bytes.extend_from_slice(ids.as_flattened());
            }
        }
    }

    fn push_bound(&mut self, bound: Item, mode: u8) {
        let step = if bound == Item::END { 0 } else { bound.second - self.end.second + 1 };
        let length = bound.id.0.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        push_number(&mut self.bytes, step);
        push_number(&mut self.bytes, length as u64);
        self.bytes.extend_from_slice(&bound.id.0[..length]);
        self.bytes.push(mode);
        self.end = bound;
    }
}

/// Seven bits to a byte, the highest first. Every byte but the last has its top bit set.
pub(super) fn push_number(bytes: &mut Vec<u8>, number: u64) {
    for digit in (0..=number.checked_ilog2().unwrap_or(0) / 7).rev() {
        let bits = (number >> (7 * digit)).to_le_bytes()[0] & 0x7f;
        bytes.push(if digit == 0 { bits } else { bits | 0x80 });
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    end: Item,
}

impl<'a> Reader<'a> {
    fn range(&mut self) -> Result<Option<Range<'a>>, Malformed> {
        while !self.rest.is_empty() {
            let (lower, upper) = (self.end, self.bound()?);
            if upper < lower {
                return Err(Malformed::Broken("has a range that ends before it begins"));
            }
            self.end = upper;
            let claim = match u8::try_from(self.number()?) {
                Ok(SKIP) => continue,
                Ok(FINGERPRINT) => Claim::Fingerprint(self.take(16)?.as_chunks().0[0]),
                Ok(ID_LIST) => {
                    let count = self.number()?;
                    Claim::Ids(self.take(count.saturating_mul(32))?.as_chunks().0)
                }
                _ => return Err(Malformed::Broken("has a mode other than 0, 1 and 2")),
            };
            if lower < upper {
                return Ok(Some(Range { lower, upper, claim }));
            }
        }
        Ok(None)
    }

    fn bound(&mut self) -> Result<Item, Malformed> {
        let second = match self.number()? {
            0 => Item::END.second,
            step => self.end.second.checked_add(step - 1).ok_or(TOO_LARGE)?,
        };
        let length = self.number()?;
        let (prefix, mut bound) = (self.take(length)?, Item { second, ..Item::START });
        let start = bound.id.0.get_mut(..prefix.len());
        start.ok_or(Malformed::Broken("has a prefix longer than an id"))?.copy_from_slice(prefix);
        Ok(bound.min(Item::END))
    }

    fn number(&mut self) -> Result<u64, Malformed> {
        let mut number = 0_u64;
        loop {
            let byte = self.take(1)?[0];
            number = number.checked_mul(128).ok_or(TOO_LARGE)? + u64::from(byte & 0x7f);
            if byte < 0x80 {
                return Ok(number);
            }
        }
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(length).map_err(|_| CUT_SHORT)?;
        self.rest.split_off(..length).ok_or(CUT_SHORT)
    }
}
