//! Rows as MessagePack tuples that a person can read, and back to the same bytes.
//!
//! Times of day are text; dates and timestamps are datetimes. One that no calendar or clock shows
//! is written as its number of days or microseconds.

use std::io::Write;

use rmp::encode;
use sluicedb_rows::{ColumnType, DamagedRow, Value, value_length};
use sluicedb_xlog::Uuid;
use sluicedb_xlog::ext::{Adjust, Datetime, Decimal, Extension, Interval};
use sluicedb_xlog::msgpack::{Cursor, Token};

const MICROS_PER_SECOND: i64 = 1_000_000;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// The years 1 to 9999.
const CALENDAR_SECONDS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

/// Appends a scalar, or the head of an array or map.
#[inline]
pub(super) fn put(out: &mut Vec<u8>, token: Token<'_>) {
    // A length beyond 32 bits is wrong here, and such a commit is then refused as too large.
    let is_written = match token {
        Token::Nil => encode::write_nil(out).is_ok(),
        Token::Bool(value) => encode::write_bool(out, value).is_ok(),
        Token::Uint(value) => encode::write_uint(out, value).is_ok(),
        Token::Int(value) => encode::write_sint(out, value).is_ok(),
        Token::F32(value) => encode::write_f32(out, value).is_ok(),
        Token::F64(value) => encode::write_f64(out, value).is_ok(),
        Token::Str(text) => {
            encode::write_str_len(out, text.len() as u32).is_ok() && out.write_all(text).is_ok()
        }
        Token::Bin(bytes) => encode::write_bin(out, bytes).is_ok(),
        Token::Array(len) => encode::write_array_len(out, len).is_ok(),
        Token::Map(len) => encode::write_map_len(out, len).is_ok(),
        Token::Ext(code, payload) => return Extension::Opaque(code, payload).encode(out),
    };
    assert!(is_written, "a vector takes every write");
}

/// Appends the tuple of a stored row, which may lack its last columns.
pub(super) fn write(
    types: &[ColumnType],
    mut row: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), DamagedRow> {
    let (mut count, mut rest) = (0, row);
    while !rest.is_empty() {
        rest = &rest[value_length(*types.get(count).ok_or(DamagedRow)?, rest)?..];
        count += 1;
    }
    put(out, Token::Array(count as u32));
    for &column_type in &types[..count] {
        write_value(Value::read(column_type, &mut row)?, out)?;
    }
    Ok(())
}

/// Appends the stored row of a tuple. `None` if its values are not of the first of these types.
pub(super) fn read(types: &[ColumnType], tuple: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut cursor = Cursor::new(tuple);
    let count = cursor.read_array_len().ok()?;
    for &column_type in types.get(..count as usize)? {
        let value = match (cursor.read_token().ok()?, column_type.element()) {
            (Token::Array(length), Some(element)) => {
                let elements = (0..length).map(|_| read_value(element, cursor.read_token().ok()?));
                Value::Array(elements.collect::<Option<_>>()?)
            }
            (token, _) => read_value(column_type, token)?,
        };
        value.write(unbounded(column_type)?, out).ok()?;
    }
    Some(())
}

/// Whatever was stored must come back, even with more digits than its column declares.
fn unbounded(column_type: ColumnType) -> Option<ColumnType> {
    match column_type {
        ColumnType::Numeric { scale, .. } => Some(ColumnType::Numeric {
            precision: u8::MAX,
            scale,
        }),
        ColumnType::Array(element) => ColumnType::array_of(unbounded(element.into())?),
        other => Some(other),
    }
}

fn write_value(value: Value, out: &mut Vec<u8>) -> Result<(), DamagedRow> {
    match value {
        Value::Null => put(out, Token::Nil),
        Value::Boolean(value) => put(out, Token::Bool(value)),
        Value::Integer(value) => put(out, Token::Int(value)),
        Value::Unsigned(value) => put(out, Token::Uint(value)),
        Value::Float(value) => put(out, Token::F64(value)),
        Value::Numeric { units, scale } => Decimal::encode_parts(units, scale.into(), out),
        Value::Text(text) => put(out, Token::Str(text.as_bytes())),
        Value::Bytes(bytes) => put(out, Token::Bin(&bytes)),
        Value::Uuid(bytes) => Extension::Uuid(Uuid::from_bytes(bytes)).encode(out),
        Value::Date(days) => write_instant(i64::from(days) * SECONDS_PER_DAY, 0, days.into(), out),
        Value::Time(micros) => write_time(micros, out),
        Value::Timestamp(micros) | Value::TimestampTz(micros) => {
            let nanoseconds = micros.rem_euclid(MICROS_PER_SECOND) as u32 * 1000;
            write_instant(
                micros.div_euclid(MICROS_PER_SECOND),
                nanoseconds,
                micros,
                out,
            );
        }
        Value::Interval {
            months,
            days,
            nanoseconds,
        } => {
            let seconds = nanoseconds / NANOS_PER_SECOND;
            let interval = Interval {
                months: months.into(),
                days: days.into(),
                hours: seconds / 3600,
                minutes: seconds / 60 % 60,
                seconds: seconds % 60,
                nanoseconds: nanoseconds % NANOS_PER_SECOND,
                adjust: Adjust::None,
                ..Interval::default()
            };
            interval.encode(out);
        }
        Value::Array(elements) => {
            put(out, Token::Array(elements.len() as u32));
            for element in elements {
                write_value(element, out)?;
            }
        }
        _ => return Err(DamagedRow),
    }
    Ok(())
}

