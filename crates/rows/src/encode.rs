//! The stored form of a row: its values one after another.
//!
//! Encoded rows compare as their values do, with NULL last, and no value's encoding is a prefix of
//! another's. So a row can serve as a key, and inverting its bytes reverses the order.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType, UInt64Type,
};
use arrow_array::{Array, ArrayRef, BooleanArray, FixedSizeBinaryArray};
use arrow_buffer::{IntervalMonthDayNano, NullBuffer};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use crate::decode::{each_element, read_float, read_interval};
use crate::varint::{write_i64, write_i128};
use crate::{ColumnType, DamagedRow, value_length};

/// NULL of any type, encoded.
pub const NULL_VALUE: &[u8] = &[NULL];

pub(crate) const NULL: u8 = 0xff;
/// Starts a float, a string, a uuid or an array.
pub(crate) const PRESENT: u8 = 0x02;
pub(crate) const STRING_END: u8 = 0x00;
/// Comes before the bytes 0 and 1 of a string, which are written as 1 and 2.
pub(crate) const STRING_ESCAPE: u8 = 0x01;
/// Follows the elements of an array. It is below the first byte of any value.
pub(crate) const ARRAY_END: u8 = 0x00;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;
const DAYS_PER_MONTH: i128 = 30;

enum Values<'a> {
    Boolean(&'a BooleanArray),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    U64(&'a [u64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Strings {
        offsets: &'a [i32],
        bytes: &'a [u8],
    },
    Uuid(&'a FixedSizeBinaryArray),
    Interval(&'a [IntervalMonthDayNano]),
    Arrays {
        offsets: &'a [i32],
        elements: Box<RowEncoder<'a>>,
    },
}

impl<'a> Values<'a> {
    fn of(array: &'a dyn Array, canonical: bool) -> Self {
        match array.data_type() {
            DataType::Boolean => Self::Boolean(array.as_boolean()),
            DataType::Int16 => Self::I16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => Self::I32(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Self::I32(array.as_primitive::<Date32Type>().values()),
            DataType::Int64 => Self::I64(array.as_primitive::<Int64Type>().values()),
            DataType::Time64(TimeUnit::Microsecond) => {
                Self::I64(array.as_primitive::<Time64MicrosecondType>().values())
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::I64(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::UInt64 => Self::U64(array.as_primitive::<UInt64Type>().values()),
            DataType::Decimal128(..) => Self::I128(array.as_primitive::<Decimal128Type>().values()),
            DataType::Float32 => Self::F32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Self::F64(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8 => {
                let text = array.as_string::<i32>();
                Self::Strings {
                    offsets: text.value_offsets(),
                    bytes: text.value_data(),
                }
            }
            DataType::Binary => {
                let binary = array.as_binary::<i32>();
                Self::Strings {
                    offsets: binary.value_offsets(),
                    bytes: binary.value_data(),
                }
            }
            DataType::FixedSizeBinary(16) => Self::Uuid(array.as_fixed_size_binary()),
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                Self::Interval(array.as_primitive::<IntervalMonthDayNanoType>().values())
            }
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                let elements = RowEncoder::new(std::slice::from_ref(lists.values()), canonical);
                Self::Arrays {
                    offsets: lists.value_offsets(),
                    elements: Box::new(elements),
                }
            }
            other => panic!("{other} is not the Arrow type of any column type"),
        }
    }

    fn has_equal_forms(&self) -> bool {
        match self {
            Self::F32(_) | Self::F64(_) | Self::Interval(_) => true,
            Self::Arrays { elements, .. } => elements.columns[0].0.has_equal_forms(),
            _ => false,
        }
    }
}

/// Writes the rows of some Arrow columns in their stored form.
pub struct RowEncoder<'a> {
    columns: Vec<(Values<'a>, Option<&'a NullBuffer>)>,
    canonical: bool,
}

impl<'a> RowEncoder<'a> {
    /// An encoder whose rows decode to exactly the same values.
    ///
    /// # Panics
    /// If a column's type is not one that [`crate::ColumnType::to_arrow`] returns.
    pub fn exact(columns: &'a [ArrayRef]) -> Self {
        Self::new(columns, false)
    }

    /// An encoder for keys: values that SQL holds equal get the same bytes, such as 0 and -0, or
    /// one day and 24 hours. Panics as [`Self::exact`] does.
    pub fn canonical(columns: &'a [ArrayRef]) -> Self {
        Self::new(columns, true)
    }

    fn new(columns: &'a [ArrayRef], canonical: bool) -> Self {
        let columns: Vec<_> = columns
            .iter()
            .map(|array| (Values::of(array, canonical), array.nulls()))
            .collect();
        Self {
            canonical: canonical && columns.iter().any(|(values, _)| values.has_equal_forms()),
            columns,
        }
    }

    /// Whether it writes the same bytes as [`Self::exact`] would.
    #[inline]
    pub fn is_exact(&self) -> bool {
        !self.canonical
    }

    /// Whether any value of the row is NULL.
    #[inline]
    pub fn has_null(&self, row: usize) -> bool {
        self.columns
            .iter()
            .any(|(_, nulls)| nulls.is_some_and(|nulls| nulls.is_null(row)))
    }

    /// Appends one row to `out`.
    #[inline]
    pub fn encode(&self, row: usize, out: &mut Vec<u8>) {
        for (values, nulls) in &self.columns {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                out.push(NULL);
                continue;
            }
            match values {
                Values::Boolean(values) => write_i64(values.value(row).into(), out),
                Values::I16(values) => write_i64(values[row].into(), out),
                Values::I32(values) => write_i64(values[row].into(), out),
                Values::I64(values) => write_i64(values[row], out),
                Values::U64(values) => write_i128(values[row].into(), out),
                Values::I128(values) => write_i128(values[row], out),
                Values::F32(values) => write_float(values[row].into(), self.canonical, out),
                Values::F64(values) => write_float(values[row], self.canonical, out),
                Values::Strings { offsets, bytes } => {
                    write_string(
                        &bytes[offsets[row] as usize..offsets[row + 1] as usize],
                        out,
                    );
                }
                Values::Uuid(values) => {
                    out.push(PRESENT);
                    out.extend_from_slice(values.value(row));
                }
                Values::Interval(values) => write_interval(values[row], self.canonical, out),
                Values::Arrays { offsets, elements } => {
                    elements.encode_array(offsets[row]..offsets[row + 1], out);
                }
            }
        }
    }

    #[inline(never)]
    fn encode_array(&self, rows: std::ops::Range<i32>, out: &mut Vec<u8>) {
        out.push(PRESENT);
        rows.for_each(|row| self.encode(row as usize, out));
        out.push(ARRAY_END);
    }
}

/// Appends one exactly encoded value as [`RowEncoder::canonical`] gives it.
#[inline]
pub fn write_canonical(
    column_type: ColumnType,
    exact_value: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), DamagedRow> {
    let mut input = exact_value;
    match column_type {
        _ if exact_value == NULL_VALUE => out.push(NULL),
        ColumnType::Real | ColumnType::Double => {
            write_float(read_float(&mut input).ok_or(DamagedRow)?, true, out)
        }
        ColumnType::Interval => {
            write_interval(read_interval(&mut input).ok_or(DamagedRow)?, true, out)
        }
        ColumnType::Array(element) => {
            out.push(PRESENT);
            let written = each_element(&mut input, |rest| {
                let value = rest.split_off(..value_length(element.into(), rest).ok()?)?;
                write_canonical(element.into(), value, out).ok()
            });
            written.ok_or(DamagedRow)?;
            out.push(ARRAY_END);
        }
        _ => out.extend_from_slice(exact_value),
    }
    Ok(())
}

/// Appends the array of some elements, which are encoded one after another.
pub fn write_array(elements: &[u8], out: &mut Vec<u8>) {
    out.push(PRESENT);
    out.extend_from_slice(elements);
    out.push(ARRAY_END);
}

pub(crate) fn write_float(value: f64, canonical: bool, out: &mut Vec<u8>) {
    // One NaN, above every number, as in PostgreSQL.
    let bits: u64 = match value {
        _ if value.is_nan() => 0x7ff8 << 48,
        0.0 if canonical => 0,
        _ => value.to_bits(),
    };
    let ordered = if bits >> 63 == 0 {
        bits | 1 << 63
    } else {
        !bits
    };
    out.push(PRESENT);
    out.extend_from_slice(&ordered.to_be_bytes());
}

/// The whole span comes first, since intervals compare by it; months and days then say how it is split.
pub(crate) fn write_interval(value: IntervalMonthDayNano, canonical: bool, out: &mut Vec<u8>) {
    let (mut months, mut days) = (i128::from(value.months), i128::from(value.days));
    let span = interval_span(months, days) + i128::from(value.nanoseconds);
    if canonical {
        let narrow = |n: i128| n.clamp(i32::MIN.into(), i32::MAX.into());
        months = narrow(span / NANOS_PER_DAY / DAYS_PER_MONTH);
        days = narrow(span / NANOS_PER_DAY - months * DAYS_PER_MONTH);
    }
    for part in [span, months, days] {
        write_i128(part, out);
    }
}

pub(crate) fn interval_span(months: i128, days: i128) -> i128 {
    (months * DAYS_PER_MONTH + days) * NANOS_PER_DAY
}

/// Where the first end or escape is. It looks at eight bytes at a time.
#[inline]
pub(crate) fn find_string_mark(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // A borrow only disturbs the bytes after the first mark.
        let marks = word.wrapping_sub(ONES * (STRING_ESCAPE as u64 + 1)) & !word & ONES << 7;
        if marks != 0 {
            return Some(8 * number + marks.trailing_zeros() as usize / 8);
        }
    }
    let at = tail.iter().position(|&byte| byte <= STRING_ESCAPE)?;
    Some(8 * words.len() + at)
}

#[inline]
pub(crate) fn write_string(mut bytes: &[u8], out: &mut Vec<u8>) {
    out.push(PRESENT);
    while let Some(at) = find_string_mark(bytes) {
        out.extend_from_slice(&bytes[..at]);
        out.extend_from_slice(&[STRING_ESCAPE, bytes[at] + 1]);
        bytes = &bytes[at + 1..];
    }
    out.extend_from_slice(bytes);
    out.push(STRING_END);
}
