//! Aggregates over frames that slide. Each row enters and leaves once.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use sluicedb_rows::RowEncoder;

use super::{Partition, pick};
use crate::collecting::collect;
use crate::value::column_type_of;
use crate::{AggregateFunction, Error, Result, Totals};

/// `ties` are runs of rows that no frame splits, and whose order is open.
pub(super) fn compute(
    function: AggregateFunction,
    partition: &Partition,
    frames: &[Range<usize>],
    ties: &[Range<usize>],
) -> Result<ArrayRef> {
    let (arguments, filter) = (
        partition.arguments,
        partition.filter.map(|own| own.as_boolean()),
    );
    let counts = |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    let encoder = RowEncoder::exact(arguments);
    let key = |row| {
        let mut key = Vec::new();
        encoder.encode(row, &mut key);
        key
    };
    if function.has_total() {
        return totals(function, &arguments[0], frames, counts);
    }
    if let AggregateFunction::Min | AggregateFunction::Max = function {
        let key = |row| (counts(row) && arguments[0].is_valid(row)).then(|| key(row));
        return pick(&arguments[0], extremes(function, frames, key));
    }
    let mut order: Vec<usize> = (0..partition.rows).collect();
    for run in ties {
        order[run.clone()].sort_by_cached_key(|&row| key(row));
    }
    let rows = |frame: &Range<usize>| {
        order[frame.clone()]
            .iter()
            .copied()
            .filter(|&row| counts(row))
    };
    collect(function, arguments, frames.iter().map(rows))
}

fn totals(
    function: AggregateFunction,
    values: &ArrayRef,
    frames: &[Range<usize>],
    counts: impl Fn(usize) -> bool,
) -> Result<ArrayRef> {
    let mut running = Totals::new(function, Some(column_type_of(values.data_type())?))?;
    let (mut all, mut held, mut total) = (running.empty(), 0..0, Vec::new());
    running.resize(1);
    all.resize(frames.len());
    for (row, frame) in frames.iter().enumerate() {
        for (rows, sign) in [(held.end..frame.end, 1), (held.start..frame.start, -1)] {
            if !rows.is_empty() {
                let weights: Vec<_> = rows
                    .clone()
                    .map(|row| sign * i64::from(counts(row)))
                    .collect();
                let values = values.slice(rows.start, rows.len());
                running.add(Some(&values), &vec![0; rows.len()], &weights);
            }
        }
        held = frame.clone();
        total.clear();
        running.write(0, &mut total);
        all.merge(row, &mut &total[..])?;
    }
    let (values, failed) = all.finish();
    match failed.into_iter().next() {
        Some((_, message)) => Err(Error::new(message)),
        None => Ok(values),
    }
}

/// For each frame, its row with the least or the greatest key.
fn extremes(
    function: AggregateFunction,
    frames: &[Range<usize>],
    key: impl Fn(usize) -> Option<Vec<u8>>,
) -> impl Iterator<Item = Option<usize>> {
    // The rows that no later one beats, from the best to the latest.
    let (mut contenders, mut next) = (VecDeque::<(usize, Vec<u8>)>::new(), 0);
    frames.iter().map(move |frame| {
        for (row, key) in (next..frame.end).filter_map(|row| Some((row, key(row)?))) {
            let is_max = function == AggregateFunction::Max;
            while contenders
                .pop_back_if(|(_, other)| (key > *other) == is_max)
                .is_some()
            {}
            contenders.push_back((row, key));
        }
        next = frame.end;
        while contenders
            .pop_front_if(|(row, _)| *row < frame.start)
            .is_some()
        {}
        contenders.front().map(|(row, _)| *row)
    })
}
