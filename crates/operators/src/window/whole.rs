//! Aggregates over a whole partition. They are kept once for it, so that its rows are read only when a
//! result changes.
//!
//! What is stored is the number of rows, and then two cells for each such call: its state and its result.
//! The state of a `min` or `max` is the number of rows that have that value.

use std::collections::BTreeMap;

use sluicedb_flow::{Entry, Shard};
use sluicedb_rows::{NULL_VALUE, read_integer, write_integer};

use super::calls::{Aggregation, Calls, Method};
use super::folds::{Arguments, is_better, total_results};
use super::stored::{StoredRow, read_cell, write_cell};
use crate::Result;
use crate::encoded::value_at;
use crate::order::split;

/// A partition after a step.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) has_rows: bool,
    pub(super) has_new_results: bool,
    results: Vec<Vec<u8>>,
    stored: Vec<u8>,
}

impl Summary {
    /// `rows` does not have the changes yet.
    pub(super) fn new(
        calls: &Calls,
        mut old: Option<&[u8]>,
        changes: &[Entry<'_>],
        rows: Shard<'_>,
    ) -> Result<Self> {
        let weights: Vec<i64> = changes.iter().map(|change| change.weight).collect();
        let columns = changes.iter().map(|change| Ok(split(change.value)?.1));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let count = old.as_mut().map_or(Ok(0), read_integer)?;
        let count = weights
            .iter()
            .fold(count, |count, own| count.wrapping_add(*own));
        let mut summary = Self {
            has_rows: count > 0,
            ..Self::default()
        };
        write_integer(count, &mut summary.stored);
        for call in &calls.calls {
            let Method::Whole(aggregation) = &call.method else {
                continue;
            };
            let mut next_cell = || old.as_mut().map(read_cell).transpose();
            let (mut old_state, old_result) = (next_cell()?, next_cell()?);
            let arguments = Arguments::new(&calls.input, call.argument, columns.iter().copied())?;
            let mut state = Vec::new();
            let result = match aggregation {
                Aggregation::Total { empty, is_count } => {
                    let mut total = empty.clone();
                    total.resize(1);
                    (old_state.iter_mut()).try_for_each(|old| total.merge(0, old))?;
                    arguments.add_to(&mut total, *is_count, &vec![0; weights.len()], &weights)?;
                    total.write(0, &mut state);
                    total_results(empty, &[&state])?.row(0).to_vec()
                }
                Aggregation::Extreme { is_max } => {
                    let changed = || {
                        arguments
                            .values
                            .iter()
                            .copied()
                            .zip(weights.iter().copied())
                    };
                    let copies = old_state.as_mut().map_or(Ok(0), read_integer)?;
                    let old = (old_result.unwrap_or(NULL_VALUE), copies);
                    let (mut best, mut copies) = best_of(*is_max, old, changed());
                    let mut all = BTreeMap::new();
                    if let (Some(column), 0, false) = (call.argument, copies, best == NULL_VALUE) {
                        let mut stored = rows.values(changes[0].key, &[])?;
                        while let Some(entry) = stored.next_entry()? {
                            let value = value_at(
                                &calls.input,
                                StoredRow::parse(entry.value)?.columns,
                                column,
                            )?;
                            *all.entry(value.to_vec()).or_insert(0) += 1;
                        }
                        changed().for_each(|(value, weight)| {
                            *all.entry(value.to_vec()).or_insert(0) += weight
                        });
                        let left = all.iter().map(|(value, copies)| (&**value, *copies));
                        (best, copies) =
                            best_of(*is_max, (NULL_VALUE, 0), left.filter(|own| own.1 > 0));
                    }
                    write_integer(copies, &mut state);
                    best.to_vec()
                }
            };
            write_cell(&state, &mut summary.stored);
            write_cell(&result, &mut summary.stored);
            summary.has_new_results |= old_result != Some(&result);
            summary.results.push(result);
        }
        Ok(summary)
    }

    pub(super) fn stored(&self) -> &[u8] {
        if self.has_rows { &self.stored } else { &[] }
    }

    pub(super) fn results(&self) -> impl Iterator<Item = &[u8]> {
        self.results.iter().map(Vec::as_slice)
    }
}

/// The best of some weighted values, and their weight for it. NULL has none.
fn best_of<'a>(
    is_max: bool,
    start: (&'a [u8], i64),
    values: impl Iterator<Item = (&'a [u8], i64)>,
) -> (&'a [u8], i64) {
    values.fold(start, |(best, copies), (value, weight)| match value {
        _ if is_better(is_max, value, best) => (value, weight),
        _ if value == best && value != NULL_VALUE => (best, copies.wrapping_add(weight)),
        _ => (best, copies),
    })
}
