//! Values to and from the stored form of a row.

use arrow_buffer::IntervalMonthDayNano;

use super::{Value, WrongType};
use crate::decode::{each_element, read_fixed, read_float, read_interval, read_string};
use crate::encode::{NULL, PRESENT, write_array, write_float, write_interval, write_string};
use crate::varint::{self, write_i64, write_i128};
use crate::{ColumnType, DamagedRow};

impl Value {
    /// Reads the encoded value at the start of `input`, and moves `input` past it.
    #[inline]
    #[doc(hidden)]
    pub fn read(column_type: ColumnType, input: &mut &[u8]) -> Result<Self, DamagedRow> {
        read(column_type, input).ok_or(DamagedRow)
    }

    /// Appends the bytes that [`crate::RowEncoder::exact`] gives this value in a column of the type.
    ///
    /// A number is converted to another numeric type if nothing is lost. Only whole numbers pass
    /// between floats and the exact types. After an error `out` is as it was.
    #[inline]
    #[doc(hidden)]
    pub fn write(&self, column_type: ColumnType, out: &mut Vec<u8>) -> Result<(), WrongType> {
        write(self, column_type, out).ok_or_else(|| WrongType::new(self, column_type))
    }

    fn exact_float(&self) -> Option<f64> {
        if let Self::Float(value) = *self {
            return Some(value);
        }
        let whole = self.units_at(0)?;
        (Self::Float(whole as f64).units_at(0) == Some(whole)).then_some(whole as f64)
    }
}

#[inline]
fn read(column_type: ColumnType, input: &mut &[u8]) -> Option<Value> {
    fn integer<T: TryFrom<i128>>(input: &mut &[u8]) -> Option<T> {
        varint::read(input)?.try_into().ok()
    }
    fn string(input: &mut &[u8]) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        read_string(input, &mut bytes).map(|_| bytes)
    }
    if let Some(rest) = input.strip_prefix(&[NULL]) {
        *input = rest;
        return Some(Value::Null);
    }
    Some(match column_type {
        ColumnType::Boolean => Value::Boolean(integer::<i64>(input)? != 0),
        ColumnType::SmallInt => integer::<i16>(input)?.into(),
        ColumnType::Integer => integer::<i32>(input)?.into(),
        ColumnType::BigInt => Value::Integer(integer(input)?),
        ColumnType::UnsignedBigInt => Value::Unsigned(integer(input)?),
        ColumnType::Real | ColumnType::Double => Value::Float(read_float(input)?),
        ColumnType::Numeric { scale, .. } => Value::Numeric {
            units: varint::read(input)?,
            scale,
        },
        ColumnType::Text | ColumnType::Json | ColumnType::Jsonb => {
            Value::Text(String::from_utf8(string(input)?).ok()?)
        }
        ColumnType::Bytea => Value::Bytes(string(input)?),
        ColumnType::Uuid => Value::Uuid(read_fixed(input)?),
        ColumnType::Date => Value::Date(integer(input)?),
        ColumnType::Time => Value::Time(integer(input)?),
        ColumnType::Timestamp => Value::Timestamp(integer(input)?),
        ColumnType::TimestampTz => Value::TimestampTz(integer(input)?),
        ColumnType::Interval => {
            let IntervalMonthDayNano {
                months,
                days,
                nanoseconds,
            } = read_interval(input)?;
            Value::Interval {
                months,
                days,
                nanoseconds,
            }
        }
        ColumnType::Array(element) => {
            let mut elements = Vec::new();
            each_element(input, |rest| {
                read(element.into(), rest).map(|value| elements.push(value))
            })?;
            Value::Array(elements)
        }
    })
}

#[inline]
fn write(value: &Value, column_type: ColumnType, out: &mut Vec<u8>) -> Option<()> {
    fn whole<T: TryFrom<i128> + Into<i128>>(value: &Value) -> Option<i128> {
        T::try_from(value.units_at(0)?).ok().map(Into::into)
    }
    match (value, column_type) {
        (Value::Null, _) => out.push(NULL),
        (&Value::Boolean(value), ColumnType::Boolean) => write_i64(value.into(), out),
        (_, ColumnType::SmallInt) => write_i128(whole::<i16>(value)?, out),
        (_, ColumnType::Integer) => write_i128(whole::<i32>(value)?, out),
        (_, ColumnType::BigInt) => write_i128(whole::<i64>(value)?, out),
        (_, ColumnType::UnsignedBigInt) => write_i128(whole::<u64>(value)?, out),
        (_, ColumnType::Real) => {
            let is_real = |&wide: &f64| wide.is_nan() || f64::from(wide as f32) == wide;
            write_float(value.exact_float().filter(is_real)?, false, out);
        }
        (_, ColumnType::Double) => write_float(value.exact_float()?, false, out),
        (_, ColumnType::Numeric { precision, scale }) => {
            let bound = 10_u128.saturating_pow(precision.into());
            let units = value
                .units_at(scale)
                .filter(|units| units.unsigned_abs() < bound)?;
            write_i128(units, out);
        }
        (Value::Text(text), ColumnType::Text | ColumnType::Json | ColumnType::Jsonb) => {
            write_string(text.as_bytes(), out)
        }
        (Value::Bytes(bytes), ColumnType::Bytea) => write_string(bytes, out),
        (Value::Uuid(bytes), ColumnType::Uuid) => {
            out.push(PRESENT);
            out.extend_from_slice(bytes);
        }
        (&Value::Date(days), ColumnType::Date) => write_i64(days.into(), out),
        (&Value::Time(micros), ColumnType::Time)
        | (&Value::Timestamp(micros), ColumnType::Timestamp)
        | (&Value::TimestampTz(micros), ColumnType::TimestampTz) => write_i64(micros, out),
        (
            &Value::Interval {
                months,
                days,
                nanoseconds,
            },
            ColumnType::Interval,
        ) => {
            write_interval(
                IntervalMonthDayNano::new(months, days, nanoseconds),
                false,
                out,
            );
        }
        (Value::Array(values), ColumnType::Array(element)) => {
            let mut elements = Vec::new();
            for value in values {
                write(value, element.into(), &mut elements)?;
            }
            write_array(&elements, out);
        }
        _ => return None,
    }
    Some(())
}
