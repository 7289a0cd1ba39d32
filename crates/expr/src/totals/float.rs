//! The exact sum of floats, as one wide integer whose unit is the least double, 2^-1074.

use sluicedb_rows::ColumnType;

use super::varint;
use crate::{Error, Result};

/// Room for the greatest double times the greatest count, with a sign.
const LIMBS: usize = 35;
const UNIT_EXPONENT: i32 = -1074;
/// How much smaller than a group's first value others may be and still be added in `near`.
const NEAR_MARGIN_BITS: u32 = 24;

/// Two's complement, lowest limb first.
type Limbs = [u64; LIMBS];

/// Most groups hold values of like size, so the full width is allocated only once it is needed.
#[derive(Clone, Debug, Default)]
pub(super) struct FloatSum {
    near: i128,
    near_position: u32,
    far: Option<Box<Limbs>>,
    /// How many of NaN, infinity and minus infinity there are.
    specials: [i64; 3],
}

impl FloatSum {
    #[inline]
    pub(super) fn add(&mut self, value: f64, weight: i64) {
        if !value.is_finite() {
            let kind = usize::from(!value.is_nan()) + usize::from(value < 0.0);
            self.specials[kind] = self.specials[kind].wrapping_add(weight);
            return;
        }
        let exponent = (value.to_bits() >> 52) as u32 & 0x7ff;
        let mantissa = (value.to_bits() & ((1 << 52) - 1) | u64::from(exponent != 0) << 52) as i64;
        let signed = if value < 0.0 { -mantissa } else { mantissa };
        let amount = i128::from(signed) * i128::from(weight);
        self.add_at(amount, exponent.saturating_sub(1));
    }

    /// Adds each once. Values of like size are first added among themselves, which is faster.
    pub(super) fn add_all(&mut self, values: &[f64]) {
        let exponent = |value: f64| (value.to_bits() >> 52) as u32 & 0x7ff;
        // 53 bits of mantissa, 62 of shift and 10 of count fit in 128.
        for chunk in values.chunks(1 << 10) {
            let (least, greatest) = chunk.iter().fold((0x7ff, 0), |(least, greatest), &own| {
                let smallest = if own == 0.0 { 0x7ff } else { exponent(own) };
                (smallest.min(least), exponent(own).max(greatest))
            });
            if least == 0 || greatest == 0x7ff || greatest.saturating_sub(least) > 62 {
                chunk.iter().for_each(|&own| self.add(own, 1));
                continue;
            }
            let amount = |&own: &f64| {
                let mantissa =
                    (own.to_bits() & ((1 << 52) - 1) | u64::from(own != 0.0) << 52) as i64;
                let signed = if own < 0.0 { -mantissa } else { mantissa };
                i128::from(signed) * i128::from(1_i64 << exponent(own).saturating_sub(least))
            };
            self.add_at(chunk.iter().map(amount).sum(), least - 1);
        }
    }

    /// Adds `amount * 2^position` units.
    #[inline]
    fn add_at(&mut self, amount: i128, position: u32) {
        if amount == 0 {
            return;
        }
        let zeros = amount.trailing_zeros();
        let (amount, position) = (amount >> zeros, position + zeros);
        let headroom = amount.unsigned_abs().leading_zeros() - 1;
        if self.near == 0 {
            // A short mantissa such as that of 1.0 leaves room for a full one below it.
            let margin = headroom.saturating_sub(127 - 53 - NEAR_MARGIN_BITS);
            self.near_position = position.saturating_sub(margin);
        }
        let near = position
            .checked_sub(self.near_position)
            .filter(|&shift| shift <= headroom)
            .and_then(|shift| self.near.checked_add(amount << shift));
        match near {
            Some(near) => self.near = near,
            None => {
                let far = self.far.get_or_insert_with(|| Box::new([0; LIMBS]));
                add_to_limbs(far, amount, position);
            }
        }
    }

    fn limbs(&self) -> Limbs {
        let mut limbs = self.far.as_deref().copied().unwrap_or([0; LIMBS]);
        add_to_limbs(&mut limbs, self.near, self.near_position);
        limbs
    }

