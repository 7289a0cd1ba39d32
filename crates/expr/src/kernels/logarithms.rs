//! Logarithms and powers of `NUMERIC`, computed with far more digits than a result has.

use std::sync::LazyLock;

use datafusion::arrow::array::ArrayRef;
use num_bigint::{BigInt, Sign};

use super::Call;
use super::math::{check_logarithm, complex_power, negative_power_of_zero};
use crate::function::Math;
use crate::numeric::{pow10, scale_of};
use crate::{Error, Result};

/// Numbers here count units of two to the minus this.
const BITS: u64 = 320;
/// Beyond this either way, an exponential has no digit that a `NUMERIC` holds.
const EXPONENT_MAX: u32 = 100;

static LN_2: LazyLock<BigInt> = LazyLock::new(|| ln_near_one(&whole(2)));
static LN_10: LazyLock<BigInt> = LazyLock::new(|| ln(whole(10)));

pub(super) fn compute(function: Math, call: &Call) -> Result<ArrayRef> {
    let argument = |place: usize| {
        let (units, one) = (
            call.values[place].exact(),
            pow10(scale_of(call.types[place])),
        );
        move |row| (BigInt::from(units(row)) << BITS) / one
    };
    let (first, last) = (argument(0), argument(call.values.len() - 1));
    let checked_ln = |value: BigInt| check_logarithm(value.cmp(&BigInt::ZERO)).map(|()| ln(value));
    call.exact(|row| {
        let result = match function {
            Math::Exp => exp(first(row)),
            Math::Ln => checked_ln(first(row))?,
            Math::Log10 => (checked_ln(first(row))? << BITS) / &*LN_10,
            Math::Log => {
                let (base, value) = (checked_ln(first(row))?, checked_ln(last(row))?);
                (value << BITS)
                    .checked_div(&base)
                    .ok_or_else(Error::division_by_zero)?
            }
            _ => power(first(row), &last(row))?,
        };
        let (sign, size) = (result * pow10(scale_of(call.result))).into_parts();
        let rounded = BigInt::from_biguint(sign, ((size >> (BITS - 1)) + 1_u8) >> 1_u8);
        i128::try_from(rounded).map_err(|_| call.out_of_range())
    })
}

fn whole(value: u32) -> BigInt {
    BigInt::from(value) << BITS
}

fn power(base: BigInt, exponent: &BigInt) -> Result<BigInt> {
    let zeros = exponent.trailing_zeros().unwrap_or(u64::MAX);
    let raised = |size: BigInt| exp((ln(size) * exponent) >> BITS);
    match (base.sign(), exponent.sign()) {
        (_, Sign::NoSign) => Ok(whole(1)),
        (Sign::NoSign, Sign::Minus) => Err(negative_power_of_zero()),
        (Sign::NoSign, _) => Ok(base),
        (Sign::Plus, _) => Ok(raised(base)),
        _ if zeros < BITS => Err(complex_power()),
        _ if zeros == BITS => Ok(-raised(-base)),
        _ => Ok(raised(-base)),
    }
}

fn ln(positive: BigInt) -> BigInt {
    let doublings = positive.bits() as i64 - 1 - BITS as i64;
    ln_near_one(&shifted(positive, -doublings)) + &*LN_2 * doublings
}

/// From 1 to 2, by the series of `2 artanh((x - 1) / (x + 1))`.
fn ln_near_one(value: &BigInt) -> BigInt {
    let mut power = ((value - whole(1)) << BITS) / (value + whole(1));
    let square = (&power * &power) >> BITS;
    let (mut sum, mut odd) = (BigInt::ZERO, 1_u32);
    while power != BigInt::ZERO {
        sum += &power / odd;
        (power, odd) = ((power * &square) >> BITS, odd + 2);
    }
    sum << 1_u8
}

fn exp(value: BigInt) -> BigInt {
    let value = value.clamp(-whole(EXPONENT_MAX), whole(EXPONENT_MAX));
    let doublings = i64::try_from(&value / &*LN_2).expect("the value is clamped");
    let rest = value - &*LN_2 * doublings;
    let (mut sum, mut term, mut count) = (BigInt::ZERO, whole(1), 1_u32);
    while term != BigInt::ZERO {
        sum += &term;
        (term, count) = (term * &rest / whole(count), count + 1);
    }
    shifted(sum, doublings)
}

fn shifted(value: BigInt, doublings: i64) -> BigInt {
    (value << doublings.max(0)) >> (-doublings).max(0)
}
