//! `string_agg` and `array_agg`, once their rows are in order.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringBuilder, UInt32Array};
use datafusion::arrow::compute::take;

use crate::kernels::lists::{assemble, check_total, checked_length};
use crate::{AggregateFunction, Error, Result};

/// A value for each group, which lists its rows of the arguments in order.
pub(crate) fn collect<Rows: Iterator<Item = usize>>(
    function: AggregateFunction,
    arguments: &[ArrayRef],
    groups: impl Iterator<Item = Rows>,
) -> Result<ArrayRef> {
    if function == AggregateFunction::StringAgg {
        return join(arguments, groups);
    }
    let (mut lengths, mut picks) = (Vec::new(), Vec::new());
    for rows in groups {
        let before = picks.len();
        picks.extend(rows.map(|row| row as u32));
        lengths.push(checked_length(picks.len() - before)?);
        check_total(picks.len())?;
    }
    let nulls = lengths.iter().map(|&length| length > 0).collect();
    let elements = take(&arguments[0], &UInt32Array::from(picks), None)?;
    assemble(lengths, elements, Some(nulls))
}

fn join<Rows: Iterator<Item = usize>>(
    arguments: &[ArrayRef],
    groups: impl Iterator<Item = Rows>,
) -> Result<ArrayRef> {
    let [texts, separators] = [0, 1].map(|place| arguments[place].as_string::<i32>());
    let mut joined = StringBuilder::new();
    for rows in groups {
        let mut text: Option<String> = None;
        for row in rows.filter(|&row| texts.is_valid(row)) {
            let has_separator = text.is_some() && separators.is_valid(row);
            let text = text.get_or_insert_default();
            text.extend(has_separator.then(|| separators.value(row)));
            text.push_str(texts.value(row));
            if i32::try_from(joined.values_slice().len() + text.len()).is_err() {
                return Err(Error::new("string_agg gives more than 2 GiB of text"));
            }
        }
        joined.append_option(text);
    }
    Ok(Arc::new(joined.finish()))
}
