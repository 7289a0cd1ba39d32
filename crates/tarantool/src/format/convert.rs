//! MessagePack values as SQL values. Each function gives `None` where that would not be exact.
//!
//! A float and a decimal count as the same number if the decimal is how the float prints.

use std::fmt::LowerExp;
use std::str::FromStr;

use arrow_buffer::IntervalMonthDayNano;
use chrono::{DateTime, NaiveTime, Timelike};
use sluicedb_rows::ColumnType;
use sluicedb_xlog::Uuid;
use sluicedb_xlog::ext::{self, Adjust, Datetime, Interval};
use sluicedb_xlog::msgpack::Token;

use crate::decimal::Decimal;
use crate::time::parse_timestamp;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

#[inline]
pub(super) fn integer<T>(value: Token<'_>) -> Option<T>
where
    T: TryFrom<u64> + TryFrom<i64> + TryFrom<i128>,
{
    match value {
        Token::Uint(value) => T::try_from(value).ok(),
        Token::Int(value) => T::try_from(value).ok(),
        _ => T::try_from(scaled(value, 0)?).ok(),
    }
}

/// The number times `10^scale`.
#[inline]
pub(super) fn scaled(value: Token<'_>, scale: u8) -> Option<i128> {
    let shifted = |coefficient: i128, places: i64| {
        coefficient.checked_mul(*POWERS_OF_TEN.get(usize::try_from(places).ok()?)?)
    };
    let scale = i64::from(scale);
    let quick = match value {
        Token::Uint(value) => shifted(value.into(), scale),
        Token::Int(value) => shifted(value.into(), scale),
        Token::Ext(ext::DECIMAL, payload) => {
            let stored = ext::Decimal::decode(payload).ok()?;
            (stored.coefficient()).and_then(|all| shifted(all, scale - i64::from(stored.scale())))
        }
        _ => None,
    };
    quick.or_else(|| decimal(value)?.to_scaled(scale))
}

fn decimal(value: Token<'_>) -> Option<Decimal> {
    match value {
        Token::Uint(value) => Some(Decimal::from_integer(value.into())),
        Token::Int(value) => Some(Decimal::from_integer(value.into())),
        Token::F32(value) => decimal(Token::F64(value.into())),
        // Lua makes large integers into floats, whose last digits don't print.
        Token::F64(value) if value.fract() == 0.0 && value.abs() <= u64::MAX as f64 => {
            Some(Decimal::from_integer(value as i128))
        }
        Token::F64(value) => Decimal::shortest(value),
        Token::Ext(ext::DECIMAL, payload) => Decimal::decode(payload).ok(),
        Token::Str(text) => Decimal::parse(text.trim_ascii()),
        _ => None,
    }
}

/// A `NUMERIC` that holds the number, with the scale that the column has if possible, and
/// with a digit before the point.
pub(super) fn fitting_numeric(value: Token<'_>, column: ColumnType) -> Option<ColumnType> {
    let needed = u8::try_from(decimal(value)?.normalized().scale.max(0)).ok()?;
    let usual = match column {
        ColumnType::Numeric { scale, .. } => scale,
        ColumnType::Real | ColumnType::Double => 10,
        _ => 0,
    };
    let precision = ColumnType::PRECISION_MAX;
    let limit = POWERS_OF_TEN[usize::from(precision)].unsigned_abs();
    let fits = |&scale: &u8| {
        scale < precision && scaled(value, scale).is_some_and(|all| all.unsigned_abs() < limit)
    };
    let scale = [needed.max(usual), needed].into_iter().find(fits)?;
    Some(ColumnType::Numeric { precision, scale })
}

#[inline]
pub(super) fn double(value: Token<'_>) -> Option<f64> {
    let exact = |float: f64, integer: i128| (float as i128 == integer).then_some(float);
    match value {
        Token::F64(value) => Some(value),
        Token::F32(value) => Some(value.into()),
        Token::Uint(value @ ..0x20_0000_0000_0000) => Some(value as f64),
        Token::Uint(value) => exact(value as f64, value.into()),
        Token::Int(value) => exact(value as f64, value.into()),
        _ => printing_as(decimal(value)?),
    }
}

pub(super) fn real(value: Token<'_>) -> Option<f32> {
    match value {
        Token::Ext(..) | Token::Str(_) => printing_as(decimal(value)?),
        _ => {
            let wide = double(value)?;
            (wide.is_nan() || f64::from(wide as f32) == wide).then_some(wide as f32)
        }
    }
}

fn printing_as<Float: FromStr + LowerExp + Copy>(decimal: Decimal) -> Option<Float> {
    let float: Float = decimal.to_text().parse().ok()?;
    (Decimal::shortest(float)?.normalized() == decimal.normalized()).then_some(float)
}

pub(super) fn uuid(value: Token<'_>) -> Option<Uuid> {
    match value {
        Token::Ext(ext::UUID, bytes) | Token::Bin(bytes) => Uuid::from_slice(bytes).ok(),
        Token::Str(text) => Uuid::try_parse_ascii(text).ok(),
        _ => None,
    }
}

/// Microseconds since 1970.
pub(super) fn timestamp(value: Token<'_>) -> Option<i64> {
    let micros = match value {
        Token::Ext(ext::DATETIME, payload) => {
            let instant = Datetime::decode(payload).ok()?;
            micros(instant.seconds, instant.nanoseconds)?
        }
        Token::Str(text) => {
            let instant = parse_timestamp(str::from_utf8(text).ok()?)?;
            micros(instant.timestamp(), instant.timestamp_subsec_nanos())?
        }
        // A float near the present has about a quarter of a microsecond in its last bit.
        Token::F64(seconds) if seconds.is_finite() => {
            let fraction = (seconds.fract() * 1e6).round() as i64;
            micros(seconds as i64, 0)?.checked_add(fraction)?
        }
        _ => scaled(value, 6)?.try_into().ok()?,
    };
    DateTime::from_timestamp_micros(micros).map(|_| micros)
}

fn micros(seconds: i64, nanoseconds: u32) -> Option<i64> {
    nanoseconds.is_multiple_of(1000).then_some(())?;
    (seconds.checked_mul(MICROS_PER_SECOND)?).checked_add((nanoseconds / 1000).into())
}

/// Days since 1970, for a midnight. A datetime counts in its own zone.
pub(super) fn date(value: Token<'_>) -> Option<i32> {
    let zone_minutes = match value {
        Token::Ext(ext::DATETIME, payload) => Datetime::decode(payload).ok()?.offset_minutes,
        _ => 0,
    };
    let local = timestamp(value)? + i64::from(zone_minutes) * 60 * MICROS_PER_SECOND;
    (local % MICROS_PER_DAY == 0).then_some((local / MICROS_PER_DAY) as i32)
}

/// Microseconds since midnight.
pub(super) fn time(value: Token<'_>) -> Option<i64> {
    let Token::Str(text) = value else {
        return None;
    };
    let time: NaiveTime = str::from_utf8(text).ok()?.parse().ok()?;
    micros(time.num_seconds_from_midnight().into(), time.nanosecond())
        .filter(|micros| *micros < MICROS_PER_DAY)
}

pub(super) fn interval(value: Token<'_>) -> Option<IntervalMonthDayNano> {
    let Token::Ext(ext::INTERVAL, payload) = value else {
        return None;
    };
    let span = Interval::decode(payload).ok()?;
    let carry = |large: i128, factor: i128, small: i64| large * factor + i128::from(small);
    let months = carry(span.years.into(), 12, span.months);
    let seconds = carry(carry(span.hours.into(), 60, span.minutes), 60, span.seconds);
    // SQL has only this rule for adding months at the end of one.
    (months == 0 || span.adjust == Adjust::None).then_some(())?;
    Some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        carry(span.weeks.into(), 7, span.days).try_into().ok()?,
        carry(seconds, 1_000_000_000, span.nanoseconds)
            .try_into()
            .ok()?,
    ))
}
