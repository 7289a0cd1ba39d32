//! The types of columns, and single values of them.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, DurationMicrosecondType, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringArray};
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::time;

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ColumnType {
    /// True or false.
    Boolean,
    /// A 32-bit integer. An enum is stored as one.
    Integer,
    /// A 64-bit integer.
    BigInt,
    /// An integer of up to 38 digits, which is what 64-bit integers add up to.
    #[serde(rename = "wide_integer")]
    WideInteger,
    /// A 64-bit float. NaN equals itself and is greater than all else.
    Double,
    /// UTF-8 without the character NUL. It compares by bytes.
    Text,
    /// Microseconds in UTC, in the years 1 to 9999.
    TimestampTz,
    /// A signed number of microseconds.
    Interval,
}

impl ColumnType {
    /// The Arrow type in which its values are given out.
    pub fn to_arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::WideInteger => DataType::Decimal128(38, 0),
            Self::Double => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Interval => DataType::Duration(TimeUnit::Microsecond),
        }
    }

    /// The type whose values are given out in this Arrow type.
    pub fn from_arrow(arrow: &DataType) -> Option<Self> {
        use ColumnType::{
            BigInt, Boolean, Double, Integer, Interval, Text, TimestampTz, WideInteger,
        };
        let all = [
            Boolean,
            Integer,
            BigInt,
            WideInteger,
            Double,
            Text,
            TimestampTz,
            Interval,
        ];
        all.into_iter().find(|own| own.to_arrow() == *arrow)
    }

    /// A column of values. One that is of another kind becomes NULL.
    pub fn array<'a>(self, values: impl IntoIterator<Item = &'a Value>) -> ArrayRef {
        let values = values.into_iter();
        match self {
            Self::Boolean => Arc::new(values.map(Value::as_bool).collect::<BooleanArray>()),
            Self::Integer => {
                self.primitive::<Int32Type>(values.map(|own| own.as_i64()?.try_into().ok()))
            }
            Self::BigInt => self.primitive::<Int64Type>(values.map(Value::as_i64)),
            Self::WideInteger => self.primitive::<Decimal128Type>(values.map(Value::as_i128)),
            Self::Double => self.primitive::<Float64Type>(values.map(Value::as_f64)),
            Self::Text => Arc::new(values.map(Value::as_str).collect::<StringArray>()),
            Self::TimestampTz => self.primitive::<TimestampMicrosecondType>(
                values.map(|own| Some(own.as_timestamp_tz()?.timestamp_micros())),
            ),
            Self::Interval => self.primitive::<DurationMicrosecondType>(
                values.map(|own| own.as_interval()?.num_microseconds()),
            ),
        }
    }

    pub(crate) fn primitive<T: ArrowPrimitiveType>(
        self,
        values: impl Iterator<Item = Option<T::Native>>,
    ) -> ArrayRef {
        let array: PrimitiveArray<T> = values.collect();
        Arc::new(array.with_data_type(self.to_arrow()))
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(
            self,
            Self::Integer | Self::BigInt | Self::WideInteger | Self::Double
        )
    }

    /// The value as one of this type, unless that would change its meaning.
    pub(crate) fn accept(self, value: &Value) -> Option<Value> {
        let fits = match (self, value) {
            (Self::Double, &Value::Integer(whole)) => return Some(Value::Float(whole as f64)),
            (Self::Integer | Self::BigInt | Self::WideInteger, &Value::Float(number))
                if number.fract() == 0.0 =>
            {
                return self.accept(&Value::Integer(number as i128));
            }
            (Self::Integer, &Value::Integer(whole)) => i32::try_from(whole).is_ok(),
            (Self::BigInt, &Value::Integer(whole)) => i64::try_from(whole).is_ok(),
            (Self::WideInteger, Value::Integer(whole)) => whole.unsigned_abs() < 10_u128.pow(38),
            (Self::Text, Value::Text(text)) => !text.contains('\0'),
            (Self::TimestampTz, &Value::TimestampTz(time)) => {
                time::micros(time) == time.timestamp_micros()
            }
            (Self::Interval, Value::Interval(length)) => length.num_microseconds().is_some(),
            (Self::Boolean, Value::Boolean(_)) | (Self::Double, Value::Float(_)) => true,
            (_, other) => other.is_null(),
        };
        fits.then(|| value.clone())
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WideInteger => f.write_str("wide integer"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

/// One value of a point, filter or result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// An integer of any width.
    Integer(i128),
    /// A float.
    Float(f64),
    /// Text.
    Text(String),
    /// A time. What is finer than a microsecond is cut off.
    TimestampTz(DateTime<Utc>),
    /// A length of time.
    Interval(TimeDelta),
}

macro_rules! accessors {
    ($($name:ident: $variant:ident -> $own:ty),*) => {$(
        #[doc = concat!("What it holds, if it is a [`Value::", stringify!($variant), "`].")]
        pub fn $name(&self) -> Option<$own> {
            match self {
                Self::$variant(value) => Some(*value),
                _ => None,
            }
        }
    )*};
}

impl Value {
    accessors!(
        as_bool: Boolean -> bool, as_i128: Integer -> i128, as_f64: Float -> f64,
        as_timestamp_tz: TimestampTz -> DateTime<Utc>, as_interval: Interval -> TimeDelta
    );

    /// What it holds, if it is a [`Value::Integer`] that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_i128()?.try_into().ok()
    }

    /// What it holds, if it is a [`Value::Text`].
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The value in a row of an array. None unless the array has a [`ColumnType`].
    pub fn of_array(array: &dyn Array, row: usize) -> Option<Self> {
        Some(match array.data_type() {
            _ if row >= array.len() => return None,
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => array.as_boolean().value(row).into(),
            DataType::Int32 => array.as_primitive::<Int32Type>().value(row).into(),
            DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
            DataType::Decimal128(_, 0) => array.as_primitive::<Decimal128Type>().value(row).into(),
            DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
            DataType::Utf8 => array.as_string::<i32>().value(row).into(),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                time::moment(array.as_primitive::<TimestampMicrosecondType>().value(row)).into()
            }
            DataType::Duration(TimeUnit::Microsecond) => {
                let micros = array.as_primitive::<DurationMicrosecondType>().value(row);
                TimeDelta::microseconds(micros).into()
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) => write!(f, "{:?}", text.chars().take(60).collect::<String>()),
            Self::TimestampTz(time) => f.write_str(&time::iso(time.timestamp_micros())),
            Self::Interval(length) => length.fmt(f),
        }
    }
}

macro_rules! conversions {
    ($($variant:ident: $($own:ty),*;)*) => {$($(
        impl From<$own> for Value {
            fn from(value: $own) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

conversions!(
    Boolean: bool;
    Integer: i16, i32, i64, i128, u32, u64;
    Float: f32, f64;
    Text: &str, String;
    TimestampTz: DateTime<Utc>;
    Interval: TimeDelta;
);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
