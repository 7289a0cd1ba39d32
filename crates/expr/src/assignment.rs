//! The casts that happen by themselves when a value is stored in a column.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use datafusion::arrow::datatypes::DataType;
use sluicedb_rows::ColumnType::{self, *};

use crate::coercion::is_castable;
use crate::numeric::range_of;
use crate::value::{Value, canonical_array, exact_values};
use crate::{Error, Result, TimeZone, kernels, typing};

/// Whether a column of type `to` takes a value of type `from` without a written cast.
///
/// Queries know JSON only as text, so a JSON column takes text.
pub fn is_assignable(from: ColumnType, to: ColumnType) -> bool {
    match (from, to) {
        (Text | Json | Jsonb, _) => matches!(to, Text | Json | Jsonb),
        (Array(from), Array(to)) => is_assignable(from.into(), to.into()),
        (Boolean, Integer) | (Integer, Boolean) => false,
        _ => is_castable(from, to),
    }
}

/// The type that [`assign`] takes the values of an Arrow type for.
pub fn assigned_type(data_type: &DataType) -> Result<ColumnType> {
    let known = match data_type {
        DataType::Dictionary(_, values) => return assigned_type(values),
        DataType::Date64 => Some(Date),
        DataType::Float16 => Some(Real),
        DataType::FixedSizeBinary(length) if *length != 16 => Some(Bytea),
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            ColumnType::from_arrow(&DataType::Decimal128(*precision, *scale))
        }
        other => ColumnType::from_arrow(other),
    };
    known.ok_or_else(|| Error::unsupported(format_args!("the Arrow type {data_type}")))
}

/// Values of any Arrow type in exactly the type `to`. Text is parsed, as a literal would be.
///
/// The array may come from outside, so its values are checked even where the type is right.
pub fn assign(array: &ArrayRef, to: ColumnType) -> Result<ArrayRef> {
    assign_in_zone(array, to, TimeZone::UTC)
}

/// Like [`assign`], in a session of some zone.
pub fn assign_in_zone(array: &ArrayRef, to: ColumnType, zone: TimeZone) -> Result<ArrayRef> {
    if array.data_type().is_null() {
        return Ok(new_null_array(&to.to_arrow(), array.len()));
    }
    let from = assigned_type(array.data_type())?;
    let array = canonical_array(array.clone(), from)?;
    check_range(&array, from)?;
    if from == to {
        return Ok(array);
    }
    typing::cast(from, to)?;
    Ok(kernels::convert(&Value::column(array), from, to, zone)?.array)
}

/// The types must be castable, and the array of exactly the first.
pub(crate) fn convert(array: ArrayRef, from: ColumnType, to: ColumnType) -> Result<ArrayRef> {
    Ok(kernels::convert(&Value::column(array), from, to, TimeZone::UTC)?.array)
}

/// Arrow's types hold more than SQL's.
fn check_range(array: &ArrayRef, own: ColumnType) -> Result<()> {
    if let Some(element) = own.element() {
        let mut lists = array.as_list::<i32>().iter().flatten();
        return lists.try_for_each(|elements| check_range(&elements, element));
    }
    if !matches!(own, Numeric { .. } | Date | Time | Timestamp | TimestampTz) {
        return Ok(());
    }
    let (range, units) = (range_of(own), exact_values(array));
    if (0..array.len()).any(|row| !range.contains(&units[row]) && array.is_valid(row)) {
        return Err(Error::out_of_range(own));
    }
    Ok(())
}
