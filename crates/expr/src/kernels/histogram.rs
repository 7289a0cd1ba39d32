//! `width_bucket`: 0 before the first bound, the count plus one from the second on.

use datafusion::arrow::array::ArrayRef;
use num_bigint::BigInt;
use sluicedb_rows::ColumnType;

use super::Call;
use crate::{Error, Result};

pub(super) fn width_bucket(call: &Call) -> Result<ArrayRef> {
    let counts = call.values[3].exact();
    let count = |row| match counts(row) {
        ..=0 => Err(Error::new("count must be greater than zero")),
        count => Ok(count),
    };
    if call.types[0] != ColumnType::Double {
        let numbers = [0, 1, 2].map(|place| call.values[place].exact());
        return call.exact(|row| {
            let (count, numbers) = (count(row)?, numbers.each_ref().map(|own| own(row)));
            let [value, from, to] = numbers.map(BigInt::from);
            let before = || i128::try_from((value - &from) * count / (to - &from)).unwrap_or(count);
            bucket(numbers, count, before)
        });
    }
    let numbers = [0, 1, 2].map(|place| call.values[place].floats());
    call.exact(|row| {
        let (count, [value, from, to]) = (count(row)?, numbers.each_ref().map(|own| own(row)));
        if value.is_nan() || from.is_nan() || to.is_nan() {
            return Err(Error::new(
                "operand, lower bound, and upper bound cannot be NaN",
            ));
        }
        if !(to - from).is_finite() {
            return Err(Error::new("lower and upper bounds must be finite"));
        }
        let before = || match count as f64 * (value - from) {
            product if product.is_finite() => (product / (to - from)) as i128,
            _ => ((value - from) / (to - from) * count as f64) as i128,
        };
        bucket([value, from, to], count, before)
    })
}

/// `before` tells how many buckets come before a value that is within the bounds.
fn bucket<T: PartialOrd>(
    [value, from, to]: [T; 3],
    count: i128,
    before: impl FnOnce() -> i128,
) -> Result<i128> {
    let is_before = |a: &T, b: &T| if from < to { a < b } else { a > b };
    if from == to {
        Err(Error::new("lower bound cannot equal upper bound"))
    } else if is_before(&value, &from) {
        Ok(0)
    } else if is_before(&value, &to) {
        Ok(before().min(count) + 1)
    } else {
        Ok(count + 1)
    }
}
