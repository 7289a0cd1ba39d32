use sluicedb_expr::Evaluator;
use sluicedb_rows::ChangeBatch;

use crate::Result;
use crate::stage::{Output, Stage};

pub(crate) struct Filter(pub(crate) Evaluator);

impl Stage for Filter {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let keep = self.0.evaluate_mask(&batch, output.failures());
        output.emit(batch.filter(&keep))
    }
}

pub(crate) struct Project(pub(crate) Evaluator);

impl Stage for Project {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let projected = self.0.evaluate(&batch, output.failures());
        output.emit(projected)
    }
}

pub(crate) struct Expand(pub(crate) Vec<Evaluator>);

impl Stage for Expand {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.0.iter().try_for_each(|row| {
            let projected = row.evaluate(&batch, output.failures());
            output.emit(projected)
        })
    }
}

/// Hands its input on unchanged.
pub(crate) struct PassThrough;

impl Stage for PassThrough {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        output.emit(batch)
    }
}
