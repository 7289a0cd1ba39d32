//! The four ways in which the values of a group become one.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, DurationMicrosecondType, Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, Float64Array, Int64Array,
    PrimitiveArray, UInt32Array,
};
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SortOptions};
use arrow_select::take::take;
use sluicedb_archive::{Error, Result};

pub(super) struct Groups {
    /// Neighbouring rows, and the place of their group.
    pub(super) stretches: Vec<(Range<usize>, usize)>,
    pub(super) count: usize,
}

/// Each passes over NULL.
#[derive(Clone, Copy)]
pub(super) enum Fold {
    Count,
    Add,
    Least,
    Greatest,
}

impl Fold {
    pub(super) fn apply(self, values: &ArrayRef, groups: &Groups, name: &str) -> Result<ArrayRef> {
        let sums = match (self, values.data_type()) {
            (Self::Count, _) => return Ok(count(values, groups)),
            (Self::Least, _) => return extreme(values, groups, Ordering::Less),
            (Self::Greatest, _) => return extreme(values, groups, Ordering::Greater),
            (Self::Add, DataType::Float64) => Some(add_floats(values.as_primitive(), groups)),
            (Self::Add, DataType::Duration(_)) => add::<DurationMicrosecondType>(values, groups),
            (Self::Add, DataType::Decimal128(..)) => {
                add::<Decimal128Type>(values, groups).filter(|own| {
                    own.as_primitive::<Decimal128Type>()
                        .validate_decimal_precision(38)
                        .is_ok()
                })
            }
            (Self::Add, _) => add::<Int64Type>(values, groups),
        };
        sums.ok_or_else(|| Error::InvalidQuery(format!("the sum of \"{name}\" is out of range")))
    }
}

/// Calls `visit` with each stretch of values that are not NULL, and its group.
fn known(values: &dyn Array, groups: &Groups, mut visit: impl FnMut(Range<usize>, usize)) {
    let nulls = values.nulls().filter(|own| own.null_count() > 0);
    for (range, group) in &groups.stretches {
        match nulls {
            None => visit(range.clone(), *group),
            Some(nulls) => {
                for (start, end) in nulls.inner().slice(range.start, range.len()).set_slices() {
                    visit(range.start + start..range.start + end, *group);
                }
            }
        }
    }
}

fn count(values: &ArrayRef, groups: &Groups) -> ArrayRef {
    let mut counts = vec![0; groups.count];
    known(values, groups, |range, group| {
        counts[group] += range.len() as i64
    });
    Arc::new(Int64Array::from(counts))
}

fn add_floats(values: &Float64Array, groups: &Groups) -> ArrayRef {
    let mut sums: Vec<Option<f64>> = vec![None; groups.count];
    known(values, groups, |range, group| {
        // Several sums at once let the processor overlap the additions.
        let (chunks, rest) = values.values()[range].as_chunks::<8>();
        let lanes = chunks.iter().fold([0.0; 8], |lanes: [f64; 8], chunk| {
            std::array::from_fn(|lane| lanes[lane] + chunk[lane])
        });
        *sums[group].get_or_insert(0.0) += lanes.iter().chain(rest).sum::<f64>();
    });
    Arc::new(Float64Array::from(sums))
}

/// None if a sum overflows.
fn add<T: ArrowPrimitiveType>(values: &ArrayRef, groups: &Groups) -> Option<ArrayRef> {
    let numbers = values.as_primitive::<T>().values();
    let (mut sums, mut fits) = (vec![None; groups.count], true);
    known(values, groups, |range, group| {
        let first = sums[group].unwrap_or(T::Native::ZERO);
        sums[group] = numbers[range]
            .iter()
            .try_fold(first, |sum, &own| sum.add_checked(own).ok());
        fits &= sums[group].is_some();
    });
    let sums: PrimitiveArray<T> = sums.into_iter().collect();
    fits.then(|| -> ArrayRef { Arc::new(sums.with_data_type(values.data_type().clone())) })
}

fn extreme(values: &ArrayRef, groups: &Groups, wanted: Ordering) -> Result<ArrayRef> {
    let rows = match values
        .as_primitive_opt::<Float64Type>()
        .map(|own| own.values())
    {
        Some(floats) => best_rows(values, groups, |row, best| {
            let (own, other) = (floats[row], floats[best]);
            own.partial_cmp(&other)
                .unwrap_or_else(|| own.is_nan().cmp(&other.is_nan()))
                == wanted
        }),
        None => {
            let compare = make_comparator(values, values, SortOptions::default())?;
            best_rows(values, groups, |row, best| compare(row, best) == wanted)
        }
    };
    Ok(take(values, &rows, None)?)
}

fn best_rows(
    values: &ArrayRef,
    groups: &Groups,
    beats: impl Fn(usize, usize) -> bool,
) -> UInt32Array {
    let mut rows: Vec<Option<u32>> = vec![None; groups.count];
    known(values, groups, |range, group| {
        let first = rows[group].map_or(range.start, |own| own as usize);
        rows[group] =
            Some(range.fold(first, |best, row| if beats(row, best) { row } else { best }) as u32);
    });
    rows.into()
}