fn write_instant(seconds: i64, nanoseconds: u32, number: i64, out: &mut Vec<u8>) {
    if CALENDAR_SECONDS.contains(&seconds) {
        Datetime {
            seconds,
            nanoseconds,
            ..Datetime::default()
        }
        .encode(out);
    } else {
        put(out, Token::Int(number));
    }
}

fn write_time(micros: i64, out: &mut Vec<u8>) {
    if !(0..=SECONDS_PER_DAY * MICROS_PER_SECOND).contains(&micros) {
        return put(out, Token::Int(micros));
    }
    let (seconds, fraction) = (micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND);
    let text = format!(
        "{:02}:{:02}:{:02}.{fraction:06}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    put(out, Token::Str(text.trim_end_matches(".000000").as_bytes()));
}

fn read_value(column_type: ColumnType, token: Token<'_>) -> Option<Value> {
    Some(match (token, column_type) {
        (Token::Nil, _) => Value::Null,
        (_, ColumnType::Date) => {
            let days = read_instant(token, SECONDS_PER_DAY * NANOS_PER_SECOND)?;
            Value::Date(days.try_into().ok()?)
        }
        (_, ColumnType::Timestamp) => Value::Timestamp(read_instant(token, 1000)?),
        (_, ColumnType::TimestampTz) => Value::TimestampTz(read_instant(token, 1000)?),
        (Token::Str(text), ColumnType::Time) => Value::Time(read_time(str::from_utf8(text).ok()?)?),
        (_, ColumnType::Time) => Value::Time(integer(token)?),
        (Token::Bool(value), _) => value.into(),
        (Token::Uint(value), _) => value.into(),
        (Token::Int(value), _) => value.into(),
        (Token::F64(value), _) => value.into(),
        (Token::Str(text), _) => str::from_utf8(text).ok()?.into(),
        (Token::Bin(bytes), _) => bytes.into(),
        (Token::Ext(code, payload), _) => match Extension::decode(code, payload).ok()? {
            Extension::Decimal(decimal) => Value::Numeric {
                units: decimal.coefficient()?,
                scale: decimal.scale().try_into().ok()?,
            },
            Extension::Uuid(uuid) => Value::Uuid(uuid.into_bytes()),
            Extension::Interval(interval) => read_interval(interval)?,
            _ => return None,
        },
        _ => return None,
    })
}

fn integer(token: Token<'_>) -> Option<i64> {
    match token {
        Token::Uint(value) => value.try_into().ok(),
        Token::Int(value) => Some(value),
        _ => None,
    }
}

/// The whole number of units since 1970.
fn read_instant(token: Token<'_>, nanos_per_unit: i64) -> Option<i64> {
    let Token::Ext(code, payload) = token else {
        return integer(token);
    };
    let Extension::Datetime(time) = Extension::decode(code, payload).ok()? else {
        return None;
    };
    let nanos =
        i128::from(time.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(time.nanoseconds);
    let unit = i128::from(nanos_per_unit);
    (nanos % unit == 0).then_some(nanos / unit)?.try_into().ok()
}

fn read_time(text: &str) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "000000"));
    if clock.len() != "hh:mm:ss".len() || fraction.len() != 6 {
        return None;
    }
    let mut parts = clock
        .split(':')
        .map(|part| part.parse::<u8>().ok().map(i64::from));
    let seconds = parts.next()?? * 3600 + parts.next()?? * 60 + parts.next()??;
    Some(seconds * MICROS_PER_SECOND + i64::from(fraction.parse::<u32>().ok()?))
}

fn read_interval(interval: Interval) -> Option<Value> {
    let wide = i128::from;
    let seconds =
        wide(interval.hours) * 3600 + wide(interval.minutes) * 60 + wide(interval.seconds);
    Some(Value::Interval {
        months: (wide(interval.years) * 12 + wide(interval.months))
            .try_into()
            .ok()?,
        days: (wide(interval.weeks) * 7 + wide(interval.days))
            .try_into()
            .ok()?,
        nanoseconds: (seconds * wide(NANOS_PER_SECOND) + wide(interval.nanoseconds))
            .try_into()
            .ok()?,
    })
}
