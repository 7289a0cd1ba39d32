//! The types that functions of numbers take and give.

use sluicedb_rows::ColumnType::*;

use super::{Signature, declared, signature};
use crate::Result;
use crate::coercion::{Operand, common_type, is_accepted, is_exact, is_float, is_number, pair};
use crate::function::{Math, Rounding};
use crate::numeric::{Digits, MAX_DIGITS, numeric_type, quotient_type};

/// It leaves room for the whole digits of any natural logarithm.
const SCALE_MAX: u8 = 36;

pub(super) fn round(rounding: Rounding, operands: &[Operand]) -> Option<Signature> {
    let own = operands.first()?.column_type;
    let carry = u8::from(rounding != Rounding::Trunc);
    match (own, &operands[1..], rounding) {
        (Some(own @ Numeric { .. }), [], _) => {
            let whole = Digits::of(own)?.whole + carry;
            Some(signature([own], numeric_type(whole, 0)))
        }
        (Some(own), &[places], Rounding::Round | Rounding::Trunc) => {
            let digits = Digits::of(own).filter(|_| is_accepted(places, BigInt))?;
            let scale = places.integer().unwrap_or(digits.scale.into());
            let scale = scale.clamp(0, MAX_DIGITS.into()) as u8;
            let result = numeric_type(digits.whole + carry, scale);
            Some(signature([own, BigInt], result))
        }
        _ => declared(operands, &[Double], 0, Double),
    }
}

pub(super) fn mathematical(math: Math, operands: &[Operand]) -> Result<Option<Signature>> {
    let known = || operands.iter().filter_map(|operand| operand.column_type);
    let is_numeric = known().any(|own| matches!(own, Numeric { .. })) && !known().any(is_float);
    let rounded = |first| Some(quotient_type(0, Digits::of(first)?.scale.min(SCALE_MAX)));
    let only = known().next().filter(|_| operands.len() == 1);
    Ok(match (math, only, operands) {
        (Math::Pi, ..) => declared(operands, &[], 0, Double),
        (Math::Abs, Some(own), _) if is_number(own) => Some(signature([own], own)),
        (Math::Power, ..) if !is_numeric => declared(operands, &[Double; 2], 0, Double),
        (Math::Power | Math::Log, _, &[a, b]) => {
            let (a, b) = pair(a, b)?;
            let result = rounded(a).filter(|_| is_exact(b));
            result.map(|result| signature([a, b], result))
        }
        (Math::Power | Math::Log, ..) => None,
        (Math::Atan2, ..) => declared(operands, &[Double; 2], 0, Double),
        (Math::WidthBucket, _, &[value, low, high, count]) if is_numeric => {
            let own = common_type("width_bucket", &[value, low, high])?;
            (is_exact(own) && is_accepted(count, BigInt))
                .then(|| signature([own, own, own, BigInt], Integer))
        }
        (Math::WidthBucket, ..) => {
            declared(operands, &[Double, Double, Double, BigInt], 0, Integer)
        }
        (Math::Sign, Some(own), _) if is_numeric => Some(signature([own], numeric_type(1, 0))),
        (Math::Sqrt, Some(own), _) if is_numeric => Digits::of(own)
            .map(|digits| signature([own], quotient_type(digits.whole / 2 + 1, digits.scale))),
        (Math::Exp | Math::Ln | Math::Log10, Some(own), _) if is_numeric => {
            rounded(own).map(|result| signature([own], result))
        }
        _ => declared(operands, &[Double], 0, Double),
    })
}
