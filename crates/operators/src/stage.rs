use sluicedb_flow::FlowTransaction;
use sluicedb_rows::{ChangeBatch, Failures};

use crate::Result;

/// Where an operator's changes go.
pub trait Output {
    /// Takes some changes.
    fn emit(&mut self, batch: ChangeBatch) -> Result<()>;

    /// Takes the rows that could not be computed.
    fn failures(&mut self) -> &mut Failures;

    /// Sees what an operator with state emits. `operator` is the id of its first table.
    fn observe(&mut self, _operator: u32, _batch: &ChangeBatch) {}
}

/// A running operator. Input comes in steps: any number of batches, then a call to `finish`.
pub(crate) trait Stage: Send {
    /// Takes a batch on one of its inputs. This touches no state, so it can be called while an
    /// operator below is reading its own.
    fn push(&mut self, input: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()>;

    /// Ends the step: updates state and emits what was waiting for that.
    fn finish(
        &mut self,
        _transaction: &mut FlowTransaction,
        _output: &mut dyn Output,
    ) -> Result<()> {
        Ok(())
    }
}

/// For an operator that has not kept what a removal needs. The failure is never cancelled.
pub(crate) fn refuse_removals(batch: &ChangeBatch, output: &mut dyn Output) {
    if batch.weights().iter().any(|&weight| weight < 0) {
        let message =
            "a row has gone from an append-only input; drop the view, since it can't recover";
        output.failures().add(message.to_owned(), 1);
    }
}
