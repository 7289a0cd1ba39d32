//! Deletes an operator's state as it falls below bounds. Nothing about them is kept between steps.

use std::slice;

use sluicedb_flow::{FlowTransaction, Merge, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, ColumnType, RowEncoder, write_canonical};

use crate::encoded::value_at;
use crate::session;
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Error, Expiring, Operator, Result};

pub(crate) struct ExpiringState {
    inner: Box<dyn Stage>,
    /// The number of the input that brings the bounds.
    bounds_input: usize,
    sweeps: Vec<Sweep>,
}

/// How the state of one input expires.
struct Sweep {
    tables: Vec<TableLayout>,
    /// Whether the column is in the entries' keys, and not in their values.
    is_in_key: bool,
    /// What those start with.
    types: Vec<ColumnType>,
    column: usize,
    /// This step's bounds with their weights. Some may have been taken back within the step.
    bounds: Vec<(Vec<u8>, i64)>,
}

impl ExpiringState {
    pub(crate) fn new(
        expiring: &Expiring,
        inner: Box<dyn Stage>,
        (inputs, bounds): (&[Vec<ColumnType>], &[ColumnType]),
        tables: &StateTables,
    ) -> Result<Self> {
        let unfit = || Error::Plan("the columns of an expiry do not fit its inputs");
        let mut sweeps = Vec::new();
        for (input, column) in expiring.columns.iter().enumerate() {
            if let Some(column) = column {
                let types = inputs.get(input).ok_or_else(unfit)?;
                sweeps.push(Sweep::new(
                    &expiring.operator,
                    input,
                    types,
                    *column,
                    tables,
                )?);
            }
        }
        let expected = sweeps.iter().map(|own| own.types[own.column].to_arrow());
        if !expected.eq(bounds.iter().map(|own| own.to_arrow())) {
            return Err(unfit());
        }
        Ok(Self {
            inner,
            bounds_input: inputs.len(),
            sweeps,
        })
    }
}

impl Sweep {
    fn new(
        operator: &Operator,
        input: usize,
        types: &[ColumnType],
        column: usize,
        tables: &StateTables,
    ) -> Result<Self> {
        let (group_by, merges): (_, &[Merge]) = match operator {
            Operator::Aggregate(own) => (&own.group_by, &[Merge::Latest, Merge::Sum]),
            Operator::Top(own) => (&own.group_by, &[Merge::Sum]),
            Operator::Collect(own) => (&own.group_by, &[Merge::Sum]),
            Operator::Session(_) if column == 0 && !types.is_empty() => {
                return Ok(Self {
                    tables: vec![tables.layout(0, Merge::Sum)?],
                    is_in_key: false,
                    types: vec![types[0]; session::END_COLUMN + 1],
                    column: session::END_COLUMN,
                    bounds: Vec::new(),
                });
            }
            // Its tables are for the left and the right by turns.
            Operator::Join(_) if column < types.len() => {
                let own = (input..tables.ids.len()).step_by(2);
                return Ok(Self {
                    tables: own
                        .map(|at| tables.layout(at, Merge::Sum))
                        .collect::<Result<_>>()?,
                    is_in_key: false,
                    types: types.to_vec(),
                    column,
                    bounds: Vec::new(),
                });
            }
            _ => return Err(Error::Plan("an operator's state can't expire")),
        };
        let layouts = (0..)
            .zip(merges)
            .map(|(at, merge)| tables.layout(at, *merge));
        let column = group_by.iter().position(|own| *own == column);
        Ok(Self {
            tables: layouts.collect::<Result<_>>()?,
            is_in_key: true,
            types: group_by.iter().map(|&at| types[at]).collect(),
            column: column.ok_or(Error::Plan("groups expire by one of their keys"))?,
            bounds: Vec::new(),
        })
    }

    fn run(&mut self, transaction: &mut FlowTransaction) -> Result<()> {
        let mut bounds = std::mem::take(&mut self.bounds);
        bounds.sort_unstable();
        let has_come = |same: &&[(Vec<u8>, i64)]| same.iter().map(|own| own.1).sum::<i64>() > 0;
        let Some([(bound, _), ..]) = bounds.chunk_by(|a, b| a.0 == b.0).find(has_come) else {
            return Ok(());
        };
        self.tables.iter().try_for_each(|&table| {
            StateTable::expire(transaction, table, bound, |entry, out| {
                let row = if self.is_in_key {
                    entry.key
                } else {
                    entry.value
                };
                let value = value_at(&self.types, row, self.column)?;
                Ok(write_canonical(self.types[self.column], value, out)?)
            })
        })
    }
}

impl Stage for ExpiringState {
    fn push(&mut self, input: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        if input != self.bounds_input {
            return self.inner.push(input, batch, output);
        }
        for (sweep, column) in self.sweeps.iter_mut().zip(batch.columns()) {
            let encoder = RowEncoder::canonical(slice::from_ref(column));
            for row in (0..batch.len()).filter(|&row| !encoder.has_null(row)) {
                let mut bound = Vec::new();
                encoder.encode(row, &mut bound);
                sweep.bounds.push((bound, batch.weights()[row]));
            }
        }
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        self.inner.finish(transaction, output)?;
        (self.sweeps.iter_mut()).try_for_each(|sweep| sweep.run(transaction))
    }
}
