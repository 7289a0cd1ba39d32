use std::mem::take;
use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType, UInt64Type,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray,
    PrimitiveArray, StringArray,
};
use arrow_buffer::{IntervalMonthDayNano, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::Field;

use crate::encode::{ARRAY_END, NULL, PRESENT, STRING_END, find_string_mark, interval_span};
use crate::{ColumnType, varint};

/// Stored bytes that are not a row of the expected types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stored row is damaged")]
pub struct DamagedRow;

/// The number of bytes that the encoded value at the start of `input` takes.
#[inline]
pub fn value_length(column_type: ColumnType, input: &[u8]) -> Result<usize, DamagedRow> {
    let integers = |count: usize| {
        let mut rest = input;
        (0..count).try_for_each(|_| varint::read(&mut rest).map(drop))?;
        Some(input.len() - rest.len())
    };
    let length = match column_type {
        _ if input.first() == Some(&NULL) => Some(1),
        ColumnType::Real | ColumnType::Double => Some(9),
        ColumnType::Uuid => Some(17),
        ColumnType::Text | ColumnType::Json | ColumnType::Jsonb | ColumnType::Bytea => {
            string_length(input)
        }
        ColumnType::Interval => integers(3),
        ColumnType::Array(element) => array_length(element.into(), input),
        _ => integers(1),
    };
    length
        .filter(|&length| length <= input.len())
        .ok_or(DamagedRow)
}

#[inline]
fn string_length(input: &[u8]) -> Option<usize> {
    let mut length = 0;
    loop {
        length += find_string_mark(&input[length..])? + 1;
        if input[length - 1] == STRING_END {
            return Some(length);
        }
    }
}

fn array_length(element: ColumnType, input: &[u8]) -> Option<usize> {
    let mut rest = input;
    each_element(&mut rest, |rest| {
        rest.split_off(..value_length(element, rest).ok()?)
            .map(drop)
    })?;
    Some(input.len() - rest.len())
}

/// Steps over an array and counts its elements. `read` must step over one.
pub(crate) fn each_element(
    input: &mut &[u8],
    mut read: impl FnMut(&mut &[u8]) -> Option<()>,
) -> Option<usize> {
    *input = input.strip_prefix(&[PRESENT])?;
    let mut count = 0;
    while *input.first()? != ARRAY_END {
        read(input)?;
        count += 1;
    }
    *input = &input[1..];
    Some(count)
}

/// Turns encoded rows back into Arrow columns.
pub struct RowDecoder {
    columns: Vec<ColumnBuilder>,
}

impl RowDecoder {
    /// A decoder of rows with the given types.
    pub fn new(types: &[ColumnType]) -> Self {
        Self {
            columns: types
                .iter()
                .map(|&column_type| ColumnBuilder::new(column_type))
                .collect(),
        }
    }

    /// Appends the row at the start of `input`, and moves `input` past it.
    #[inline]
    pub fn push(&mut self, input: &mut &[u8]) -> Result<(), DamagedRow> {
        (0..self.columns.len()).try_for_each(|column| self.push_value(column, input))
    }

    /// Appends the value at the start of `input` to one column, and moves `input` past it.
    #[inline]
    pub fn push_value(&mut self, column: usize, input: &mut &[u8]) -> Result<(), DamagedRow> {
        self.columns[column].push(input).ok_or(DamagedRow)
    }

    /// Appends a row of NULLs.
    pub fn push_nulls(&mut self) {
        self.columns.iter_mut().for_each(ColumnBuilder::push_null);
    }

    /// Takes the columns built so far.
    pub fn finish(&mut self) -> Result<Vec<ArrayRef>, DamagedRow> {
        self.columns
            .iter_mut()
            .map(|column| column.finish().ok_or(DamagedRow))
            .collect()
    }
}

enum Values {
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
    Floats(Vec<f64>),
    Strings {
        lengths: Vec<usize>,
        bytes: Vec<u8>,
    },
    Uuids(Vec<u8>),
    Intervals(Vec<IntervalMonthDayNano>),
    Arrays {
        lengths: Vec<usize>,
        elements: Box<ColumnBuilder>,
    },
}

struct ColumnBuilder {
    column_type: ColumnType,
    values: Values,
    nulls: NullBufferBuilder,
}

impl ColumnBuilder {
    fn new(column_type: ColumnType) -> Self {
        let values = match column_type {
            ColumnType::UnsignedBigInt | ColumnType::Numeric { .. } => Values::Wide(Vec::new()),
            ColumnType::Real | ColumnType::Double => Values::Floats(Vec::new()),
            ColumnType::Text | ColumnType::Json | ColumnType::Jsonb | ColumnType::Bytea => {
                Values::Strings {
                    lengths: Vec::new(),
                    bytes: Vec::new(),
                }
            }
            ColumnType::Uuid => Values::Uuids(Vec::new()),
            ColumnType::Interval => Values::Intervals(Vec::new()),
            ColumnType::Array(element) => Values::Arrays {
                lengths: Vec::new(),
                elements: Box::new(Self::new(element.into())),
            },
            _ => Values::Narrow(Vec::new()),
        };
        Self {
            column_type,
            values,
            nulls: NullBufferBuilder::new(0),
        }
    }

    fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Narrow(values) => values.push(0),
            Values::Wide(values) => values.push(0),
            Values::Floats(values) => values.push(0.0),
            Values::Strings { lengths, .. } | Values::Arrays { lengths, .. } => lengths.push(0),
            Values::Uuids(bytes) => bytes.extend_from_slice(&[0; 16]),
            Values::Intervals(values) => values.push(IntervalMonthDayNano::ZERO),
        }
    }

    #[inline]
    fn push(&mut self, input: &mut &[u8]) -> Option<()> {
        if let Some(rest) = input.strip_prefix(&[NULL]) {
            *input = rest;
            self.push_null();
            return Some(());
        }
        self.nulls.append_non_null();
        match &mut self.values {
            Values::Narrow(values) => values.push(varint::read(input)?.try_into().ok()?),
            Values::Wide(values) => values.push(varint::read(input)?),
            Values::Floats(values) => values.push(read_float(input)?),
            Values::Strings { lengths, bytes } => lengths.push(read_string(input, bytes)?),
            Values::Uuids(bytes) => bytes.extend_from_slice(&read_fixed::<16>(input)?),
            Values::Intervals(values) => values.push(read_interval(input)?),
            Values::Arrays { lengths, elements } => lengths.push(elements.push_elements(input)?),
        }
        Some(())
    }

    #[inline(never)]
    fn push_elements(&mut self, input: &mut &[u8]) -> Option<usize> {
        each_element(input, |rest| self.push(rest))
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        let nulls = self.nulls.finish();
        let of = self.column_type;
        Some(match (&mut self.values, of) {
            (Values::Narrow(values), ColumnType::Boolean) => Arc::new(BooleanArray::new(
                values.drain(..).map(|n| n != 0).collect(),
                nulls,
            )),
            (Values::Narrow(values), ColumnType::SmallInt) => {
                array::<Int16Type>(of, narrowed(values)?, nulls)
            }
            (Values::Narrow(values), ColumnType::Integer) => {
                array::<Int32Type>(of, narrowed(values)?, nulls)
            }
            (Values::Narrow(values), ColumnType::Date) => {
                array::<Date32Type>(of, narrowed(values)?, nulls)
            }
            (Values::Narrow(values), ColumnType::BigInt) => {
                array::<Int64Type>(of, take(values), nulls)
            }
            (Values::Narrow(values), ColumnType::Time) => {
                array::<Time64MicrosecondType>(of, take(values), nulls)
            }
            (Values::Narrow(values), _) => {
                array::<TimestampMicrosecondType>(of, take(values), nulls)
            }
            (Values::Wide(values), ColumnType::UnsignedBigInt) => {
                array::<UInt64Type>(of, narrowed(values)?, nulls)
            }
            (Values::Wide(values), _) => array::<Decimal128Type>(of, take(values), nulls),
            (Values::Floats(values), ColumnType::Real) => {
                array::<Float32Type>(of, values.drain(..).map(|n| n as f32).collect(), nulls)
            }
            (Values::Floats(values), _) => array::<Float64Type>(of, take(values), nulls),
            (Values::Strings { lengths, bytes }, _) => {
                i32::try_from(bytes.len()).ok()?;
                let (offsets, bytes) = (
                    OffsetBuffer::from_lengths(lengths.drain(..)),
                    take(bytes).into(),
                );
                match of {
                    ColumnType::Bytea => {
                        Arc::new(BinaryArray::try_new(offsets, bytes, nulls).ok()?)
                    }
                    _ => Arc::new(StringArray::try_new(offsets, bytes, nulls).ok()?),
                }
            }
            (Values::Uuids(bytes), _) => {
                Arc::new(FixedSizeBinaryArray::try_new(16, take(bytes).into(), nulls).ok()?)
            }
            (Values::Intervals(values), _) => {
                array::<IntervalMonthDayNanoType>(of, take(values), nulls)
            }
            (Values::Arrays { lengths, elements }, _) => {
                let elements = elements.finish()?;
                i32::try_from(elements.len()).ok()?;
                let item = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Arc::new(ListArray::try_new(item, offsets, elements, nulls).ok()?)
            }
        })
    }
}

