//! Values to and from Arrow arrays.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType, UInt64Type,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray,
    NullArray, PrimitiveArray, StringArray,
};
use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use super::{Value, WrongType};
use crate::{ColumnType, RowDecoder};

/// Arrow's offsets have 32 bits.
const LONGEST_STRING: usize = i32::MAX as usize;

impl Value {
    /// An array of this one value, in the widest type of its kind. NULL makes a [`NullArray`].
    pub fn to_array(&self) -> Result<ArrayRef, WrongType> {
        fn one<T: ArrowPrimitiveType>(value: T::Native, of: ColumnType) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::from_value(value, 1).with_data_type(of.to_arrow()))
        }
        let refuse = |expected| Err(WrongType::new(self, expected));
        Ok(match *self {
            Self::Null => Arc::new(NullArray::new(1)),
            Self::Boolean(value) => Arc::new(BooleanArray::from_iter([Some(value)])),
            Self::Integer(value) => one::<Int64Type>(value, ColumnType::BigInt),
            Self::Unsigned(value) => one::<UInt64Type>(value, ColumnType::UnsignedBigInt),
            Self::Float(value) => one::<Float64Type>(value, ColumnType::Double),
            Self::Numeric { units, scale } => {
                let precision = ColumnType::PRECISION_MAX;
                let widest = ColumnType::Numeric {
                    precision,
                    scale: scale.min(precision),
                };
                if scale > precision || units.unsigned_abs() >= 10_u128.pow(precision.into()) {
                    return refuse(widest);
                }
                one::<Decimal128Type>(units, widest)
            }
            Self::Text(ref text) if text.len() > LONGEST_STRING => return refuse(ColumnType::Text),
            Self::Text(ref text) => Arc::new(StringArray::from_iter_values([text])),
            Self::Bytes(ref bytes) if bytes.len() > LONGEST_STRING => {
                return refuse(ColumnType::Bytea);
            }
            Self::Bytes(ref bytes) => Arc::new(BinaryArray::from_iter_values([bytes])),
            Self::Uuid(bytes) => {
                Arc::new(FixedSizeBinaryArray::new(16, bytes.to_vec().into(), None))
            }
            Self::Date(days) => one::<Date32Type>(days, ColumnType::Date),
            Self::Time(micros) => one::<Time64MicrosecondType>(micros, ColumnType::Time),
            Self::Timestamp(micros) => {
                one::<TimestampMicrosecondType>(micros, ColumnType::Timestamp)
            }
            Self::TimestampTz(micros) => {
                one::<TimestampMicrosecondType>(micros, ColumnType::TimestampTz)
            }
            Self::Interval {
                months,
                days,
                nanoseconds,
            } => one::<IntervalMonthDayNanoType>(
                IntervalMonthDayNano::new(months, days, nanoseconds),
                ColumnType::Interval,
            ),
            Self::Array(ref elements) => {
                let own = array_type(elements)?;
                let (mut bytes, mut decoder) = (Vec::new(), RowDecoder::new(&[own]));
                self.write(own, &mut bytes)?;
                match decoder
                    .push(&mut &bytes[..])
                    .and_then(|()| decoder.finish())
                {
                    Ok(mut columns) => columns.remove(0),
                    Err(_) => return refuse(own),
                }
            }
        })
    }

    /// One element of an array. `None` past its end, or if its type is neither `Null` nor one that
    /// [`ColumnType::to_arrow`] returns.
    pub fn of_array(array: &dyn Array, row: usize) -> Option<Self> {
        fn at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
            array.as_primitive::<T>().value(row)
        }
        if row >= array.len() {
            return None;
        }
        let value = match array.data_type() {
            DataType::Null => Self::Null,
            DataType::Boolean => array.as_boolean().value(row).into(),
            DataType::Int16 => at::<Int16Type>(array, row).into(),
            DataType::Int32 => at::<Int32Type>(array, row).into(),
            DataType::Int64 => at::<Int64Type>(array, row).into(),
            DataType::UInt64 => at::<UInt64Type>(array, row).into(),
            DataType::Float32 => at::<Float32Type>(array, row).into(),
            DataType::Float64 => at::<Float64Type>(array, row).into(),
            DataType::Decimal128(_, scale) => Self::Numeric {
                units: at::<Decimal128Type>(array, row),
                scale: u8::try_from(*scale).ok()?,
            },
            DataType::Utf8 => array.as_string::<i32>().value(row).into(),
            DataType::Binary => array.as_binary::<i32>().value(row).into(),
            DataType::FixedSizeBinary(16) => {
                Self::Uuid(array.as_fixed_size_binary().value(row).try_into().ok()?)
            }
            DataType::Date32 => Self::Date(at::<Date32Type>(array, row)),
            DataType::Time64(TimeUnit::Microsecond) => {
                Self::Time(at::<Time64MicrosecondType>(array, row))
            }
            DataType::Timestamp(TimeUnit::Microsecond, None) => {
                Self::Timestamp(at::<TimestampMicrosecondType>(array, row))
            }
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
                Self::TimestampTz(at::<TimestampMicrosecondType>(array, row))
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                let IntervalMonthDayNano {
                    months,
                    days,
                    nanoseconds,
                } = at::<IntervalMonthDayNanoType>(array, row);
                Self::Interval {
                    months,
                    days,
                    nanoseconds,
                }
            }
            DataType::List(_) => {
                let elements = array.as_list::<i32>().value(row);
                let values = (0..elements.len()).map(|place| Self::of_array(&elements, place));
                Self::Array(values.collect::<Option<_>>()?)
            }
            _ => return None,
        };
        Some(if array.is_null(row) {
            Self::Null
        } else {
            value
        })
    }
}

/// That of the element with the most decimals, or else the first. With only NULLs it is `TEXT[]`.
fn array_type(elements: &[Value]) -> Result<ColumnType, WrongType> {
    let decimals = |value: &&Value| match value {
        Value::Null => -2,
        Value::Numeric { scale, .. } => i16::from(*scale),
        _ => -1,
    };
    let widest = elements.iter().rev().max_by_key(decimals);
    let widest = widest.unwrap_or(&Value::Null);
    let element = ColumnType::from_arrow(widest.to_array()?.data_type());
    let own = element.and_then(ColumnType::array_of);
    own.ok_or_else(|| WrongType::new(widest, ColumnType::Text))
}
