//! PostgreSQL's text forms of values, written and read.

pub(crate) mod array;
mod float;
pub(crate) mod parse;
pub(crate) mod parse_time;
mod parser;
mod time;

use std::fmt::{self, Write};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, FixedSizeBinaryArray, StringArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use sluicedb_rows::ColumnType;
use uuid::Uuid;

pub use self::parser::TextParser;
use crate::numeric::{is_unconstrained, pow10};
use crate::value::{canonical_array, exact_values, natives};
use crate::zone::offset_text;
use crate::{Result, TimeZone};

#[derive(Debug)]
enum Values {
    Boolean(BooleanArray),
    Exact(ColumnType, ScalarBuffer<i128>),
    Real(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
    Text(StringArray),
    Bytea(BinaryArray),
    Uuid(FixedSizeBinaryArray),
    Interval(ScalarBuffer<IntervalMonthDayNano>),
    Instant(TimeZone, ScalarBuffer<i64>),
    Array(OffsetBuffer<i32>, Box<TextColumn>),
}

/// Writes the values of a column as PostgreSQL does, but for booleans, which are `true` and `false`.
///
/// A `NUMERIC` of 38 digits with 10 or more decimals stands for PostgreSQL's unconstrained one, and
/// is written without trailing zeros.
#[derive(Debug)]
pub struct TextColumn {
    values: Values,
    nulls: Option<NullBuffer>,
}

impl TextColumn {
    /// Arrow types that hold no [`ColumnType`] are written as Arrow displays them. A `TIMESTAMPTZ`
    /// is written in the zone that [labels](TimeZone::label) it.
    pub fn new(array: &ArrayRef) -> Result<Self> {
        Self::in_zone(array, TimeZone::of_label(array.data_type()))
    }

    /// Like [`Self::new`], with `TIMESTAMPTZ` as the clocks of a zone show it.
    pub fn in_zone(array: &ArrayRef, zone: TimeZone) -> Result<Self> {
        let nulls = array.logical_nulls();
        let Some(column_type) = ColumnType::from_arrow(array.data_type()) else {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            let texts = (0..array.len()).map(|row| formatter.value(row).try_to_string().map(Some));
            let values = Values::Text(texts.collect::<Result<_, _>>()?);
            return Ok(Self { values, nulls });
        };
        let array = canonical_array(array.clone(), column_type)?;
        let values = match column_type {
            ColumnType::Boolean => Values::Boolean(array.as_boolean().clone()),
            ColumnType::Real => Values::Real(natives(&array)),
            ColumnType::Double => Values::Double(natives(&array)),
            ColumnType::Text | ColumnType::Json | ColumnType::Jsonb => {
                Values::Text(array.as_string().clone())
            }
            ColumnType::Bytea => Values::Bytea(array.as_binary().clone()),
            ColumnType::Uuid => Values::Uuid(array.as_fixed_size_binary().clone()),
            ColumnType::Interval => Values::Interval(natives(&array)),
            ColumnType::TimestampTz => Values::Instant(zone, natives(&array)),
            ColumnType::Array(_) => {
                let lists = array.as_list::<i32>();
                // A slice still has the elements of all rows.
                let (offsets, first) = (lists.offsets(), lists.offsets()[0] as usize);
                let used = lists
                    .values()
                    .slice(first, offsets[lists.len()] as usize - first);
                let offsets = OffsetBuffer::from_lengths(offsets.lengths());
                Values::Array(offsets, Box::new(Self::in_zone(&used, zone)?))
            }
            _ => Values::Exact(column_type, exact_values(&array)),
        };
        Ok(Self { values, nulls })
    }

    /// Appends a row's value to `out`. For NULL it appends nothing and returns false.
    pub fn write(&self, row: usize, out: &mut String) -> bool {
        let has_value = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if has_value {
            self.write_value(row, out).expect("a string takes any text");
        }
        has_value
    }

    /// Like [`Self::write`], but a boolean is one letter, as PostgreSQL has it outside of casts.
    pub(crate) fn write_briefly(&self, row: usize, out: &mut String) -> bool {
        let (start, has_value) = (out.len(), self.write(row, out));
        if let Values::Boolean(_) = self.values {
            out.truncate(start + 1);
        }
        has_value
    }

    fn write_value(&self, row: usize, out: &mut String) -> fmt::Result {
        match &self.values {
            Values::Boolean(values) => write!(out, "{}", values.value(row)),
            Values::Exact(column_type, values) => write_exact(*column_type, values[row], out),
            Values::Real(values) => float::write(values[row], out),
            Values::Double(values) => float::write(values[row], out),
            Values::Text(values) => out.write_str(values.value(row)),
            Values::Bytea(values) => {
                out.push_str("\\x");
                let mut bytes = values.value(row).iter();
                bytes.try_for_each(|byte| write!(out, "{byte:02x}"))
            }
            Values::Uuid(values) => {
                let uuid = Uuid::from_slice(values.value(row)).map_err(|_| fmt::Error)?;
                write!(out, "{uuid}")
            }
            Values::Interval(values) => time::write_interval(values[row].into(), out),
            Values::Instant(zone, values) => {
                let offset = zone.offset_at(values[row].into());
                time::write_timestamp(i128::from(values[row]) + offset, offset_text(offset), out)
            }
            Values::Array(offsets, elements) => {
                let mut text = String::new();
                out.push('{');
                for place in offsets[row]..offsets[row + 1] {
                    out.extend((place > offsets[row]).then_some(','));
                    text.clear();
                    match elements.write_briefly(place as usize, &mut text) {
                        true => array::write_element(&text, out),
                        false => out.push_str("NULL"),
                    }
                }
                out.write_char('}')
            }
        }
    }
}

fn write_exact(column_type: ColumnType, units: i128, out: &mut String) -> fmt::Result {
    match column_type {
        ColumnType::Numeric { precision, scale } if scale > 0 => {
            let (size, one) = (units.unsigned_abs(), pow10(scale) as u128);
            let (sign, width) = (if units < 0 { "-" } else { "" }, usize::from(scale));
            write!(out, "{sign}{}.{:0width$}", size / one, size % one)?;
            if is_unconstrained(precision, scale) {
                trim_fraction(out);
            }
            Ok(())
        }
        ColumnType::Date => time::write_date(units as i64, out),
        ColumnType::Time => time::write_time(units, out),
        ColumnType::Timestamp => time::write_timestamp(units, "", out),
        _ => write!(out, "{units}"),
    }
}

/// Drops the trailing zeros of the fraction that ends `out`, and its point if nothing is left.
pub(crate) fn trim_fraction(out: &mut String) {
    let trimmed = out.trim_end_matches('0');
    out.truncate(trimmed.strip_suffix('.').unwrap_or(trimmed).len());
}
