//! The values of `generate_series`, as an array for each row.

use std::cmp::Ordering;

use datafusion::arrow::array::ArrayRef;
use sluicedb_rows::ColumnType;

use super::Call;
use super::lists::{assemble, check_total, checked_length};
use crate::numeric::{pow10, scale_of};
use crate::value::exact_array;
use crate::{Error, Result};

pub(super) fn compute(call: &Call) -> Result<ArrayRef> {
    match (call.values.get(2), call.types.get(2)) {
        (Some(step), Some(ColumnType::Interval)) => {
            let step = step.intervals();
            let next = |row, value| step(row).after(value, call.zone);
            fill(call, |row| step(row).span(), next)
        }
        (step, _) => {
            let (step, one) = (
                step.map(|step| step.exact()),
                pow10(scale_of(call.types[0])),
            );
            let step = |row| step.as_ref().map_or(one, |step| step(row));
            fill(call, step, |row, value| value.saturating_add(step(row)))
        }
    }
}

/// Only the sign of `step` counts.
fn fill(
    call: &Call,
    step: impl Fn(usize) -> i128,
    next: impl Fn(usize, i128) -> i128,
) -> Result<ArrayRef> {
    let (start, stop, mut values) = (call.values[0].exact(), call.values[1].exact(), Vec::new());
    let lengths = call.each(|row| {
        let (past, first, mut value) = (step(row).cmp(&0), values.len(), start(row));
        if past == Ordering::Equal {
            return Err(Error::new("step size cannot equal zero"));
        }
        while value.cmp(&stop(row)) != past {
            values.push(value);
            checked_length(values.len() - first)?;
            value = next(row, value);
        }
        check_total(values.len()).map(|()| values.len() - first)
    })?;
    let elements = exact_array(call.types[0], values, None);
    assemble(lengths, elements, call.nulls.clone())
}
