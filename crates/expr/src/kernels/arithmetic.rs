//! The arithmetic operators. Exact types are computed in 128 bits or more, then checked.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::i256;
use sluicedb_rows::ColumnType;

use super::Call;
use crate::calendar::MICROS_PER_DAY;
use crate::coercion::is_float;
use crate::function::Arithmetic::{self, Add, Divide, Multiply, Remainder, Subtract};
use crate::function::Bitwise;
use crate::interval::Interval;
use crate::numeric::{pow10, scale_of, shifted_quotient};
use crate::{Error, Result};

pub(super) fn binary(operator: Arithmetic, call: &Call) -> Result<ArrayRef> {
    match call.result {
        ColumnType::Numeric { scale, .. } => numerics(operator, scale, call),
        ColumnType::Interval => intervals(operator, call),
        result if is_float(result) => floats(operator, call),
        _ if call.types.contains(&ColumnType::Interval) => moved(operator, call),
        _ => integers(operator, call),
    }
}

#[inline]
fn nonzero(divisor: i128) -> Result<i128> {
    match divisor {
        0 => Err(Error::division_by_zero()),
        _ => Ok(divisor),
    }
}

/// Also days added to dates and times to midnights.
fn integers(operator: Arithmetic, call: &Call) -> Result<ArrayRef> {
    let (a, b) = (call.values[0].exact(), call.values[1].exact());
    match operator {
        Add => call.exact(|row| Ok(a(row) + b(row))),
        Subtract => call.exact(|row| Ok(a(row) - b(row))),
        Multiply => call.exact(|row| Ok(a(row).saturating_mul(b(row)))),
        Divide => call.exact(|row| Ok(a(row) / nonzero(b(row))?)),
        Remainder => call.exact(|row| Ok(a(row) % nonzero(b(row))?)),
    }
}

fn numerics(operator: Arithmetic, scale: u8, call: &Call) -> Result<ArrayRef> {
    let (a, b) = (call.values[0].exact(), call.values[1].exact());
    let (a_scale, b_scale) = (scale_of(call.types[0]), scale_of(call.types[1]));
    let (a_factor, b_factor) = (pow10(scale - a_scale), pow10(scale - b_scale));
    // An operand may pass 128 bits at the common scale although the result does not.
    let narrow = |a: i128, b: i128| a.checked_mul(a_factor).zip(b.checked_mul(b_factor));
    let wide = |units, factor| i256::from_i128(units) * i256::from_i128(factor);
    let sum = |a, b| match narrow(a, b) {
        Some((a, b)) => a.checked_add(b),
        None => (wide(a, a_factor) + wide(b, b_factor)).to_i128(),
    };
    let remainder = |a, b| match narrow(a, b) {
        Some((a, b)) => a.checked_rem(b),
        None => (wide(a, a_factor) % wide(b, b_factor)).to_i128(),
    };
    let fitted = |units: Option<i128>| units.ok_or_else(|| call.out_of_range());
    match operator {
        Add => call.exact(|row| fitted(sum(a(row), b(row)))),
        Subtract => call.exact(|row| fitted(sum(a(row), b(row).saturating_neg()))),
        Multiply if scale < a_scale + b_scale => {
            let dropped = pow10(a_scale + b_scale - scale);
            call.exact(|row| fitted(shifted_quotient(wide(a(row), b(row)), 0, dropped)))
        }
        Multiply => call.exact(|row| fitted(a(row).checked_mul(b(row)))),
        Divide => call.exact(|row| {
            let (dividend, shift) = (i256::from_i128(a(row)), scale - a_scale + b_scale);
            fitted(shifted_quotient(dividend, shift, nonzero(b(row))?))
        }),
        Remainder => call.exact(|row| fitted(remainder(a(row), nonzero(b(row))?))),
    }
}

