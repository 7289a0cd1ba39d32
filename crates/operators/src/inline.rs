use sluicedb_flow::FlowTransaction;
use sluicedb_rows::{ChangeBatch, Column};

use crate::pipeline::Ending;
use crate::{Job, Output, Pipeline, PipelineInput, Result, RowGate};

/// A whole job on one thread, with no exchanges. Its state is what workers would keep.
///
/// Input comes in steps: any number of batches, then a call to `finish`. After an error it must be
/// dropped.
pub struct InlineJob(Pipeline);

impl InlineJob {
    /// A job that stores the view's rows.
    pub fn stored(job: &Job, gate: Option<Box<dyn RowGate>>) -> Result<Self> {
        Pipeline::whole(job, Ending::Stored(gate)).map(Self)
    }

    /// A job that only emits the view's changes.
    pub fn unstored(job: &Job) -> Result<Self> {
        Pipeline::whole(job, Ending::Unstored).map(Self)
    }

    /// Each scan's relation and columns, in the order by which [`Self::push`] numbers them.
    pub fn scans(&self) -> impl Iterator<Item = (u32, &[Column])> {
        self.0.inputs().filter_map(|input| match input {
            PipelineInput::Scan { relation, columns } => Some((*relation, columns.as_slice())),
            PipelineInput::Edge(_) => None,
        })
    }

    /// Takes a batch for one scan.
    pub fn push(&mut self, scan: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.0.push(scan, batch, output)
    }

    /// Ends the step: updates state and emits the remaining changes.
    pub fn finish(
        &mut self,
        transaction: &mut FlowTransaction,
        output: &mut dyn Output,
    ) -> Result<()> {
        self.0.finish(transaction, output)
    }
}