fn array<T: ArrowPrimitiveType>(
    of: ColumnType,
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(of.to_arrow()))
}

fn narrowed<Wide, Narrow: TryFrom<Wide>>(values: &mut Vec<Wide>) -> Option<Vec<Narrow>> {
    let mut narrow = Vec::with_capacity(values.len());
    for value in values.drain(..) {
        narrow.push(value.try_into().ok()?);
    }
    Some(narrow)
}

pub(crate) fn read_fixed<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (bytes, rest) = input.strip_prefix(&[PRESENT])?.split_first_chunk()?;
    *input = rest;
    Some(*bytes)
}

#[inline]
pub(crate) fn read_float(input: &mut &[u8]) -> Option<f64> {
    let ordered = u64::from_be_bytes(read_fixed(input)?);
    Some(f64::from_bits(if ordered >> 63 == 1 {
        ordered ^ 1 << 63
    } else {
        !ordered
    }))
}

/// Appends a string to `out` and returns its length.
#[inline]
pub(crate) fn read_string(input: &mut &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let start = out.len();
    let mut rest = input.strip_prefix(&[PRESENT])?;
    loop {
        let at = find_string_mark(rest)?;
        out.extend_from_slice(&rest[..at]);
        if rest[at] == STRING_END {
            *input = &rest[at + 1..];
            return Some(out.len() - start);
        }
        out.push(rest.get(at + 1)?.checked_sub(1)?);
        rest = &rest[at + 2..];
    }
}

pub(crate) fn read_interval(input: &mut &[u8]) -> Option<IntervalMonthDayNano> {
    let span = varint::read(input)?;
    let months = i32::try_from(varint::read(input)?).ok()?;
    let days = i32::try_from(varint::read(input)?).ok()?;
    let nanoseconds = span.checked_sub(interval_span(months.into(), days.into()))?;
    Some(IntervalMonthDayNano::new(
        months,
        days,
        nanoseconds.try_into().ok()?,
    ))
}
