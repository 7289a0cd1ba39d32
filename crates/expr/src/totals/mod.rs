//! Running totals that are exact, so that taking a row away undoes adding it.
//!
//! Integer sums wrap, at widths that hold any sum of 2^63 values. So whatever a delta passes
//! through, a total of rows that exist is exact.

mod bits;
mod float;
mod moments;
mod varint;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{IntervalMonthDayNano, i256};
use sluicedb_rows::ColumnType;

use self::bits::BitCounts;
use self::float::FloatSum;
use self::moments::{Moments, is_sample};
use crate::coercion::is_float;
use crate::interval::Interval;
use crate::numeric::{range_of, scale_of, shifted_quotient};
use crate::value::{
    exact_array, exact_values, float_array, float_values, natives, primitive_array,
};
use crate::{AggregateFunction, Error, Result};

#[derive(Clone, Debug)]
enum Sums {
    None,
    Integer(Vec<i128>),
    Numeric(Vec<i256>),
    Float(Vec<FloatSum>),
    /// Months, days and nanoseconds.
    Interval(Vec<[i128; 3]>),
    Moments(Vec<Moments>),
    Bits(Vec<BitCounts>),
}

/// Runs the same code on the vector of whichever kind of sum there is.
macro_rules! with_sums {
    ($sums:expr, $vector:ident => $body:expr, $none:expr) => {
        match $sums {
            Sums::None => $none,
            Sums::Integer($vector) => $body,
            Sums::Numeric($vector) => $body,
            Sums::Float($vector) => $body,
            Sums::Interval($vector) => $body,
            Sums::Moments($vector) => $body,
            Sums::Bits($vector) => $body,
        }
    };
}

/// One exact, retractable count, sum, average, variance or bit total for each of a number of groups.
#[derive(Clone, Debug)]
pub struct Totals {
    function: AggregateFunction,
    argument: Option<ColumnType>,
    result: ColumnType,
    counts: Vec<i64>,
    sums: Sums,
}

impl Totals {
    /// Totals for no groups yet. The function must [have one](AggregateFunction::has_total).
    pub fn new(function: AggregateFunction, argument: Option<ColumnType>) -> Result<Self> {
        let result = function.result_type(argument)?;
        let sums = match (function, argument) {
            _ if !function.has_total() => {
                return Err(Error::new(format!("{function} has no running total")));
            }
            (AggregateFunction::Count, _) => Sums::None,
            _ if function.is_spread() => Sums::Moments(Vec::new()),
            _ if function.is_bitwise() => Sums::Bits(Vec::new()),
            (_, Some(ColumnType::Numeric { .. })) => Sums::Numeric(Vec::new()),
            (_, Some(ColumnType::Real | ColumnType::Double)) => Sums::Float(Vec::new()),
            (_, Some(ColumnType::Interval)) => Sums::Interval(Vec::new()),
            _ => Sums::Integer(Vec::new()),
        };
        Ok(Self {
            function,
            argument,
            result,
            counts: Vec::new(),
            sums,
        })
    }

    /// Sets the number of groups. New ones are empty.
    pub fn resize(&mut self, groups: usize) {
        self.counts.resize(groups, 0);
        with_sums!(&mut self.sums, sums => sums.resize_with(groups, Default::default), ());
    }

    /// Removes every group.
    pub fn clear(&mut self) {
        self.resize(0);
    }

    /// Adds each value to its group `weight` times, skipping NULLs. `None` is for `count(*)`.
    ///
    /// # Panics
    /// If the lengths differ, a group does not exist, or the values are not of the argument's type.
    pub fn add(&mut self, values: Option<&ArrayRef>, groups: &[u32], weights: &[i64]) {
        assert_eq!(groups.len(), weights.len(), "one weight a row");
        assert!(values.is_none_or(|values| values.len() == groups.len()));
        let mut rows = Rows {
            counts: &mut self.counts,
            nulls: values.and_then(|values| values.logical_nulls()),
            groups,
            weights,
        };
        if let Sums::None = self.sums {
            return rows.for_each(|_, _, _| {});
        }
        let values = values.expect("a sum has an argument");
        let expected = self.argument.map(ColumnType::to_arrow);
        assert_eq!(Some(values.data_type()), expected.as_ref());
        match &mut self.sums {
            Sums::None => {}
            Sums::Integer(sums) => match self.argument {
                Some(ColumnType::SmallInt) => rows.add_integers::<i16>(sums, &natives(values)),
                Some(ColumnType::Integer) => rows.add_integers::<i32>(sums, &natives(values)),
                Some(ColumnType::BigInt) => rows.add_integers::<i64>(sums, &natives(values)),
                _ => rows.add_integers::<u64>(sums, &natives(values)),
            },
            Sums::Numeric(sums) => {
                let values = natives::<i128>(values);
                rows.for_each(|row, group, weight| {
                    let amount = i256::from_i128(values[row]).wrapping_mul(weight.into());
                    sums[group] = sums[group].wrapping_add(amount);
                });
            }
            Sums::Float(sums) if rows.nulls.is_none() && are_sorted_inserts(groups, weights) => {
                let (values, mut first) = (float_values(values), 0);
                for same in groups.chunk_by(|a, b| a == b) {
                    sums[same[0] as usize].add_all(&values[first..first + same.len()]);
                    rows.counts[same[0] as usize] += same.len() as i64;
                    first += same.len();
                }
            }
            Sums::Float(sums) => {
                let values = float_values(values);
                rows.for_each(|row, group, weight| sums[group].add(values[row], weight));
            }
            Sums::Moments(sums) if is_float(self.result) => {
                let values = float_values(values);
                rows.for_each(|row, group, weight| sums[group].add_float(values[row], weight));
            }
            Sums::Moments(sums) => {
                let values = exact_values(values);
                rows.for_each(|row, group, weight| sums[group].add(values[row], 0, weight));
            }
            Sums::Bits(sums) => {
                let values = exact_values(values);
                rows.for_each(|row, group, weight| sums[group].add(values[row] as u64, weight));
            }
            Sums::Interval(sums) => {
                let values = natives::<IntervalMonthDayNano>(values);
                rows.for_each(|row, group, weight| {
                    let value = Interval::from(values[row]);
                    let parts = [value.months, value.days, value.nanos];
                    for (sum, part) in sums[group].iter_mut().zip(parts) {
                        *sum = sum.wrapping_add(part * i128::from(weight));
                    }
                });
            }
        }
    }

