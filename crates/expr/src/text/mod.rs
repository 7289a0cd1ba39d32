//! PostgreSQL's text forms of values, written and read.

mod float;
pub(crate) mod parse;
pub(crate) mod parse_time;
mod time;

use std::fmt::{self, Write};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, FixedSizeBinaryArray, StringArray,
};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use sluicedb_rows::ColumnType;
use uuid::Uuid;

use crate::Result;
use crate::numeric::{is_unconstrained, pow10};
use crate::value::{canonical_array, exact_values, natives};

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
    /// Arrow types that hold no [`ColumnType`] are written as Arrow displays them.
    pub fn new(array: &ArrayRef) -> Result<Self> {
        let nulls = array.logical_nulls();
        let known = ColumnType::from_arrow(array.data_type());
        let Some(column_type) = known.filter(|own| own.element().is_none()) else {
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
            ColumnType::Text | ColumnType::Json => Values::Text(array.as_string().clone()),
            ColumnType::Bytea => Values::Bytea(array.as_binary().clone()),
            ColumnType::Uuid => Values::Uuid(array.as_fixed_size_binary().clone()),
            ColumnType::Interval => Values::Interval(natives(&array)),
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
        ColumnType::TimestampTz => time::write_timestamp(units, "+00", out),
        _ => write!(out, "{units}"),
    }
}

/// Drops the trailing zeros of the fraction that ends `out`, and its point if nothing is left.
fn trim_fraction(out: &mut String) {
    let trimmed = out.trim_end_matches('0');
    out.truncate(trimmed.strip_suffix('.').unwrap_or(trimmed).len());
}
