//! Exact numbers: a whole number of units, each ten to the minus scale. Integers have scale 0.

use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::i256;
use sluicedb_rows::ColumnType;

use crate::calendar::{DATES, MICROS_PER_DAY, TIMESTAMPS};

pub(crate) const MAX_DIGITS: u8 = ColumnType::PRECISION_MAX;
const PRODUCT_SCALE_KEPT: u8 = 20;
const QUOTIENT_SCALE_MIN: u8 = 10;
const QUOTIENT_SCALE_WANTED: u8 = 16;

/// The digits of an exact type, before and after the point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Digits {
    pub(crate) whole: u8,
    pub(crate) scale: u8,
}

impl Digits {
    pub(crate) fn of(column_type: ColumnType) -> Option<Self> {
        let (whole, scale) = match column_type {
            ColumnType::SmallInt => (5, 0),
            ColumnType::Integer => (10, 0),
            ColumnType::BigInt => (19, 0),
            ColumnType::UnsignedBigInt => (20, 0),
            ColumnType::Numeric { precision, scale } => (precision.saturating_sub(scale), scale),
            _ => return None,
        };
        Some(Self { whole, scale })
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
        }
    }
}

/// Keeps the scale, and as many whole digits as there is room for.
pub(crate) fn numeric_type(whole: u8, scale: u8) -> ColumnType {
    let precision = whole.saturating_add(scale).clamp(1, MAX_DIGITS);
    ColumnType::Numeric { precision, scale }
}

/// A product is exact, but for one of quotients or plain `NUMERIC`s, whose decimals would crowd out
/// its whole digits. None if it has too many decimals.
pub(crate) fn product_type(x: Digits, y: Digits) -> Option<ColumnType> {
    let is_plain = |own: Digits| is_unconstrained(own.whole + own.scale, own.scale);
    let is_rounded = (is_plain(x) || is_plain(y)) && x.union(y).scale <= PRODUCT_SCALE_KEPT;
    let scale = match x.scale + y.scale {
        exact if is_rounded => exact.min(PRODUCT_SCALE_KEPT),
        exact => exact,
    };
    (scale <= MAX_DIGITS).then(|| numeric_type(x.whole + y.whole, scale))
}

/// The type of a rounded result with up to `whole` digits before the point.
pub(crate) fn quotient_type(whole: u8, least_scale: u8) -> ColumnType {
    let room = MAX_DIGITS.saturating_sub(whole);
    let scale = room.clamp(QUOTIENT_SCALE_MIN, QUOTIENT_SCALE_WANTED);
    numeric_type(MAX_DIGITS, scale.max(least_scale))
}

/// The decimals that keep the units of a number that is divided by a constant of at least ten to the
/// `magnitude`, as far as there is room. 0 where those of any quotient do.
pub(crate) fn scale_after_dividing(dividend: Digits, magnitude: u8) -> u8 {
    let room = MAX_DIGITS - dividend.whole.saturating_sub(magnitude);
    match magnitude {
        ..=QUOTIENT_SCALE_MIN => 0,
        _ => (dividend.scale + magnitude)
            .min(PRODUCT_SCALE_KEPT)
            .min(room),
    }
}

/// Whether a type stands for PostgreSQL's `NUMERIC` without a precision.
pub(crate) fn is_unconstrained(precision: u8, scale: u8) -> bool {
    precision == MAX_DIGITS && scale >= QUOTIENT_SCALE_MIN
}

pub(crate) fn scale_of(column_type: ColumnType) -> u8 {
    Digits::of(column_type).map_or(0, |digits| digits.scale)
}

/// The units that a type held as a whole number can have.
pub(crate) fn range_of(column_type: ColumnType) -> RangeInclusive<i128> {
    match column_type {
        ColumnType::SmallInt => i16::MIN.into()..=i16::MAX.into(),
        ColumnType::Integer => i32::MIN.into()..=i32::MAX.into(),
        ColumnType::UnsignedBigInt => 0..=u64::MAX.into(),
        ColumnType::Numeric { precision, .. } => 1 - pow10(precision)..=pow10(precision) - 1,
        ColumnType::Date => DATES,
        ColumnType::Time => 0..=MICROS_PER_DAY,
        ColumnType::Timestamp | ColumnType::TimestampTz => TIMESTAMPS,
        _ => i64::MIN.into()..=i64::MAX.into(),
    }
}

