use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::Arc;

use arrow_array::BinaryArray;
use sluicedb_catalog::ROW_KEY_COLUMN;
use sluicedb_rows::{ChangeBatch, Column, DamagedRow, Failures, PackedRows};

use super::StoredRows;
use crate::definitions::Definitions;
use crate::input::{Input, Projection};
use crate::{Error, Result, Settings};

/// The rows of a table or view. Every weight is 1: a row that is there twice comes twice.
///
/// Our own tables come in the order of their keys, a series newest first, and the rest in none.
pub struct Scan {
    rows: StoredRows,
    projection: Projection,
    /// Where the stored key goes among the columns.
    key_positions: Vec<usize>,
    ready: VecDeque<ChangeBatch>,
    /// Rows that each stand for a batch, and wait to be decoded.
    undecoded: VecDeque<Input>,
    workers: usize,
}

impl Scan {
    pub(super) fn new(
        rows: StoredRows,
        definitions: &Definitions,
        settings: &Settings,
        relation: u32,
        columns: &[Column],
    ) -> Result<Self> {
        let is_table = matches!(rows, StoredRows::Table(_));
        let is_key = |column: &Column| is_table && column.id == ROW_KEY_COLUMN;
        let stored: Vec<Column> = columns.iter().filter(|own| !is_key(own)).cloned().collect();
        Ok(Self {
            projection: Projection::new(definitions, settings, relation, &stored)?,
            key_positions: (0..columns.len())
                .filter(|&at| is_key(&columns[at]))
                .collect(),
            ready: VecDeque::new(),
            undecoded: VecDeque::new(),
            workers: settings.workers,
            rows,
        })
    }

    /// Decodes a few stored batches side by side.
    fn read_batches(&mut self) -> Result<()> {
        while self.ready.is_empty() {
            while self.undecoded.len() < self.workers
                && let Some(rows) = self.rows.read(PackedRows::fills_batch)?
            {
                self.undecoded.extend(Input::batches_of(&Arc::new(rows)));
            }
            let count = self.undecoded.len().min(self.workers);
            let (mut inputs, projection) = (self.undecoded.drain(..count), &self.projection);
            let decode = move |input: Input| {
                let mut failures = Failures::default();
                let batch = projection.read(&input, &mut failures)?;
                refuse_any(&failures).map(|()| batch)
            };
            let Some(first) = inputs.next() else { break };
            let batches: Result<Vec<ChangeBatch>> = std::thread::scope(|scope| {
                let others: Vec<_> = inputs.map(|own| scope.spawn(move || decode(own))).collect();
                let others = (others.into_iter())
                    .map(|own| own.join().unwrap_or_else(|panic| resume_unwind(panic)));
                [decode(first)].into_iter().chain(others).collect()
            });
            self.ready
                .extend(batches?.into_iter().filter(|own| !own.is_empty()));
        }
        Ok(())
    }

    fn read_more(&mut self) -> Result<()> {
        if self.rows.holds_batches() {
            return self.read_batches();
        }
        let (mut keys, wants_keys) = (Vec::new(), !self.key_positions.is_empty());
        let keep_key = |key| keys.extend(wants_keys.then_some(key));
        let Some(rows) = self
            .rows
            .read_with_keys(PackedRows::fills_batch, keep_key)?
        else {
            return Ok(());
        };
        let (rows, mut failures) = (Arc::new(rows), Failures::default());
        for range in rows.batches() {
            let input = Input::Packed(rows.clone(), range.clone());
            let batch = self.projection.read(&input, &mut failures)?;
            let mut columns = batch.columns().to_vec();
            for &position in &self.key_positions {
                let keys = BinaryArray::from_iter_values(&keys[range.clone()]);
                columns.insert(position, Arc::new(keys));
            }
            let weights = batch.weights().clone();
            self.ready.push_back(ChangeBatch::new(columns, weights));
        }
        refuse_any(&failures)
    }

    fn next_batch(&mut self) -> Result<Option<ChangeBatch>> {
        if self.ready.is_empty() {
            self.read_more()?;
        }
        let Some(batch) = self.ready.pop_front() else {
            return Ok(None);
        };
        if batch.weights().iter().any(|&weight| weight < 1) {
            return Err(DamagedRow.into());
        }
        let (copies, rest) = batch.split_off_copies();
        if let Some(rest) = rest {
            self.ready.push_front(rest);
        }
        Ok(Some(copies))
    }
}

fn refuse_any(failures: &Failures) -> Result<()> {
    let failure = failures.iter().next();
    failure.map_or(Ok(()), |(message, _)| {
        Err(Error::FailingRow(message.into()))
    })
}

impl Iterator for Scan {
    type Item = Result<ChangeBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
