//! Rounding, roots, powers, logarithms and angles.

use std::cmp::Ordering;

use datafusion::arrow::array::ArrayRef;
use num_bigint::{BigInt, BigUint};
use sluicedb_rows::ColumnType;

use super::arithmetic::checked_float;
use super::histogram::width_bucket;
use super::{Call, logarithms};
use crate::coercion::{is_float, is_integer};
use crate::function::{Math, Rounding};
use crate::numeric::{MAX_DIGITS, divide_rounding, pow10, rescaler, scale_of};
use crate::{Error, Result};

/// Powers of a numeric are computed with all their digits, which takes too long beyond this.
const EXPONENT_MAX: u32 = 10_000;
const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;

pub(super) fn round(rounding: Rounding, call: &Call) -> Result<ArrayRef> {
    if call.result == ColumnType::Double {
        let value = call.values[0].floats();
        let round = match rounding {
            Rounding::Round => f64::round_ties_even,
            Rounding::Trunc => f64::trunc,
            Rounding::Ceil => f64::ceil,
            Rounding::Floor => f64::floor,
        };
        return call.floats(|row| Ok(round(value(row))));
    }
    let units = call.values[0].exact();
    let places = call.values.get(1).map(|places| places.exact());
    let (from, to) = (scale_of(call.types[0]), scale_of(call.result));
    call.exact(|row| {
        let places = places.as_ref().map_or(0, |places| places(row));
        let dropped = (i128::from(from) - places).max(0);
        if dropped > MAX_DIGITS.into() {
            return Ok(0);
        }
        let (units, dropped) = (units(row), dropped as u8);
        let step = pow10(dropped);
        let steps = match rounding {
            Rounding::Round => divide_rounding(units, step),
            Rounding::Trunc => units / step,
            Rounding::Ceil => -(-units).div_euclid(step),
            Rounding::Floor => units.div_euclid(step),
        };
        let kept = from.saturating_sub(dropped);
        let zeros = pow10(dropped.saturating_sub(from));
        Ok(rescaler(kept, to)(steps.saturating_mul(zeros)))
    })
}

pub(super) fn compute(function: Math, call: &Call) -> Result<ArrayRef> {
    if function == Math::Pi {
        return call.floats(|_| Ok(std::f64::consts::PI));
    }
    match function {
        Math::WidthBucket => return width_bucket(call),
        _ if is_float(call.result) => {}
        Math::Abs | Math::Sign | Math::Sqrt => return exact(function, call),
        Math::Power if is_integer(call.types[1]) => return exact(function, call),
        _ => return logarithms::compute(function, call),
    }
    let (value, last) = (
        call.values[0].floats(),
        call.values[call.values.len() - 1].floats(),
    );
    let out_of_domain = || Err(Error::new("input is out of range"));
    call.floats(|row| match (function, value(row)) {
        (Math::Power, base) => power(base, last(row)),
        (Math::Abs, x) => Ok(x.abs()),
        (Math::Sign, x) => Ok(f64::from(i8::from(x > 0.0) - i8::from(x < 0.0))),
        (Math::Sqrt, x) if x < 0.0 => Err(negative_root()),
        (Math::Sqrt, x) => Ok(x.sqrt()),
        (Math::Exp, x) => checked_float(x.exp(), x.is_infinite(), x.is_infinite()),
        (Math::Degrees, x) => checked_float(x / RADIANS_PER_DEGREE, x.is_infinite(), x == 0.0),
        (Math::Radians, x) => checked_float(x * RADIANS_PER_DEGREE, x.is_infinite(), x == 0.0),
        (Math::Sin | Math::Cos | Math::Tan, x) if x.is_infinite() => out_of_domain(),
        (Math::Asin | Math::Acos, x) if x.abs() > 1.0 => out_of_domain(),
        (Math::Sin, x) => Ok(x.sin()),
        (Math::Cos, x) => Ok(x.cos()),
        (Math::Tan, x) => Ok(x.tan()),
        (Math::Asin, x) => Ok(x.asin()),
        (Math::Acos, x) => Ok(x.acos()),
        (Math::Atan, x) => Ok(x.atan()),
        (Math::Atan2, y) => Ok(y.atan2(last(row))),
        (_, x) => {
            x.partial_cmp(&0.0).map_or(Ok(()), check_logarithm)?;
            Ok(if function == Math::Ln {
                x.ln()
            } else {
                x.log10()
            })
        }
    })
}

/// Takes how the argument compares with zero.
pub(super) fn check_logarithm(sign: Ordering) -> Result<()> {
    match sign {
        Ordering::Equal => Err(Error::new("cannot take logarithm of zero")),
        Ordering::Less => Err(Error::new("cannot take logarithm of a negative number")),
        Ordering::Greater => Ok(()),
    }
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(negative_power_of_zero());
    }
    if base < 0.0 && !exponent.is_nan() && exponent.floor() != exponent {
        return Err(complex_power());
    }
    let infinite = base.is_infinite() || exponent.is_infinite();
    checked_float(base.powf(exponent), infinite, infinite || base == 0.0)
}

fn exact(function: Math, call: &Call) -> Result<ArrayRef> {
    let units = call.values[0].exact();
    let from = u32::from(scale_of(call.types[0]));
    let to = u32::from(scale_of(call.result));
    let ten = |exponent: u32| BigUint::from(10_u8).pow(exponent);
    // Results are found in halves of a unit, rounded down, which is enough to round them.
    let rounded = |halves: BigUint| {
        i128::try_from(BigInt::from((halves + 1_u8) / 2_u8)).map_err(|_| call.out_of_range())
    };
    match function {
        Math::Abs => call.exact(|row| Ok(units(row).saturating_abs())),
        Math::Sign => call.exact(|row| Ok(units(row).signum())),
        Math::Sqrt => call.exact(|row| {
            let units = u128::try_from(units(row)).map_err(|_| negative_root())?;
            rounded((ten(2 * to - from) * units * 4_u8).sqrt())
        }),
        _ => {
            let exponent = call.values[1].exact();
            call.exact(|row| {
                let (base, exponent) = (units(row), exponent(row));
                if base == 0 && exponent < 0 {
                    return Err(negative_power_of_zero());
                }
                let times = u32::try_from(exponent.unsigned_abs()).ok();
                let times = times
                    .filter(|&times| times <= EXPONENT_MAX)
                    .ok_or_else(|| {
                        Error::new(format!(
                            "the exponent of a numeric is beyond {EXPONENT_MAX}"
                        ))
                    })?;
                let (over, under) = (
                    BigUint::from(base.unsigned_abs()).pow(times),
                    ten(from * times),
                );
                let (over, under) = if exponent < 0 {
                    (under, over)
                } else {
                    (over, under)
                };
                let size = rounded(over * ten(to) * 2_u8 / under)?;
                Ok(if base < 0 && times % 2 == 1 {
                    -size
                } else {
                    size
                })
            })
        }
    }
}

fn negative_root() -> Error {
    Error::new("cannot take square root of a negative number")
}

pub(super) fn negative_power_of_zero() -> Error {
    Error::new("zero raised to a negative power is undefined")
}

pub(super) fn complex_power() -> Error {
    Error::new("a negative number raised to a non-integer power yields a complex result")
}
