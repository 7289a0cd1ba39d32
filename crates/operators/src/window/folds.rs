//! Aggregates of encoded values.

use std::collections::VecDeque;
use std::ops::Range;
use std::slice;

use sluicedb_expr::Totals;
use sluicedb_rows::{
    ColumnType, NULL_VALUE, PackedRows, RowDecoder, RowEncoder, read_integer, write_integer,
};

use super::calls::{Aggregation, Fold};
use super::stored::{StoredRow, write_failure};
use crate::encoded::value_at;
use crate::{Ranking, Result};

/// The argument of a call in some rows.
pub(super) struct Arguments<'a> {
    /// Those of `count(*)` are empty.
    pub(super) values: Vec<&'a [u8]>,
    column_type: Option<ColumnType>,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(
        input: &[ColumnType],
        argument: Option<usize>,
        rows: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Self> {
        let value = |row| argument.map_or(Ok(&[][..]), |column| value_at(input, row, column));
        Ok(Self {
            values: rows.map(value).collect::<Result<_>>()?,
            column_type: argument.map(|column| input[column]),
        })
    }

    /// Adds each value to a group of `totals`.
    pub(super) fn add_to(
        &self,
        totals: &mut Totals,
        is_count: bool,
        groups: &[u32],
        weights: &[i64],
    ) -> Result<()> {
        match self.column_type.filter(|_| !is_count) {
            Some(column_type) => {
                let mut decoder = RowDecoder::new(&[column_type]);
                (self.values.iter()).try_for_each(|value| decoder.push(&mut &**value))?;
                totals.add(decoder.finish()?.first(), groups, weights);
            }
            None => {
                let counted =
                    |(value, &weight): (&&[u8], &i64)| weight * i64::from(*value != NULL_VALUE);
                let weights: Vec<i64> = self.values.iter().zip(weights).map(counted).collect();
                totals.add(None, groups, &weights);
            }
        }
        Ok(())
    }

    /// The stored form of the total of each value alone, taken `weight` times.
    fn parts(&self, empty: &Totals, is_count: bool, weight: i64) -> Result<PackedRows> {
        let (mut totals, count) = (empty.clone(), self.values.len());
        totals.resize(count);
        let groups: Vec<u32> = (0..count as u32).collect();
        self.add_to(&mut totals, is_count, &groups, &vec![weight; count])?;
        let mut parts = PackedRows::default();
        (0..count).for_each(|group| parts.push_with(1, |out| totals.write(group, out)));
        Ok(parts)
    }
}

/// Whether a value takes the place of the `min` or `max` so far.
pub(super) fn is_better(is_max: bool, value: &[u8], best: &[u8]) -> bool {
    value != NULL_VALUE && (best == NULL_VALUE || if is_max { value > best } else { value < best })
}

/// Takes a fold from row to row. The state of no rows is empty.
pub(super) struct Folder<'a> {
    fold: &'a Fold,
    rows: &'a [StoredRow<'a>],
    values: &'a [&'a [u8]],
    /// For a total: each row's part, and room to add two up.
    total: Option<(PackedRows, Totals)>,
}

impl<'a> Folder<'a> {
    pub(super) fn new(
        fold: &'a Fold,
        rows: &'a [StoredRow<'a>],
        arguments: &'a Arguments<'a>,
    ) -> Result<Self> {
        let total = match fold {
            Fold::Aggregate(Aggregation::Total { empty, is_count }) => {
                Some((arguments.parts(empty, *is_count, 1)?, empty.clone()))
            }
            _ => None,
        };
        Ok(Self {
            fold,
            rows,
            values: &arguments.values,
            total,
        })
    }

    /// Appends the state that comes of `state` with one more row.
    pub(super) fn step(&mut self, row: usize, mut state: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let value = self.values[row];
        match self.fold {
            Fold::Aggregate(Aggregation::Total { .. }) => {
                let (parts, total) = self.total.as_mut().expect("a total has parts");
                total.clear();
                total.resize(1);
                if !state.is_empty() {
                    total.merge(0, &mut state)?;
                }
                total.merge(0, &mut parts.row(row))?;
                total.write(0, out);
            }
            Fold::Aggregate(Aggregation::Extreme { is_max }) => {
                let is_best = state.is_empty() || is_better(*is_max, value, state);
                out.extend_from_slice(if is_best { value } else { state });
            }
            // The number of rows up to the wanted one, and then its value.
            Fold::Nth(place) => match next_number(&mut &*state)? {
                passed if passed == *place => out.extend_from_slice(state),
                passed => {
                    write_integer(passed + 1, out);
                    if passed + 1 == *place {
                        out.extend_from_slice(value);
                    }
                }
            },
            // The result, and for a rank with gaps the number of rows.
            Fold::Rank(ranking) => {
                let is_peer =
                    !state.is_empty() && self.rows[row - 1].sort_key == self.rows[row].sort_key;
                let last = next_number(&mut state)?;
                match ranking {
                    Ranking::RowNumber => write_integer(last + 1, out),
                    Ranking::DenseRank => write_integer(last + i64::from(!is_peer), out),
                    Ranking::Rank => {
                        let number = next_number(&mut state)? + 1;
                        write_integer(if is_peer { last } else { number }, out);
                        write_integer(number, out);
                    }
                }
            }
        }
        Ok(())
    }
}

