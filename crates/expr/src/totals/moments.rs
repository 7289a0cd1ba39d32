//! The exact sums of values and of their squares, from which variance and deviation follow.

use num_bigint::{BigInt, BigUint};
use sluicedb_rows::ColumnType;

use super::varint;
use crate::AggregateFunction::{self, StddevPop, StddevSamp, VarSamp};
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(super) struct Moments {
    /// The unit of `sum` is two to this power, and that of `squares` is the square of that.
    exponent: i32,
    sum: BigInt,
    squares: BigInt,
    /// How many values are NaN or infinite.
    specials: i64,
}

impl Moments {
    pub(super) fn add_float(&mut self, value: f64, weight: i64) {
        if !value.is_finite() {
            self.specials = self.specials.wrapping_add(weight);
        } else if value != 0.0 {
            let biased = (value.to_bits() >> 52) as i32 & 0x7ff;
            let mantissa = value.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
            let zeros = mantissa.trailing_zeros();
            let units = i128::from(mantissa >> zeros) * value.signum() as i128;
            self.add(units, biased.max(1) - 1075 + zeros as i32, weight);
        }
    }

    /// Adds `units * 2^exponent`.
    pub(super) fn add(&mut self, units: i128, exponent: i32, weight: i64) {
        let shift = self.align(exponent);
        let narrow = || {
            let units = units.checked_mul(2_i128.checked_pow(shift)?)?;
            let amount = units.checked_mul(weight.into())?;
            Some((amount, amount.checked_mul(units)?))
        };
        if let Some((amount, square)) = narrow() {
            self.sum += amount;
            self.squares += square;
        } else {
            let amount = BigInt::from(units) * weight;
            self.squares += (&amount * units) << (2 * shift);
            self.sum += amount << shift;
        }
    }

    /// Makes the unit at most `2^exponent`, and tells by how many bits it is smaller.
    fn align(&mut self, exponent: i32) -> u32 {
        if exponent < self.exponent {
            let shift = self.exponent.abs_diff(exponent);
            self.sum <<= shift;
            self.squares <<= 2 * shift;
            self.exponent = exponent;
        }
        self.exponent.abs_diff(exponent)
    }

    /// Writes the sums in the greatest unit that holds them.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let of_squares = self.squares.trailing_zeros().map(|zeros| zeros / 2);
        let spare = of_squares
            .into_iter()
            .chain(self.sum.trailing_zeros())
            .min();
        varint::write(self.specials, out);
        varint::write(spare.map_or(0, |bits| self.exponent + bits as i32), out);
        let spare = spare.unwrap_or(0);
        for number in [&self.sum >> spare, &self.squares >> (2 * spare)] {
            let bytes = number.to_signed_bytes_le();
            varint::write(bytes.len() as u64, out);
            out.extend(bytes);
        }
    }

    pub(super) fn merge(&mut self, input: &mut &[u8]) -> Result<()> {
        self.specials = self.specials.wrapping_add(varint::read(input)?);
        let shift = self.align(varint::read::<i16>(input)?.into());
        for (number, shift) in [(&mut self.sum, shift), (&mut self.squares, 2 * shift)] {
            let length: usize = varint::read(input)?;
            let bytes = input.split_off(..length).ok_or_else(varint::damaged)?;
            *number += BigInt::from_signed_bytes_le(bytes) << shift;
        }
        Ok(())
    }

    /// The variance as a dividend and a divisor. There must be enough values for the function.
    fn variance(&self, function: AggregateFunction, count: i64) -> (BigUint, BigUint) {
        let dividend = &self.squares * count - &self.sum * &self.sum;
        let divisor = BigInt::from(count) * (i128::from(count) - i128::from(is_sample(function)));
        let (dividend, divisor) = (dividend.into_parts().1, divisor.into_parts().1);
        match 2 * self.exponent {
            shift @ 0.. => (dividend << shift, divisor),
            shift => (dividend, divisor << -shift),
        }
    }

    /// The result for exact values, in units of its own scale, rounded half up.
    pub(super) fn units(
        &self,
        function: AggregateFunction,
        count: i64,
        [own_scale, result_scale]: [u8; 2],
    ) -> Option<i128> {
        let (dividend, divisor) = self.variance(function, count);
        let ten_to = |power: u8| BigUint::from(10_u8).pow(power.into());
        let divisor = divisor * ten_to(2 * own_scale);
        let doubled = if is_root(function) {
            (dividend * ten_to(2 * result_scale) * 4_u8 / divisor).sqrt()
        } else {
            dividend * ten_to(result_scale) * 2_u8 / divisor
        };
        ((doubled + 1_u8) >> 1_u8).try_into().ok()
    }

    pub(super) fn float(&self, function: AggregateFunction, count: i64) -> Result<f64> {
        if self.specials != 0 {
            return Ok(f64::NAN);
        }
        let (dividend, divisor) = self.variance(function, count);
        // A quotient of some 100 bits, whose lowest stands for all that follow. The shift is even.
        let shift = (100 + divisor.bits() as i32 - dividend.bits() as i32) & !1;
        let (dividend, divisor) = (dividend << shift.max(0), divisor << (-shift).max(0));
        let is_inexact = &dividend % &divisor != BigUint::ZERO;
        let head = u128::try_from(dividend / divisor).expect("the quotient has about 100 bits");
        let head = (head | u128::from(is_inexact)) as f64;
        let (head, exponent) = match is_root(function) {
            true => (head.sqrt(), -shift / 2),
            false => (head, -shift),
        };
        let power =
            |exponent: i32| f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52);
        let value = head * power(exponent / 2) * power(exponent - exponent / 2);
        if value.is_infinite() {
            return Err(Error::out_of_range(ColumnType::Double));
        }
        Ok(value)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        (self.sum.bits() + self.squares.bits()) as usize / 8
    }
}

pub(super) fn is_sample(function: AggregateFunction) -> bool {
    matches!(function, VarSamp | StddevSamp)
}

fn is_root(function: AggregateFunction) -> bool {
    matches!(function, StddevSamp | StddevPop)
}
