//! Stores a view's rows. An entry's key is the key columns and its value the others, both encoded
//! exactly; its weight is the number of copies. So a change is written without reading anything.

use sluicedb_flow::{Delta, FlowTransaction, Merge, StateTable};
use sluicedb_rows::{ChangeBatch, RowEncoder};

use crate::Result;
use crate::stage::{Output, Stage};
use crate::state::StateTables;

pub(crate) struct Materialize {
    key_columns: Vec<usize>,
    other_columns: Vec<usize>,
    tables: StateTables,
    changes: Delta,
}

/// The columns that are not in the key, in order.
pub(crate) fn other_columns(key: &[usize], width: usize) -> Vec<usize> {
    (0..width).filter(|column| !key.contains(column)).collect()
}

impl Materialize {
    pub(crate) fn new(key: &[usize], width: usize, tables: StateTables) -> Result<Self> {
        let changes = Delta::new(tables.layout(0, Merge::Sum)?);
        Ok(Self {
            key_columns: key.to_vec(),
            other_columns: other_columns(key, width),
            tables,
            changes,
        })
    }
}

impl Stage for Materialize {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let (key_columns, other_columns) = (
            batch.select(&self.key_columns),
            batch.select(&self.other_columns),
        );
        let (keys, values) = (
            RowEncoder::exact(&key_columns),
            RowEncoder::exact(&other_columns),
        );
        let canonical_keys = RowEncoder::canonical(&key_columns);
        let mut row = Vec::new();
        for (index, &weight) in batch.weights().iter().enumerate() {
            row.clear();
            canonical_keys.encode(index, &mut row);
            let vnode = self.tables.vnode_of(&row);
            if !canonical_keys.is_exact() {
                row.clear();
                keys.encode(index, &mut row);
            }
            let key_length = row.len();
            values.encode(index, &mut row);
            self.changes
                .push(vnode, &row[..key_length], &row[key_length..], weight);
        }
        output.emit(batch)
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, _: &mut dyn Output) -> Result<()> {
        Ok(StateTable::write(transaction, &self.changes.sort())?)
    }
}