/// A double has the bits to spare that rounding a result on to a real loses nothing.
fn floats(operator: Arithmetic, call: &Call) -> Result<ArrayRef> {
    let (a, b) = (call.values[0].floats(), call.values[1].floats());
    call.floats(|row| {
        let (a, b) = (a(row), b(row));
        let (value, may_be_zero) = match operator {
            Add => (a + b, true),
            Subtract => (a - b, true),
            Multiply => (a * b, a == 0.0 || b == 0.0),
            _ if b == 0.0 && !a.is_nan() => return Err(Error::division_by_zero()),
            _ => (a / b, a == 0.0 || b.is_infinite()),
        };
        checked_float(value, a.is_infinite() || b.is_infinite(), may_be_zero)
    })
}

#[inline]
pub(super) fn checked_float(value: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    if value.is_infinite() && !may_be_infinite {
        return Err(Error::out_of_range(ColumnType::Double));
    }
    if value == 0.0 && !may_be_zero {
        return Err(Error::underflow());
    }
    Ok(value)
}

fn signed(operator: Arithmetic, interval: Interval) -> Interval {
    if operator == Subtract {
        -interval
    } else {
        interval
    }
}

fn intervals(operator: Arithmetic, call: &Call) -> Result<ArrayRef> {
    let (a, b) = (&call.values[0], &call.values[1]);
    match (call.types[0], call.types[1]) {
        (ColumnType::Interval, ColumnType::Interval) => {
            let (a, b) = (a.intervals(), b.intervals());
            call.intervals(|row| Ok(a(row) + signed(operator, b(row))))
        }
        (left @ ColumnType::Double, _) | (left, ColumnType::Double) => {
            let (interval, factor) = if left == ColumnType::Double {
                (b, a)
            } else {
                (a, b)
            };
            let (interval, factor) = (interval.intervals(), factor.floats());
            call.intervals(|row| match factor(row) {
                factor if operator == Multiply => interval(row).scale(|part| part * factor),
                0.0 => Err(Error::division_by_zero()),
                divisor => interval(row).scale(|part| part / divisor),
            })
        }
        (left, _) => {
            let (a, b) = (a.exact(), b.exact());
            call.intervals(|row| {
                let micros = a(row) - b(row);
                Ok(match left {
                    ColumnType::Time => Interval::new(0, 0, micros),
                    _ => Interval::new(0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY),
                })
            })
        }
    }
}

/// A time or timestamp, moved by an interval.
fn moved(operator: Arithmetic, call: &Call) -> Result<ArrayRef> {
    let place = usize::from(call.types[0] == ColumnType::Interval);
    let (start, interval) = (
        call.values[place].exact(),
        call.values[1 - place].intervals(),
    );
    call.exact(|row| {
        let interval = signed(operator, interval(row));
        Ok(match call.result {
            ColumnType::Time => (start(row) + interval.micros()).rem_euclid(MICROS_PER_DAY),
            _ => interval.after(start(row), call.zone),
        })
    })
}

pub(super) fn negate(call: &Call) -> Result<ArrayRef> {
    let value = &call.values[0];
    if call.result == ColumnType::Interval {
        let value = value.intervals();
        call.intervals(|row| Ok(-value(row)))
    } else if is_float(call.result) {
        let value = value.floats();
        call.floats(|row| Ok(-value(row)))
    } else {
        let value = value.exact();
        call.exact(|row| Ok(value(row).saturating_neg()))
    }
}

pub(super) fn bitwise(operator: Bitwise, call: &Call) -> Result<ArrayRef> {
    let (a, b) = (call.values[0].exact(), call.values[1].exact());
    call.exact(|row| {
        Ok(match operator {
            Bitwise::And => a(row) & b(row),
            Bitwise::Or => a(row) | b(row),
            Bitwise::Xor => a(row) ^ b(row),
            // As in C: the count wraps around, and bits that leave the type are lost.
            Bitwise::ShiftLeft => match call.result {
                ColumnType::SmallInt => ((a(row) << (b(row) & 31)) as i16).into(),
                ColumnType::Integer => ((a(row) << (b(row) & 31)) as i32).into(),
                _ => ((a(row) << (b(row) & 63)) as i64).into(),
            },
            Bitwise::ShiftRight if call.result == ColumnType::BigInt => a(row) >> (b(row) & 63),
            Bitwise::ShiftRight => a(row) >> (b(row) & 31),
        })
    })
}
