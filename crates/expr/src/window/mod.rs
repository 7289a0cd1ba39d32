//! Window functions over one partition whose rows are in order, for one-off queries.

mod aggregates;
mod frames;

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Array, Int32Array, new_null_array};
use datafusion::arrow::compute::interleave;
use sluicedb_rows::RowEncoder;

pub(crate) use self::frames::Frame;
use crate::value::exact_values;
use crate::{AggregateFunction, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WindowFunction {
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    Ntile,
    PercentRank,
    CumeDist,
    Aggregate(AggregateFunction),
}

/// Columns of exactly their column types.
pub(crate) struct Partition<'a> {
    pub(crate) rows: usize,
    pub(crate) arguments: &'a [ArrayRef],
    /// Those of `ORDER BY`.
    pub(crate) keys: &'a [ArrayRef],
    pub(crate) filter: Option<&'a ArrayRef>,
}

/// The runs of rows that `ORDER BY` holds equal.
struct Peers {
    groups: Vec<Range<usize>>,
    group_of_row: Vec<usize>,
}

impl Peers {
    fn new(partition: &Partition) -> Self {
        let encoder = RowEncoder::canonical(partition.keys);
        let (mut groups, mut group_of_row) = (Vec::<Range<usize>>::new(), Vec::new());
        let (mut key, mut last) = (Vec::new(), Vec::new());
        for row in 0..partition.rows {
            key.clear();
            encoder.encode(row, &mut key);
            match groups.last_mut().filter(|_| key == last) {
                Some(group) => group.end += 1,
                None => groups.push(row..row + 1),
            }
            group_of_row.push(groups.len() - 1);
            std::mem::swap(&mut key, &mut last);
        }
        Self {
            groups,
            group_of_row,
        }
    }

    fn of(&self, row: usize) -> &Range<usize> {
        &self.groups[self.group_of_row[row]]
    }
}

pub(crate) fn compute(
    function: WindowFunction,
    frame: &Frame,
    partition: &Partition,
) -> Result<ArrayRef> {
    use WindowFunction as W;
    let (rows, arguments, peers) = (partition.rows, partition.arguments, Peers::new(partition));
    let frames = || frame.rows(partition, &peers);
    let shares = |share: &dyn Fn(usize) -> f64| -> ArrayRef {
        Arc::new(Float64Array::from_iter_values((0..rows).map(share)))
    };
    match function {
        W::Lag => shifted(-1, partition),
        W::Lead => shifted(1, partition),
        W::FirstValue => pick(
            &arguments[0],
            frames().into_iter().map(|mut rows| rows.next()),
        ),
        W::LastValue => pick(
            &arguments[0],
            frames().into_iter().map(|mut rows| rows.next_back()),
        ),
        W::NthValue => {
            let position = numbers(&arguments[1]);
            let nth = |(row, mut frame): (usize, Range<usize>)| match position(row) {
                Some(..=0) => Err(Error::new(
                    "argument of nth_value must be greater than zero",
                )),
                position => Ok(position.and_then(|own| frame.nth(own as usize - 1))),
            };
            let picks = frames().into_iter().enumerate().map(nth);
            pick(&arguments[0], picks.collect::<Result<Vec<_>>>()?)
        }
        W::Ntile => tiles(partition),
        W::PercentRank => Ok(shares(&|row| {
            peers.of(row).start as f64 / (rows - 1).max(1) as f64
        })),
        W::CumeDist => Ok(shares(&|row| peers.of(row).end as f64 / rows as f64)),
        W::Aggregate(function) => {
            let ties = if frame.splits_peers() {
                &[]
            } else {
                &peers.groups[..]
            };
            aggregates::compute(function, partition, &frames(), ties)
        }
    }
}

fn numbers(column: &ArrayRef) -> impl Fn(usize) -> Option<i128> {
    let values = exact_values(column);
    move |row| column.is_valid(row).then(|| values[row])
}

/// The values at some rows, or NULL.
fn pick(values: &ArrayRef, rows: impl IntoIterator<Item = Option<usize>>) -> Result<ArrayRef> {
    let source = |row: Option<usize>| row.map_or((1, 0), |row| (0, row));
    let picks: Vec<_> = rows.into_iter().map(source).collect();
    Ok(interleave(
        &[values, &new_null_array(values.data_type(), 1)],
        &picks,
    )?)
}

/// The arguments are the value, and perhaps the offset and the default.
fn shifted(direction: i128, partition: &Partition) -> Result<ArrayRef> {
    let (values, offsets) = (
        &partition.arguments[0],
        partition.arguments.get(1).map(numbers),
    );
    let nulls = new_null_array(values.data_type(), partition.rows);
    let defaults = partition.arguments.get(2).unwrap_or(&nulls);
    let source = |row: usize| {
        let Some(offset) = offsets.as_ref().map_or(Some(1), |offset| offset(row)) else {
            return (2, row);
        };
        match usize::try_from(row as i128 + direction * offset) {
            Ok(other) if other < partition.rows => (0, other),
            _ => (1, row),
        }
    };
    let picks: Vec<_> = (0..partition.rows).map(source).collect();
    Ok(interleave(&[values, defaults, &nulls], &picks)?)
}

/// As in PostgreSQL, the tiles begin at the first row whose argument is not NULL.
fn tiles(partition: &Partition) -> Result<ArrayRef> {
    let (rows, count) = (partition.rows, numbers(&partition.arguments[0]));
    let found = (0..rows).find_map(|row| Some((row, count(row)?)));
    let (first, count) = found.unwrap_or((rows, 1));
    if count <= 0 {
        return Err(Error::new("argument of ntile must be greater than zero"));
    }
    let (size, larger) = (rows / count as usize, rows % count as usize);
    let tile = |place: usize| match place < larger * (size + 1) {
        true => place / (size + 1),
        false => (place - larger) / size,
    };
    let tiles = (0..rows).map(|row| Some(tile(row.checked_sub(first)?) as i32 + 1));
    Ok(Arc::new(tiles.collect::<Int32Array>()))
}
