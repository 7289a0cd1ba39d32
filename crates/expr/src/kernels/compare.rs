//! Comparisons. Arrow compares bits, so operands are first brought into a comparable form.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BinaryBuilder, BooleanArray};
use datafusion::arrow::compute::kernels::{cmp, zip::zip};
use datafusion::arrow::compute::{is_null, nullif, or_kleene};
use sluicedb_rows::{ColumnType, NULL_VALUE, RowEncoder};

use super::Call;
use crate::coercion::{comparison_type, is_exact};
use crate::function::{Comparison, Function};
use crate::numeric::{MAX_DIGITS, pow10, rescaler, scale_of};
use crate::value::{Value, exact_array, exact_values, float_array, float_values};
use crate::{Error, Result, TimeZone};

/// With so many items, and as many rows, hashing beats comparing each pair.
const HASHED_LIST_MIN: usize = 64;

pub(crate) fn compare(comparison: Comparison, a: &Value, b: &Value) -> Result<BooleanArray> {
    let kernel = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
        Comparison::Distinct => cmp::distinct,
        Comparison::NotDistinct => cmp::not_distinct,
    };
    Ok(kernel(a, b)?)
}

/// A value in the type of a comparison, with one zero, one NaN and one form of each interval.
/// An array becomes the bytes of its key.
///
/// A number with too many digits for that type becomes 10^38 units, just past all that it holds.
/// The other operand has the type's own scale, so it always fits and the order is kept.
pub(crate) fn comparable(
    value: &Value,
    from: ColumnType,
    to: ColumnType,
    zone: TimeZone,
) -> Result<Value> {
    let nulls = || value.array.nulls().cloned();
    let cast = || super::convert(value, from, to, zone);
    let array = match to {
        ColumnType::Numeric { scale, .. } if from != to && is_exact(from) => {
            let (rescale, limit) = (rescaler(scale_of(from), scale), pow10(MAX_DIGITS));
            let units = exact_values(&value.array);
            let units = units.iter().map(|&n| rescale(n).clamp(-limit, limit));
            exact_array(to, units.collect(), nulls())
        }
        ColumnType::Real | ColumnType::Double => {
            let floats = float_values(&cast()?.array);
            let canonical = |&n: &f64| if n.is_nan() { f64::NAN } else { n + 0.0 };
            float_array(to, floats.iter().map(canonical).collect(), nulls())
        }
        ColumnType::Interval => {
            let intervals = value.intervals();
            let call = Call {
                values: &[],
                types: &[],
                result: to,
                zone,
                rows: value.array.len(),
                nulls: nulls(),
            };
            call.intervals(|row| Ok(intervals(row).canonical()))?
        }
        ColumnType::Array(_) => keys(&cast()?.array)?,
        _ => return cast(),
    };
    let is_constant = value.is_constant;
    Ok(Value { array, is_constant })
}

fn keys(arrays: &ArrayRef) -> Result<ArrayRef> {
    let encoder = RowEncoder::canonical(slice::from_ref(arrays));
    let (mut keys, mut key) = (BinaryBuilder::new(), Vec::new());
    for row in 0..arrays.len() {
        key.clear();
        encoder.encode(row, &mut key);
        i32::try_from(keys.values_slice().len() + key.len()).map_err(|_| super::too_much_text())?;
        keys.append_option(arrays.is_valid(row).then_some(&key));
    }
    Ok(Arc::new(keys.finish()))
}

fn spread(flags: BooleanArray, rows: usize) -> BooleanArray {
    if flags.len() == rows {
        return flags;
    }
    std::iter::repeat_n(flags.iter().next().flatten(), rows).collect()
}

/// The operands are comparable already.
pub(super) fn is_in(call: &Call) -> Result<ArrayRef> {
    let items = &call.values[1..];
    if call.rows.min(items.len()) >= HASHED_LIST_MIN && items.iter().all(|item| item.is_constant) {
        return Ok(Arc::new(is_in_set(&call.values[0].array, items)));
    }
    let mut found = BooleanArray::from(vec![false; call.rows]);
    for item in items {
        let equal = cmp::eq(&call.values[0], item)?;
        found = or_kleene(&found, &spread(equal, call.rows))?;
    }
    Ok(Arc::new(found))
}

fn is_in_set(column: &ArrayRef, constants: &[Value]) -> BooleanArray {
    let encoded = |item: &Value| {
        let mut bytes = Vec::new();
        RowEncoder::exact(slice::from_ref(&item.array)).encode(0, &mut bytes);
        bytes
    };
    let set: HashSet<_> = constants.iter().map(encoded).collect();
    let when_absent = (!set.contains(NULL_VALUE)).then_some(false);
    let (encoder, mut bytes) = (RowEncoder::exact(slice::from_ref(column)), Vec::new());
    let answer = |row| {
        bytes.clear();
        encoder.encode(row, &mut bytes);
        let answer = set.contains(&bytes).then_some(true).or(when_absent);
        answer.filter(|_| column.is_valid(row))
    };
    (0..column.len()).map(answer).collect()
}

pub(super) fn null_if(call: &Call) -> Result<ArrayRef> {
    let common = comparison_type(call.types[0], call.types[1]);
    let common = common.ok_or_else(|| Error::invalid("NULLIF types cannot be matched"))?;
    let key = |place: usize| comparable(&call.values[place], call.types[place], common, call.zone);
    let equal = spread(cmp::eq(&key(0)?, &key(1)?)?, call.rows);
    Ok(nullif(
        &call.values[0].clone().into_array(call.rows)?,
        &equal,
    )?)
}

/// `greatest` or `least`. NULLs are passed over, and the first of equal values wins.
pub(super) fn extreme(function: Function, call: &Call) -> Result<ArrayRef> {
    let beats = match function {
        Function::Greatest => Comparison::Greater,
        _ => Comparison::Less,
    };
    let key = |value: &Value| comparable(value, call.result, call.result, call.zone);
    let mut best = Value::column(call.values[0].clone().into_array(call.rows)?);
    for value in &call.values[1..] {
        let value = Value::column(value.clone().into_array(call.rows)?);
        let wins = compare(beats, &key(&value)?, &key(&best)?)?;
        let replaces = or_kleene(&wins, &is_null(&best.array)?)?;
        best = Value::column(zip(&replaces, &value, &best)?);
    }
    Ok(best.array)
}