    /// Appends a group's total in its stored form. Equal totals have equal bytes.
    pub fn write(&self, group: usize, out: &mut Vec<u8>) {
        varint::write(self.counts[group], out);
        match &self.sums {
            Sums::None => {}
            Sums::Integer(sums) => varint::write(sums[group], out),
            Sums::Numeric(sums) => {
                // Both halves are signed, so the high one is 0 for any sum that fits the low one.
                let (low, high) = sums[group].to_parts();
                varint::write(low as i128, out);
                varint::write(high.wrapping_add((low >> 127) as i128), out);
            }
            Sums::Float(sums) => sums[group].write(out),
            Sums::Interval(sums) => sums[group].iter().for_each(|&n| varint::write(n, out)),
            Sums::Moments(sums) => sums[group].write(out),
            Sums::Bits(sums) => sums[group].write(out),
        }
    }

    /// Adds a total that [`Self::write`] wrote for the same function and type, and steps over it.
    pub fn merge(&mut self, group: usize, input: &mut &[u8]) -> Result<()> {
        self.counts[group] = self.counts[group].wrapping_add(varint::read(input)?);
        match &mut self.sums {
            Sums::None => {}
            Sums::Integer(sums) => sums[group] = sums[group].wrapping_add(varint::read(input)?),
            Sums::Numeric(sums) => {
                let low = i256::from_i128(varint::read(input)?);
                let high = i256::from_parts(0, varint::read(input)?);
                sums[group] = sums[group].wrapping_add(low).wrapping_add(high);
            }
            Sums::Float(sums) => sums[group].merge(input)?,
            Sums::Moments(sums) => sums[group].merge(input)?,
            Sums::Bits(sums) => sums[group].merge(input)?,
            Sums::Interval(sums) => {
                for sum in &mut sums[group] {
                    *sum = sum.wrapping_add(varint::read(input)?);
                }
            }
        }
        Ok(())
    }

    /// Every group's value, and the groups whose value does not fit the result type, with the cause.
    ///
    /// All but a count are NULL for those groups and for groups with too few values.
    pub fn finish(&self) -> (ArrayRef, Vec<(usize, String)>) {
        let mut failed = Vec::new();
        let is_avg = self.function == AggregateFunction::Avg;
        let divisor = |group: usize| if is_avg { self.counts[group] } else { 1 };
        let shift =
            scale_of(self.result) - self.argument.map_or(0, scale_of).min(scale_of(self.result));
        let range = range_of(self.result);
        let exact = |sum: i256, group| {
            let units = if is_avg {
                shifted_quotient(sum, shift, divisor(group).into())
            } else {
                sum.to_i128()
            };
            let units = units.filter(|units| range.contains(units));
            units.ok_or_else(|| Error::out_of_range(self.result))
        };
        let array = match &self.sums {
            Sums::None => primitive_array(self.result, self.counts.clone(), None),
            Sums::Integer(sums) => {
                let value = |group| exact(i256::from_i128(sums[group]), group);
                let (values, nulls) = self.values(&mut failed, value);
                exact_array(self.result, values, nulls)
            }
            Sums::Numeric(sums) => {
                let (values, nulls) = self.values(&mut failed, |group| exact(sums[group], group));
                exact_array(self.result, values, nulls)
            }
            Sums::Float(sums) => {
                let (values, nulls) = self.values(&mut failed, |group| {
                    Ok(sums[group].round(self.result)? / divisor(group) as f64)
                });
                float_array(self.result, values, nulls)
            }
            Sums::Interval(sums) => {
                let (values, nulls) = self.values(&mut failed, |group| {
                    let [months, days, nanos] = sums[group];
                    let mut total = Interval {
                        months,
                        days,
                        nanos,
                    };
                    if is_avg {
                        total = total.scale(|part| part / divisor(group) as f64)?;
                    }
                    total.narrow()
                });
                primitive_array(self.result, values, nulls)
            }
            Sums::Moments(sums) if is_float(self.result) => {
                let value = |group: usize| sums[group].float(self.function, self.counts[group]);
                let (values, nulls) = self.values(&mut failed, value);
                float_array(self.result, values, nulls)
            }
            Sums::Moments(sums) => {
                let scales = [self.argument.map_or(0, scale_of), scale_of(self.result)];
                let (values, nulls) = self.values(&mut failed, |group| {
                    let units = sums[group].units(self.function, self.counts[group], scales);
                    let units = units.filter(|units| range.contains(units));
                    units.ok_or_else(|| Error::out_of_range(self.result))
                });
                exact_array(self.result, values, nulls)
            }
            Sums::Bits(sums) => {
                let (values, nulls) = self.values(&mut failed, |group| {
                    Ok(sums[group].result(self.function, self.counts[group]).into())
                });
                exact_array(self.result, values, nulls)
            }
        };
        (array, failed)
    }

