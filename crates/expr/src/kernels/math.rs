//! Rounding, roots, powers and logarithms.

use datafusion::arrow::array::ArrayRef;
use num_bigint::{BigInt, BigUint};
use sluicedb_rows::ColumnType;

use super::Call;
use super::arithmetic::checked_float;
use crate::coercion::is_float;
use crate::function::{Math, Rounding};
use crate::numeric::{MAX_DIGITS, divide_rounding, pow10, rescaler, scale_of};
use crate::{Error, Result};

/// Powers of a numeric are computed with all their digits, which takes too long beyond this.
const EXPONENT_MAX: u32 = 10_000;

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
    if !is_float(call.result) {
        return exact(function, call);
    }
    let value = call.values[0].floats();
    let exponent = call.values.get(1).map(|exponent| exponent.floats());
    call.floats(|row| match (function, value(row), &exponent) {
        (_, base, Some(exponent)) => power(base, exponent(row)),
        (Math::Abs, x, _) => Ok(x.abs()),
        (Math::Sign, x, _) => Ok(f64::from(i8::from(x > 0.0) - i8::from(x < 0.0))),
        (Math::Sqrt, x, _) if x < 0.0 => Err(negative_root()),
        (Math::Sqrt, x, _) => Ok(x.sqrt()),
        (Math::Exp, x, _) => checked_float(x.exp(), x.is_infinite(), x.is_infinite()),
        (_, 0.0, _) => Err(Error::new("cannot take logarithm of zero")),
        (_, x, _) if x < 0.0 => Err(Error::new("cannot take logarithm of a negative number")),
        (Math::Ln, x, _) => Ok(x.ln()),
        (_, x, _) => Ok(x.log10()),
    })
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(negative_power_of_zero());
    }
    if base < 0.0 && !exponent.is_nan() && exponent.floor() != exponent {
        return Err(Error::new(
            "a negative number raised to a non-integer power yields a complex result",
        ));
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

fn negative_power_of_zero() -> Error {
    Error::new("zero raised to a negative power is undefined")
}
