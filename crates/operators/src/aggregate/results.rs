use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray};
use sluicedb_expr::{AggregateFunction, Totals};
use sluicedb_rows::{BATCH_ROWS, ChangeBatch, ColumnType, NULL_VALUE, RowDecoder};

use crate::Result;
use crate::stage::Output;

/// Which of the aggregate's totals or extremes an output column is.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Total(usize),
    Extreme(usize),
}

/// A `count`, `sum` or `avg`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct TotalCall {
    pub(super) function: AggregateFunction,
    pub(super) argument: Option<(usize, ColumnType)>,
}

impl TotalCall {
    /// Always the first total: a group exists while it has rows.
    pub(super) const ROWS: Self = Self {
        function: AggregateFunction::Count,
        argument: None,
    };

    pub(super) fn start(calls: &[Self]) -> Result<Vec<Totals>> {
        let start = |call: &Self| {
            Totals::new(
                call.function,
                call.argument.map(|(_, column_type)| column_type),
            )
        };
        Ok(calls
            .iter()
            .map(start)
            .collect::<sluicedb_expr::Result<_>>()?)
    }
}

/// The aggregates of a step's groups at one moment: before the step, or after it.
pub(super) struct Results {
    pub(super) totals: Vec<Totals>,
    extremes: RowDecoder,
    extreme_count: usize,
}

impl Results {
    pub(super) fn new(
        mut totals: Vec<Totals>,
        extreme_types: &[ColumnType],
        groups: usize,
    ) -> Self {
        totals.iter_mut().for_each(|total| total.resize(groups));
        Self {
            totals,
            extremes: RowDecoder::new(extreme_types),
            extreme_count: extreme_types.len(),
        }
    }

    /// Adds the totals at the start of a group's stored state, and returns the rest: its extremes.
    pub(super) fn add_stored_totals<'a>(
        &mut self,
        group: usize,
        mut state: &'a [u8],
    ) -> Result<&'a [u8]> {
        for total in &mut self.totals {
            total.merge(group, &mut state)?;
        }
        Ok(state)
    }

    /// Sets the extremes of the next group.
    pub(super) fn push_extremes(&mut self, mut encoded: &[u8]) -> Result<()> {
        Ok(self.extremes.push(&mut encoded)?)
    }

    /// The encoded extremes of a group without values.
    pub(super) fn no_extremes(&self) -> Vec<u8> {
        NULL_VALUE.repeat(self.extreme_count)
    }

    pub(super) fn row_counts(&self) -> Vec<i64> {
        self.totals[0]
            .finish()
            .0
            .as_primitive::<Int64Type>()
            .values()
            .to_vec()
    }

    /// Emits the groups that are `wanted`, each with `weight`. A group whose total does not fit its
    /// type is a failing row.
    pub(super) fn emit(
        mut self,
        keys: &[ArrayRef],
        sources: &[Source],
        mut wanted: Vec<bool>,
        weight: i64,
        output: &mut dyn Output,
    ) -> Result<()> {
        let (totals, overflows): (Vec<ArrayRef>, Vec<_>) =
            self.totals.iter().map(Totals::finish).unzip();
        for (group, message) in overflows.into_iter().flatten() {
            if std::mem::take(&mut wanted[group]) {
                output.failures().add(message, weight);
            }
        }
        let extremes = self.extremes.finish()?;
        let results = sources.iter().map(|source| match *source {
            Source::Total(number) => totals[number].clone(),
            Source::Extreme(number) => extremes[number].clone(),
        });
        let batch = ChangeBatch::new(
            keys.iter().cloned().chain(results).collect(),
            vec![weight; wanted.len()],
        );
        let batch = batch.filter(&BooleanArray::from(wanted));
        for start in (0..batch.len()).step_by(BATCH_ROWS) {
            output.emit(batch.slice(start, BATCH_ROWS.min(batch.len() - start)))?;
        }
        Ok(())
    }
}
