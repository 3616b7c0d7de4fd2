//! What sets are made of, and what their fingerprints are.

use std::ops::{Add, AddAssign, Neg, Sub};

use super::message::push_number;
use crate::{Digest, RecordId};

/// A record's place in its topic's set, or a bound between two such places.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    /// Its `authored/at`, in whole seconds since 1970.
    pub second: u64,
    /// Its id.
    pub id: RecordId,
}

impl Item {
    /// The bound below every record.
    pub const START: Self = Self { second: 0, id: Digest([0; 32]) };
    /// The bound above every record.
    pub const END: Self = Self { second: u64::MAX, ..Self::START };
    /// The length of [`Item::to_bytes`].
    pub const BYTES: usize = 40;

    /// The item of a record that was authored at this Unix millisecond.
    pub fn new(authored: i64, id: RecordId) -> Self {
        Self { second: (authored / 1000).try_into().unwrap_or(0), id }
    }

    /// The bound above `self`, and not above `next`, that is shortest to write.
    #[must_use]
    pub fn bound_before(self, mut next: Self) -> Self {
        let shared = self.id.0.iter().zip(next.id.0).take_while(|(one, other)| **one == *other);
        let needed = if self.second == next.second { shared.count() + 1 } else { 0 };
        next.id.0[needed.min(32)..].fill(0);
        next
    }

    /// Bytes that sort as items do. Stores keep them.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        join(self.second, self.id.0)
    }

    /// The reverse.
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let (second, id) = split(bytes);
        Self { second, id: Digest(id) }
    }
}

/// How many ids a set has, and their sum modulo 2^256. Sums wrap, so one can stand for a removal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sum {
    /// How many.
    pub count: u64,
    low: u128,
    high: u128,
}

impl Sum {
    /// Of one id.
    pub fn of(id: RecordId) -> Self {
        Self::from_parts(1, id.0)
    }

    /// Negentropy's fingerprint of the set.
    pub fn fingerprint(self) -> [u8; 16] {
        let mut text = self.total().to_vec();
        push_number(&mut text, self.count);
        Digest::of(text).0.as_chunks().0[0]
    }

    /// As stores keep it.
    pub fn to_bytes(self) -> [u8; Item::BYTES] {
        join(self.count, self.total())
    }

    /// The reverse.
    pub fn from_bytes(bytes: &[u8; Item::BYTES]) -> Self {
        let (count, total) = split(bytes);
        Self::from_parts(count, total)
    }

    fn from_parts(count: u64, total: [u8; 32]) -> Self {
        let halves = total.as_chunks().0;
        Self { count, low: u128::from_le_bytes(halves[0]), high: u128::from_le_bytes(halves[1]) }
    }

    fn total(self) -> [u8; 32] {
        let mut total = [0; 32];
        total[..16].copy_from_slice(&self.low.to_le_bytes());
        total[16..].copy_from_slice(&self.high.to_le_bytes());
        total
    }
}

impl Add for Sum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (low, carry) = self.low.overflowing_add(other.low);
        let high = self.high.wrapping_add(other.high).wrapping_add(carry.into());
        Self { count: self.count.wrapping_add(other.count), low, high }
    }
}

impl Sub for Sum {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let (low, borrow) = self.low.overflowing_sub(other.low);
        let high = self.high.wrapping_sub(other.high).wrapping_sub(borrow.into());
        Self { count: self.count.wrapping_sub(other.count), low, high }
    }
}

impl Neg for Sum {
    type Output = Self;

    fn neg(self) -> Self {
        Self::default() - self
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<'a> FromIterator<&'a Item> for Sum {
    fn from_iter<Items: IntoIterator<Item = &'a Item>>(items: Items) -> Self {
        items.into_iter().fold(Self::default(), |sum, item| sum + Self::of(item.id))
    }
}

fn join(number: u64, rest: [u8; 32]) -> [u8; Item::BYTES] {
    let mut bytes = [0; Item::BYTES];
    bytes[..8].copy_from_slice(&number.to_be_bytes());
    bytes[8..].copy_from_slice(&rest);
    bytes
}

fn split(bytes: &[u8; Item::BYTES]) -> (u64, [u8; 32]) {
    (u64::from_be_bytes(bytes.as_chunks().0[0]), bytes[8..].as_chunks().0[0])
}