    fn values<T: Default>(
        &self,
        failed: &mut Vec<(usize, String)>,
        value: impl Fn(usize) -> Result<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let mut values = Vec::with_capacity(self.counts.len());
        let has_value = self.counts.iter().enumerate().map(|(group, &count)| {
            let has_enough = count != 0 && !(count == 1 && is_sample(self.function));
            let outcome = has_enough.then(|| value(group)).transpose();
            let found = outcome.unwrap_or_else(|error| {
                failed.push((group, error.to_string()));
                None
            });
            let has_value = found.is_some();
            values.push(found.unwrap_or_default());
            has_value
        });
        let nulls: NullBuffer = has_value.collect();
        (values, (nulls.null_count() > 0).then_some(nulls))
    }

    pub(crate) fn groups(&self) -> usize {
        self.counts.len()
    }

    /// Totals of the same kind for no groups.
    pub(crate) fn empty(&self) -> Self {
        Self::new(self.function, self.argument).expect("these were accepted before")
    }

    /// Takes out the first groups; the others move down.
    pub(crate) fn take_first(&mut self, groups: usize) -> Self {
        let sums = match &mut self.sums {
            Sums::None => Sums::None,
            Sums::Integer(sums) => Sums::Integer(sums.drain(..groups).collect()),
            Sums::Numeric(sums) => Sums::Numeric(sums.drain(..groups).collect()),
            Sums::Float(sums) => Sums::Float(sums.drain(..groups).collect()),
            Sums::Interval(sums) => Sums::Interval(sums.drain(..groups).collect()),
            Sums::Moments(sums) => Sums::Moments(sums.drain(..groups).collect()),
            Sums::Bits(sums) => Sums::Bits(sums.drain(..groups).collect()),
        };
        Self {
            counts: self.counts.drain(..groups).collect(),
            sums,
            ..*self
        }
    }

    /// An estimate that takes constant time: totals that vary in size are judged by the first groups.
    pub(crate) fn heap_bytes(&self) -> usize {
        fn sampled<T>(sums: &[T], bytes: fn(&T) -> usize) -> usize {
            const SAMPLE: usize = 64;
            sums.iter().take(SAMPLE).map(bytes).sum::<usize>() * sums.len().div_ceil(SAMPLE)
        }
        let spilled = match &self.sums {
            Sums::Float(sums) => sampled(sums, FloatSum::heap_bytes),
            Sums::Moments(sums) => sampled(sums, Moments::heap_bytes),
            Sums::Bits(sums) => sampled(sums, BitCounts::heap_bytes),
            _ => 0,
        };
        let sums = with_sums!(&self.sums, sums => size_of_val(sums.as_slice()), 0);
        size_of_val(self.counts.as_slice()) + sums + spilled
    }
}

/// Whether all weights are 1, and most rows have the group of the row before, as in time series.
fn are_sorted_inserts(groups: &[u32], weights: &[i64]) -> bool {
    let changes = groups
        .iter()
        .zip(groups.iter().skip(1))
        .filter(|(a, b)| a != b)
        .count();
    16 * (changes + 1) <= groups.len() && weights.iter().fold(true, |all, &own| all & (own == 1))
}

struct Rows<'a> {
    counts: &'a mut [i64],
    nulls: Option<NullBuffer>,
    groups: &'a [u32],
    weights: &'a [i64],
}

impl Rows<'_> {
    /// Counts each row that is not NULL, and passes on its position, group and weight.
    #[inline]
    fn for_each(&mut self, mut add: impl FnMut(usize, usize, i64)) {
        for (row, (&group, &weight)) in self.groups.iter().zip(self.weights).enumerate() {
            if self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                let count = &mut self.counts[group as usize];
                *count = count.wrapping_add(weight);
                add(row, group as usize, weight);
            }
        }
    }

    fn add_integers<T: Copy + Into<i128>>(&mut self, sums: &mut [i128], values: &[T]) {
        self.for_each(|row, group, weight| {
            sums[group] = sums[group].wrapping_add(values[row].into() * i128::from(weight));
        });
    }
}
