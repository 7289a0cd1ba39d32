//! Adds up the changes of one version, so that a subscriber sees only their net effect.

use hashbrown::HashMap;
use sluicedb_operators::Output;
use sluicedb_rows::{ChangeBatch, ColumnType, Failures, RowDecoder, RowEncoder, fills_batch};

use crate::Result;

/// What a row costs beside its bytes.
const BYTES_PER_ROW: usize = 64;

pub(super) struct Net {
    types: Vec<ColumnType>,
    weights: HashMap<Vec<u8>, i64>,
    pub(super) bytes: usize,
    pub(super) failures: Failures,
}

impl Net {
    pub(super) fn new(types: Vec<ColumnType>) -> Self {
        Self {
            types,
            weights: HashMap::new(),
            bytes: 0,
            failures: Failures::default(),
        }
    }

    /// Takes the changes: removals first, and each kind in the order of its rows.
    pub(super) fn take(&mut self) -> Result<Vec<ChangeBatch>> {
        self.bytes = 0;
        let mut rows: Vec<_> = std::mem::take(&mut self.weights).into_iter().collect();
        rows.sort_unstable_by(|a, b| (a.1 > 0, &a.0).cmp(&(b.1 > 0, &b.0)));
        let (mut decoder, mut batches) = (RowDecoder::new(&self.types), Vec::new());
        let (mut weights, mut bytes): (Vec<i64>, usize) = (Vec::new(), 0);
        let mut rows = rows.into_iter().peekable();
        while let Some((row, weight)) = rows.next() {
            decoder.push(&mut &row[..])?;
            weights.push(weight);
            bytes += row.len();
            if fills_batch(weights.len(), bytes) || rows.peek().is_none() {
                batches.push(ChangeBatch::new(
                    decoder.finish()?,
                    std::mem::take(&mut weights),
                ));
                bytes = 0;
            }
        }
        Ok(batches)
    }

    pub(super) fn no_changes(&self) -> Result<ChangeBatch> {
        let columns = RowDecoder::new(&self.types).finish()?;
        Ok(ChangeBatch::new(columns, Vec::new()))
    }
}

impl Output for Net {
    fn emit(&mut self, batch: ChangeBatch) -> sluicedb_operators::Result<()> {
        let (encoder, mut row) = (RowEncoder::exact(batch.columns()), Vec::new());
        for (index, &weight) in batch.weights().iter().enumerate() {
            row.clear();
            encoder.encode(index, &mut row);
            match self.weights.get_mut(&row) {
                Some(total) if *total == -weight => {
                    self.weights.remove(&row);
                    self.bytes -= row.len() + BYTES_PER_ROW;
                }
                Some(total) => *total += weight,
                None if weight == 0 => {}
                None => {
                    self.weights.insert(row.clone(), weight);
                    self.bytes += row.len() + BYTES_PER_ROW;
                }
            }
        }
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.failures
    }
}
