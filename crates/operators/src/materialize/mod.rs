//! Stores a view's rows. An entry's key is the key columns and its value the others, both encoded
//! exactly; its weight is the number of copies. So a change is written without reading anything,
//! unless a [`RowGate`] has, or once had, a say in it.

mod gated;
mod outcome;
mod shape;

use sluicedb_flow::{Delta, FlowTransaction, Merge, SortedDelta, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, RowEncoder};

use self::gated::GatedStep;
pub(crate) use self::shape::ViewShape;
use crate::Result;
use crate::stage::{Output, Stage};
use crate::state::StateTables;

/// Has a say in each copy of a view's row that comes, changes or goes.
pub trait RowGate: Send {
    /// `old` is a row as it is stored and `new` one as it was computed, each the exact encoding of all
    /// columns in order. Both are given only in a view whose rows are told apart by a group key.
    ///
    /// `Ok(Some(row))` stores that row in place of `new`. An error leaves `old` as it is, and is a
    /// failing row until the computed row changes again.
    fn change(
        &mut self,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> std::result::Result<Option<Vec<u8>>, String>;
}

pub(crate) struct Materialize {
    shape: ViewShape,
    tables: StateTables,
    changes: Delta,
    /// Of the rows that are not stored as they were computed.
    outcomes: TableLayout,
    gate: Option<Box<dyn RowGate>>,
}

impl Materialize {
    /// `tables` is the view's own table, and `declared` has the node's state table.
    pub(crate) fn new(
        shape: ViewShape,
        tables: StateTables,
        declared: &StateTables,
        gate: Option<Box<dyn RowGate>>,
    ) -> Result<Self> {
        Ok(Self {
            shape,
            changes: Delta::new(tables.layout(0, Merge::Sum)?),
            tables,
            outcomes: declared.layout(0, Merge::Sum)?,
            gate,
        })
    }
}

impl Stage for Materialize {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let (key_columns, other_columns) = (
            batch.select(&self.shape.key_columns),
            batch.select(&self.shape.other_columns),
        );
        let values = RowEncoder::exact(&other_columns);
        let canonical_keys = RowEncoder::canonical(&key_columns);
        let exact_keys = (!canonical_keys.is_exact()).then(|| RowEncoder::exact(&key_columns));
        let mut row = Vec::with_capacity(128);
        for (index, &weight) in batch.weights().iter().enumerate() {
            row.clear();
            canonical_keys.encode(index, &mut row);
            let vnode = self.tables.vnode_of(&row);
            if let Some(keys) = &exact_keys {
                row.clear();
                keys.encode(index, &mut row);
            }
            let key_length = row.len();
            values.encode(index, &mut row);
            self.changes
                .push(vnode, &row[..key_length], &row[key_length..], weight);
        }
        match self.gate {
            Some(_) => Ok(()),
            None => output.emit(batch),
        }
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        let computed = self.changes.sort();
        if self.gate.is_none() && !may_have_outcomes(transaction, self.outcomes, &computed)? {
            return Ok(StateTable::write(transaction, &computed)?);
        }
        let step = GatedStep::new(
            &self.shape,
            self.gate.as_deref_mut(),
            [self.tables.layout(0, Merge::Sum)?, self.outcomes],
            output,
        );
        step.run(transaction, &computed)
    }
}

fn may_have_outcomes(
    transaction: &mut FlowTransaction,
    outcomes: TableLayout,
    computed: &SortedDelta,
) -> Result<bool> {
    for vnode in computed.vnodes() {
        if StateTable::may_have_entries(transaction, outcomes, vnode)? {
            return Ok(true);
        }
    }
    Ok(false)
}
