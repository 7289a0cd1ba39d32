//! Which rows a selection means. Values compare as in PostgreSQL.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar, StringArray};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp;
use arrow_row::{RowConverter, SortField};
use arrow_select::filter::filter_record_batch;
use hashbrown::HashSet;
use sluicedb_archive::backend::{Keys, Selection};
use sluicedb_archive::{ColumnType, Condition, Error, Result, Value};

use crate::merge::is_among;
use crate::state::column;

/// Arrow tells the two zeros apart, and NaNs by their bits.
pub(super) fn comparable(array: &ArrayRef) -> ArrayRef {
    match array.as_primitive_opt::<Float64Type>() {
        Some(floats) => Arc::new(
            floats.unary::<_, Float64Type>(|own| if own.is_nan() { f64::NAN } else { own + 0.0 }),
        ),
        None => array.clone(),
    }
}

/// The columns must begin with the key, and hold those of the filters.
pub(super) fn selected(
    rows: &RecordBatch,
    starts: &Range<i64>,
    selection: &Selection,
) -> Result<RecordBatch> {
    let keys = Keys::of(rows);
    let ends_after = selection.ends_after.unwrap_or(i64::MIN);
    let mut mask = BooleanBuffer::collect_bool(rows.num_rows(), |row| {
        starts.contains(&keys.starts[row]) & (keys.ends[row] > ends_after)
    });
    if !selection.entities.is_empty() {
        let mut last = ("", false);
        mask &= &BooleanBuffer::collect_bool(rows.num_rows(), |row| {
            let entity = keys.entities.value(row);
            if entity != last.0 {
                last = (entity, is_among(&selection.entities, entity));
            }
            last.1
        });
    }
    for (name, condition) in &selection.filters {
        let column_type = selection.table.column(name)?.column_type;
        mask &= &meets(column(rows, name)?, column_type, condition)?;
    }
    Ok(filter_record_batch(rows, &BooleanArray::new(mask, None))?)
}

pub(super) fn meets(
    array: &ArrayRef,
    column_type: ColumnType,
    condition: &Condition,
) -> Result<BooleanBuffer> {
    let array = comparable(array);
    let is_known = BooleanBuffer::collect_bool(array.len(), |row| array.is_valid(row));
    let one = |value: &Value| Scalar::new(comparable(&column_type.array([value])));
    let holds = match condition {
        Condition::IsNull => return Ok(!&is_known),
        Condition::IsNotNull => return Ok(is_known),
        Condition::In(values) => return Ok(&is_in(&array, column_type, values)? & &is_known),
        Condition::NotIn(values) => return Ok(&!&is_in(&array, column_type, values)? & &is_known),
        Condition::Between(low, high) => {
            let (above, below) = (
                cmp::gt_eq(&array, &one(low))?,
                cmp::lt_eq(&array, &one(high))?,
            );
            return Ok(&(above.values() & below.values()) & &is_known);
        }
        Condition::Equal(value) => cmp::eq(&array, &one(value)),
        Condition::NotEqual(value) => cmp::neq(&array, &one(value)),
        Condition::Less(value) => cmp::lt(&array, &one(value)),
        Condition::LessOrEqual(value) => cmp::lt_eq(&array, &one(value)),
        Condition::Greater(value) => cmp::gt(&array, &one(value)),
        Condition::GreaterOrEqual(value) => cmp::gt_eq(&array, &one(value)),
        Condition::Like(pattern) => {
            arrow_string::like::like(&array, &StringArray::new_scalar(pattern))
        }
        other => {
            return Err(Error::InvalidQuery(format!(
                "this backend can't test {other:?}"
            )));
        }
    };
    Ok(holds?.values() & &is_known)
}

fn is_in(array: &ArrayRef, column_type: ColumnType, values: &[Value]) -> Result<BooleanBuffer> {
    let converter = RowConverter::new(vec![SortField::new(column_type.to_arrow())])?;
    let values = converter.convert_columns(&[comparable(&column_type.array(values))])?;
    let values: HashSet<_> = values.iter().collect();
    let rows = converter.convert_columns(std::slice::from_ref(array))?;
    Ok(rows.iter().map(|row| values.contains(&row)).collect())
}