    /// Writes the number of limbs of the magnitude, negated for a negative sum and doubled, plus one
    /// if the special counts follow; then the place of the first limb, and the limbs.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let (is_negative, limbs) = magnitude(self.limbs());
        let start = limbs.iter().position(|&limb| limb != 0).unwrap_or(0);
        let end = limbs.iter().rposition(|&limb| limb != 0);
        let used = &limbs[start..end.map_or(0, |last| last + 1)];
        let length = used.len() as i64 * if is_negative { -1 } else { 1 };
        let has_specials = self.specials != [0; 3];
        varint::write(length * 2 + i64::from(has_specials), out);
        if has_specials {
            self.specials.iter().for_each(|&n| varint::write(n, out));
        }
        varint::write(start as u8, out);
        out.extend(used.iter().flat_map(|limb| limb.to_le_bytes()));
    }

    pub(super) fn merge(&mut self, input: &mut &[u8]) -> Result<()> {
        let header: i16 = varint::read(input)?;
        if header & 1 == 1 {
            for count in &mut self.specials {
                *count = count.wrapping_add(varint::read(input)?);
            }
        }
        let length = header >> 1;
        let start = u32::from(varint::read::<u8>(input)?);
        let end = start + u32::from(length.unsigned_abs());
        if end > LIMBS as u32 {
            return Err(varint::damaged());
        }
        // The highest limb goes first, so that `near` is placed to hold the whole sum.
        let bytes = input.split_off(..8 * (end - start) as usize);
        let (limbs, _) = bytes.ok_or_else(varint::damaged)?.as_chunks::<8>();
        for (place, &limb) in (start..end).zip(limbs).rev() {
            let amount = i128::from(u64::from_le_bytes(limb)) * i128::from(length.signum());
            self.add_at(amount, place * 64);
        }
        Ok(())
    }

    /// The nearest value of a float type.
    pub(super) fn round(&self, column_type: ColumnType) -> Result<f64> {
        match self.specials.map(|count| count != 0) {
            [true, ..] | [_, true, true] => return Ok(f64::NAN),
            [_, true, _] => return Ok(f64::INFINITY),
            [_, _, true] => return Ok(f64::NEG_INFINITY),
            _ => {}
        }
        let (is_negative, limbs) = magnitude(self.limbs());
        let Some(top) = limbs.iter().rposition(|&limb| limb != 0) else {
            return Ok(0.0);
        };
        // Two limbs hold over 64 bits, so the lowest can stand for all below without moving a tie.
        let low = top.max(1) - 1;
        let inexact = limbs[..low].iter().any(|&limb| limb != 0);
        let head = u128::from(limbs[low + 1]) << 64 | u128::from(limbs[low]) | u128::from(inexact);
        let is_real = column_type == ColumnType::Real;
        // Halving keeps the greatest heads from rounding to a real's infinity.
        let rounded = if is_real {
            f64::from((head >> 1 | head & 1) as f32) * 2.0
        } else {
            head as f64
        };
        let exponent = low as i32 * 64 + UNIT_EXPONENT;
        let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
        let value = rounded * power(exponent / 2) * power(exponent - exponent / 2);
        if value.is_infinite() || is_real && (value as f32).is_infinite() {
            return Err(Error::out_of_range(column_type));
        }
        Ok(if is_negative { -value } else { value })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.far.as_ref().map_or(0, |_| size_of::<Limbs>())
    }
}

fn add_to_limbs(limbs: &mut Limbs, amount: i128, position: u32) {
    let shift = position % 64;
    // The lowest limb takes the low bits; the rest, sign and all, is carried upwards.
    let mut addend = (amount as u64) << shift;
    let mut rest = amount >> (64 - shift);
    let mut carry = false;
    for limb in limbs.iter_mut().skip(position as usize / 64) {
        let sum = u128::from(*limb) + u128::from(addend) + u128::from(carry);
        (*limb, carry) = (sum as u64, sum >> 64 != 0);
        if rest == -i128::from(carry) {
            break;
        }
        (addend, rest) = (rest as u64, rest >> 64);
    }
}

fn magnitude(mut limbs: Limbs) -> (bool, Limbs) {
    let is_negative = limbs[LIMBS - 1] >> 63 == 1;
    if is_negative {
        limbs = limbs.map(|limb| !limb);
        add_to_limbs(&mut limbs, 1, 0);
    }
    (is_negative, limbs)
}