/// Ten to a power of at most 38.
pub(crate) fn pow10(exponent: u8) -> i128 {
    10_i128.pow(exponent.into())
}

/// Rounds half away from zero.
#[inline]
pub(crate) fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let quotient = dividend / divisor;
    let rest = (dividend - quotient * divisor).unsigned_abs();
    if rest >= divisor.unsigned_abs() - rest {
        quotient + dividend.signum() * divisor.signum()
    } else {
        quotient
    }
}

/// `dividend * 10^shift / divisor`, rounded half away from zero. `None` if it is beyond 38 digits.
pub(crate) fn shifted_quotient(dividend: i256, shift: u8, divisor: i128) -> Option<i128> {
    let narrow = || {
        let factor = 10_i128.checked_pow(shift.into())?;
        dividend.to_i128()?.checked_mul(factor)
    };
    if let Some(dividend) = narrow().filter(|&dividend| dividend != i128::MIN) {
        return Some(divide_rounding(dividend, divisor));
    }
    let dividend = dividend.checked_mul(i256::from_i128(10).checked_pow(shift.into())?)?;
    let divisor = i256::from_i128(divisor);
    let (quotient, rest) = (dividend / divisor, (dividend % divisor).wrapping_abs());
    if rest >= divisor.wrapping_abs() - rest {
        (quotient + dividend.signum() * divisor.signum()).to_i128()
    } else {
        quotient.to_i128()
    }
}

/// Changes the scale, rounding half away from zero. Overflow gives a value beyond every type.
#[inline]
pub(crate) fn rescaler(from: u8, to: u8) -> impl Fn(i128) -> i128 {
    let factor = pow10(from.abs_diff(to));
    move |units| {
        if from > to {
            divide_rounding(units, factor)
        } else {
            units.saturating_mul(factor)
        }
    }
}

/// A number as it was written: its significant digits, times ten to the minus `scale`.
pub(crate) struct Written {
    negative: bool,
    digits: Vec<u8>,
    scale: i64,
}

impl Written {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = whole.bytes().chain(fraction.bytes());
        let is_number = whole.len() + fraction.len() > 0 && all.clone().all(|b| b.is_ascii_digit());
        is_number.then(|| Self {
            negative: text.starts_with('-'),
            digits: all.map(|b| b - b'0').skip_while(|&d| d == 0).collect(),
            scale: fraction.len() as i64 - i64::from(exponent),
        })
    }

    /// The narrowest `NUMERIC` that holds the number with all its decimals.
    pub(crate) fn natural_type(&self) -> Option<ColumnType> {
        let scale = self.scale.max(0);
        let whole = (self.digits.len() as i64 - self.scale).max(0);
        (whole + scale <= MAX_DIGITS.into()).then(|| numeric_type(whole as u8, scale as u8))
    }

    /// Whether it has only zeros beyond a scale.
    pub(crate) fn is_exact_at(&self, scale: u8) -> bool {
        let surplus = usize::try_from(self.scale - i64::from(scale)).unwrap_or(0);
        self.digits
            .iter()
            .rev()
            .take(surplus)
            .all(|&digit| digit == 0)
    }

    /// The units at a scale, rounded half away from zero. Overflow gives a value beyond every type.
    pub(crate) fn units(&self, scale: u8) -> i128 {
        let Ok(kept) = usize::try_from(self.digits.len() as i64 - self.scale + i64::from(scale))
        else {
            return 0;
        };
        let digit = |place: usize| i128::from(self.digits.get(place).copied().unwrap_or(0));
        let append = |units: i128, place| units.saturating_mul(10).saturating_add(digit(place));
        let units = (0..kept.min(40)).fold(0, append);
        let units = units.saturating_add((digit(kept) >= 5).into());
        if self.negative { -units } else { units }
    }
}
