//! Working on rows in their stored form.

use sluicedb_rows::{ChangeBatch, ColumnType, DamagedRow, RowDecoder, fills_batch, value_length};

use crate::Result;
use crate::stage::Output;

/// The encoded value of one column. `types` are those of the row's first columns, that one included.
#[inline]
pub(crate) fn value_at<'a>(
    types: &[ColumnType],
    mut row: &'a [u8],
    column: usize,
) -> Result<&'a [u8]> {
    for &skipped in &types[..column] {
        row = &row[value_length(skipped, row)?..];
    }
    Ok(&row[..value_length(types[column], row)?])
}

/// Emits encoded rows, in batches of a handy size.
pub(crate) struct RowOutput<'a> {
    decoder: RowDecoder,
    weights: Vec<i64>,
    bytes: usize,
    output: &'a mut dyn Output,
}

impl<'a> RowOutput<'a> {
    pub(crate) fn new(types: &[ColumnType], output: &'a mut dyn Output) -> Self {
        Self {
            decoder: RowDecoder::new(types),
            weights: Vec::new(),
            bytes: 0,
            output,
        }
    }

    pub(crate) fn push(&mut self, mut row: &[u8], weight: i64) -> Result<()> {
        self.bytes += row.len();
        self.decoder.push(&mut row)?;
        if !row.is_empty() {
            return Err(DamagedRow.into());
        }
        self.weights.push(weight);
        match fills_batch(self.weights.len(), self.bytes) {
            true => self.flush(),
            false => Ok(()),
        }
    }

    /// Records a row that could not be computed.
    pub(crate) fn fail(&mut self, message: String, weight: i64) {
        self.output.failures().add(message, weight);
    }

    /// Emits what is left. It must be called at the end.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.weights.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        let weights = std::mem::take(&mut self.weights);
        (self.output).emit(ChangeBatch::new(self.decoder.finish()?, weights))
    }
}
