//! Multiplying a fixed point by adding up multiples of it that were worked out before.
//!
//! The time taken depends on the scalar, so this is for public values only.

use std::sync::LazyLock;

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::traits::Identity;
use curve25519_dalek::{EdwardsPoint, Scalar};

/// 640 KiB, for one addition to each byte of a scalar.
static BASE: LazyLock<Table> = LazyLock::new(|| Table::new(ED25519_BASEPOINT_POINT, 128));

/// `scalar` times the curve's base point.
pub(super) fn base_times(scalar: &Scalar) -> EdwardsPoint {
    BASE.sum(signed_bytes(scalar).map(i16::from))
}

/// 40 KiB, for two additions to each byte of a scalar.
pub(super) struct Multiples(Table);

impl Multiples {
    pub(super) fn of(point: EdwardsPoint) -> Self {
        Self(Table::new(point, 8))
    }

    pub(super) fn times(&self, scalar: &Scalar) -> EdwardsPoint {
        // Each byte is 16 * high + low, with both from -8 to 8.
        let bytes = signed_bytes(scalar).map(i16::from);
        let high = self.0.sum(bytes.map(|byte| (byte + 8).div_euclid(16)));
        let low = self.0.sum(bytes.map(|byte| (byte + 8).rem_euclid(16) - 8));
        doubled(high, 4) + low
    }
}

/// Row `i` holds the point times 256^i, times 1, 2, 3 and so on.
struct Table([Box<[EdwardsPoint]>; 32]);

impl Table {
    /// `width` is a power of two, 256 at most.
    fn new(mut unit: EdwardsPoint, width: usize) -> Self {
        Self(std::array::from_fn(|_| {
            let mut multiple = EdwardsPoint::identity();
            let row = (0..width).map(|_| {
                multiple += unit;
                multiple
            });
            let row = row.collect();
            unit = doubled(multiple, 8 - width.ilog2());
            row
        }))
    }

    /// The point times the number that has these digits in base 256.
    fn sum(&self, digits: [i16; 32]) -> EdwardsPoint {
        // The entries are fetched before any is added, so that their cache misses overlap.
        let entries: [_; 32] = std::array::from_fn(|row| {
            self.0[row][usize::from(digits[row].unsigned_abs()).saturating_sub(1)]
        });
        entries.iter().zip(digits).fold(EdwardsPoint::identity(), |sum, (entry, digit)| match digit
        {
            0 => sum,
            1.. => sum + entry,
            _ => sum - entry,
        })
    }
}

fn doubled(point: EdwardsPoint, times: u32) -> EdwardsPoint {
    (0..times).fold(point, |point, _| point + point)
}

/// Digits in base 256, least first. A scalar is below 2^253, so the last one carries nothing.
fn signed_bytes(scalar: &Scalar) -> [i8; 32] {
    let mut carry = false;
    scalar.to_bytes().map(|byte| {
        let (sum, overflowed) = byte.overflowing_add(carry.into());
        carry = overflowed || sum > 127;
        sum.cast_signed()
    })
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;

    use super::*;

    #[test]
    fn every_byte_with_and_without_a_carry_gives_the_librarys_product() {
        let point = EdwardsPoint::mul_base(&3_u8.into()) + EIGHT_TORSION[1];
        let multiples = Multiples::of(point);
        let starts = (0..=u8::MAX).flat_map(|byte| [(0, byte), (u8::MAX, byte)]);
        let repeating = starts.map(|(first, byte)| {
            let mut bytes = [byte; 32];
            bytes[0] = first;
            bytes[31] %= 16;
            Scalar::from_bytes_mod_order(bytes)
        });
        for scalar in repeating.chain([-Scalar::ONE]) {
            assert_eq!(base_times(&scalar), EdwardsPoint::mul_base(&scalar), "{scalar:?}");
            assert_eq!(multiples.times(&scalar), point * scalar, "{scalar:?}");
        }
    }
}
