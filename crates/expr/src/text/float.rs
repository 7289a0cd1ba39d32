//! Floats in the fewest digits that read back as the same value.

use std::fmt::{self, LowerExp, Write};
use std::str::FromStr;

use num_bigint::BigUint;

pub(super) trait Float: Copy + PartialEq + LowerExp + FromStr + Into<f64> {
    /// Digits that always survive. From this power of ten on, an exponent is shown.
    const DIGITS: i32;
    const MANTISSA_BITS: u64;
}

impl Float for f32 {
    const DIGITS: i32 = 6;
    const MANTISSA_BITS: u64 = 24;
}

impl Float for f64 {
    const DIGITS: i32 = 15;
    const MANTISSA_BITS: u64 = 53;
}

pub(super) fn write<F: Float>(value: F, out: &mut String) -> fmt::Result {
    let wide: f64 = value.into();
    if wide.is_nan() {
        return out.write_str("NaN");
    }
    if wide.is_sign_negative() {
        out.push('-');
    }
    if wide.is_infinite() {
        return out.write_str("Infinity");
    }
    let (digits, exponent) = shortest(value);
    let (first, rest) = digits.split_at(1);
    let whole = exponent.unsigned_abs() as usize + 1;
    if !(-4..F::DIGITS).contains(&exponent) {
        let point = if rest.is_empty() { "" } else { "." };
        write!(out, "{first}{point}{rest}e{exponent:+03}")
    } else if exponent < 0 {
        write!(out, "0.{}{digits}", &"000"[..whole - 2])
    } else if digits.len() <= whole {
        write!(out, "{digits:0<whole$}")
    } else {
        write!(out, "{}.{}", &digits[..whole], &digits[whole..])
    }
}

/// The digits, and the power of ten of the first.
///
/// Unlike Rust, PostgreSQL ends on the even digit where two are as close, and never writes a number
/// halfway between two floats.
fn shortest<F: Float>(value: F) -> (String, i32) {
    let fewest = split(&format!("{value:e}"));
    let is_usable = |(digits, exponent): &(String, i32)| !is_halfway::<F>(digits, *exponent);
    if fewest.0.len() < F::DIGITS as usize && is_usable(&fewest) {
        return fewest;
    }
    let nearest = |length: usize| {
        let text = format!("{value:.*e}", length - 1);
        let reads_back = text.parse().is_ok_and(|read: F| read == value);
        reads_back.then(|| split(&text)).filter(is_usable)
    };
    nearest(fewest.0.len())
        .or_else(|| is_usable(&fewest).then(|| fewest.clone()))
        .or_else(|| (fewest.0.len() + 1..=17).find_map(nearest))
        .unwrap_or(fewest)
}

fn split(scientific: &str) -> (String, i32) {
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    let digits = mantissa.chars().filter(char::is_ascii_digit).collect();
    (digits, exponent.parse().unwrap_or(0))
}

/// Whether a whole number needs exactly one bit more than the float has.
fn is_halfway<F: Float>(digits: &str, exponent: i32) -> bool {
    let zeros = u32::try_from(exponent + 1 - digits.len() as i32);
    let (Ok(zeros @ ..=23), Ok(digits), true) =
        (zeros, digits.parse::<u64>(), exponent > F::DIGITS)
    else {
        return false;
    };
    let number = BigUint::from(5_u8).pow(zeros) * digits;
    number.bits() - number.trailing_zeros().unwrap_or(0) == F::MANTISSA_BITS + 1
}
