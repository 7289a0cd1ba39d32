//! One row of no columns. Its table has an entry once that row has been emitted.

use sluicedb_flow::{Delta, FlowTransaction, Merge, StateTable, TableLayout};
use sluicedb_rows::ChangeBatch;
use sluicedb_store::Snapshot;

use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Error, Result};

pub(crate) struct Unit(TableLayout);

impl Unit {
    pub(crate) fn new(tables: &StateTables) -> Result<Self> {
        tables.layout(0, Merge::Sum).map(Self)
    }

    pub(crate) fn emit_stored(&self, snapshot: &Snapshot, output: &mut dyn Output) -> Result<()> {
        let mut weights = Vec::new();
        (self.0).scan(snapshot, 0, |entry| weights.push(entry.weight))?;
        output.emit(ChangeBatch::new(Vec::new(), weights))
    }
}

impl Stage for Unit {
    fn push(&mut self, _: usize, _: ChangeBatch, _: &mut dyn Output) -> Result<()> {
        Err(Error::Plan("a unit takes no input"))
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        if StateTable::may_have_entries(transaction, self.0, 0)? {
            return Ok(());
        }
        let mut emitted = Delta::new(self.0);
        emitted.push(0, &[], &[], 1);
        StateTable::write(transaction, &emitted.sort())?;
        output.emit(ChangeBatch::new(Vec::new(), vec![1]))
    }
}
