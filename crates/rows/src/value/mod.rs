//! One value at a time, for code that handles single rows.

mod arrow;
mod display;
mod stored;

use std::time::{SystemTime, UNIX_EPOCH};

use crate::ColumnType;

/// A value of any column type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// NULL of any type.
    Null,
    /// A `BOOLEAN`.
    Boolean(bool),
    /// A `SMALLINT`, `INTEGER` or `BIGINT`.
    Integer(i64),
    /// A `BIGINT UNSIGNED`.
    Unsigned(u64),
    /// A `REAL` or `DOUBLE PRECISION`.
    Float(f64),
    /// A `NUMERIC`: `units` divided by ten to the power of `scale`.
    Numeric {
        /// The digits, without the point.
        units: i128,
        /// How many of them come after the point.
        scale: u8,
    },
    /// A `TEXT`, `JSON` or `JSONB`.
    Text(String),
    /// A `BYTEA`.
    Bytes(Vec<u8>),
    /// A `UUID`.
    Uuid([u8; 16]),
    /// A `DATE`, in days since 1970-01-01.
    Date(i32),
    /// A `TIME`, in microseconds since midnight.
    Time(i64),
    /// A `TIMESTAMP`, in microseconds since 1970-01-01 00:00.
    Timestamp(i64),
    /// A `TIMESTAMPTZ`, in microseconds since 1970-01-01 00:00 UTC.
    TimestampTz(i64),
    /// An `INTERVAL`.
    Interval {
        /// Whole months.
        months: i32,
        /// Whole days.
        days: i32,
        /// The rest.
        nanoseconds: i64,
    },
    /// An array of any type. Its elements are not arrays.
    Array(Vec<Value>),
}

/// A value that a column type cannot hold exactly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{value} is not a value of type {expected}")]
pub struct WrongType {
    value: String,
    expected: ColumnType,
}

impl WrongType {
    #[cold]
    fn new(value: &Value, expected: ColumnType) -> Self {
        const LONGEST_QUOTE: usize = 80;
        let value = match value {
            Value::Text(text) if text.len() > LONGEST_QUOTE => {
                format!("text of {} bytes", text.len())
            }
            Value::Text(text) => format!("the text {text:?}"),
            Value::Bytes(bytes) => format!("a string of {} bytes", bytes.len()),
            Value::Array(elements) => format!("an array of {} elements", elements.len()),
            Value::Float(_) => format!("the float {value}"),
            _ => value.to_string(),
        };
        Self { value, expected }
    }
}

impl Value {
    /// Whether it is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The truth value of a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        match *self {
            Self::Boolean(value) => Some(value),
            _ => None,
        }
    }

    /// A number of any type, if it is whole and in range.
    pub fn as_i64(&self) -> Option<i64> {
        self.units_at(0)?.try_into().ok()
    }

    /// A number of any type, rounded if need be.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(value) => Some(value as f64),
            Self::Unsigned(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            // Parsing rounds once, where a division would round twice.
            Self::Numeric { units, scale } => format!("{units}e-{scale}").parse().ok(),
            _ => None,
        }
    }

    /// The characters of a text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The digits of a number that is exact with `wanted` places. A float must be whole.
    #[inline]
    fn units_at(&self, wanted: u8) -> Option<i128> {
        let (units, scale) = match *self {
            Self::Integer(value) => (value.into(), 0),
            Self::Unsigned(value) => (value.into(), 0),
            Self::Numeric { units, scale } => (units, scale),
            Self::Float(value) if value.fract() == 0.0 && value.abs() < 1e38 => (value as i128, 0),
            _ => return None,
        };
        if scale == wanted || units == 0 {
            return Some(units);
        }
        let factor = 10_i128.checked_pow(scale.abs_diff(wanted).into())?;
        if scale < wanted {
            units.checked_mul(factor)
        } else {
            (units % factor == 0).then_some(units / factor)
        }
    }
}

macro_rules! convert {
    ($($variant:ident from $($source:ty),+;)+) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}

convert! {
    Boolean from bool;
    Integer from i8, i16, i32, i64, u8, u16, u32;
    Unsigned from u64;
    Float from f32, f64;
    Text from &str, &String, String;
    Bytes from &[u8], Vec<u8>;
}

/// A `TIMESTAMPTZ`, rounded down to a microsecond. Times beyond its range become its ends.
impl From<SystemTime> for Value {
    fn from(time: SystemTime) -> Self {
        Self::TimestampTz(match time.duration_since(UNIX_EPOCH) {
            Ok(since) => since.as_micros().try_into().unwrap_or(i64::MAX),
            Err(before) => i64::try_from(before.duration().as_nanos().div_ceil(1000))
                .map_or(i64::MIN, |micros| -micros),
        })
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