fn next_number(state: &mut &[u8]) -> Result<i64> {
    match state {
        [] => Ok(0),
        _ => Ok(read_integer(state)?),
    }
}

impl Fold {
    /// The result of each state.
    pub(super) fn results(&self, states: &[&[u8]]) -> Result<PackedRows> {
        let mut results = PackedRows::default();
        if let Self::Aggregate(Aggregation::Total { empty, .. }) = self {
            return total_results(empty, states);
        }
        for &state in states {
            let mut rest = state;
            let result = match self {
                Self::Aggregate(_) => state,
                Self::Nth(_) => next_number(&mut rest).map(|_| rest)?,
                Self::Rank(_) => {
                    next_number(&mut rest).map(|_| &state[..state.len() - rest.len()])?
                }
            };
            results.push(
                if result.is_empty() {
                    NULL_VALUE
                } else {
                    result
                },
                1,
            );
        }
        Ok(results)
    }
}

/// The result of each stored total.
pub(super) fn total_results(empty: &Totals, states: &[&[u8]]) -> Result<PackedRows> {
    let mut totals = empty.clone();
    totals.resize(states.len());
    for (group, state) in states.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
        totals.merge(group, &mut &**state)?;
    }
    let (values, failures) = totals.finish();
    let encoder = RowEncoder::exact(slice::from_ref(&values));
    let (mut failures, mut results) = (failures.into_iter().peekable(), PackedRows::default());
    for group in 0..states.len() {
        results.push_with(1, |out| {
            match failures.next_if(|(failed, _)| *failed == group) {
                Some((_, message)) => write_failure(&message, out),
                None => encoder.encode(group, out),
            }
        });
    }
    Ok(results)
}

impl Aggregation {
    /// The result of each frame. Their ends never move back.
    pub(super) fn slide(
        &self,
        arguments: &Arguments<'_>,
        frames: &[Range<usize>],
    ) -> Result<PackedRows> {
        let mut held = frames
            .first()
            .map_or(0..0, |first| first.start..first.start);
        // The rows that enter, and those that then leave.
        let moves = frames.iter().map(|frame| {
            let last = held.clone();
            held = frame.start..frame.end.max(frame.start);
            (last.end..held.end, last.start..held.start)
        });
        let mut results = PackedRows::default();
        match self {
            Self::Total { empty, is_count } => {
                let added = arguments.parts(empty, *is_count, 1)?;
                let (taken, mut total) = (arguments.parts(empty, *is_count, -1)?, empty.clone());
                total.resize(1);
                for (entering, leaving) in moves {
                    let parts = (entering.map(|row| added.row(row)))
                        .chain(leaving.map(|row| taken.row(row)));
                    for mut part in parts {
                        total.merge(0, &mut part)?;
                    }
                    results.push_with(1, |out| total.write(0, out));
                }
                total_results(
                    empty,
                    &Vec::from_iter(results.iter().map(|(state, _)| state)),
                )
            }
            Self::Extreme { is_max } => {
                // The rows that no later one beats, so the best comes first.
                let (values, mut candidates) = (&arguments.values, VecDeque::<usize>::new());
                for (entering, leaving) in moves {
                    for row in entering {
                        while (candidates.back())
                            .is_some_and(|&last| is_better(*is_max, values[row], values[last]))
                        {
                            candidates.pop_back();
                        }
                        candidates.push_back(row);
                    }
                    while candidates.front().is_some_and(|&first| first < leaving.end) {
                        candidates.pop_front();
                    }
                    results.push(
                        candidates.front().map_or(NULL_VALUE, |&best| values[best]),
                        1,
                    );
                }
                Ok(results)
            }
        }
    }
}
