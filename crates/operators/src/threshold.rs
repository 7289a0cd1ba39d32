//! A filter whose bound moves. The rows are kept in order, so that a move reads only those that it passes.
//!
//! A row is stored as the canonical form of its compared column, and then its columns.

use std::slice;

use sluicedb_flow::{Delta, FlowTransaction, Merge, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, ColumnType, NULL_VALUE, RowEncoder, value_length};
use sluicedb_store::Snapshot;

use crate::encoded::RowOutput;
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Comparison, Error, Result, Threshold};

/// Less and greater than every stored row.
const BOTTOM: &[u8] = &[];
const TOP: &[u8] = NULL_VALUE;

pub(crate) struct ThresholdRows {
    threshold: Threshold,
    types: Vec<ColumnType>,
    /// Of the rows, and of the bound.
    layouts: [TableLayout; 2],
    changes: [Delta; 2],
}

impl ThresholdRows {
    pub(crate) fn new(
        threshold: Threshold,
        [rows, bound]: [&[ColumnType]; 2],
        tables: &StateTables,
    ) -> Result<Self> {
        if !matches!(bound, [only] if only.to_arrow() == rows[threshold.column].to_arrow()) {
            return Err(Error::Plan("a threshold's bound is of another type"));
        }
        let layouts = [tables.layout(0, Merge::Sum)?, tables.layout(1, Merge::Sum)?];
        Ok(Self {
            threshold,
            types: rows.to_vec(),
            layouts,
            changes: layouts.map(Delta::new),
        })
    }

    /// Emits the stored rows that pass.
    pub(crate) fn emit_stored(&self, snapshot: &Snapshot, output: &mut dyn Output) -> Result<()> {
        let mut bound = None;
        self.layouts[1].scan(snapshot, 0, |entry| {
            bound.get_or_insert_with(|| entry.value.to_vec());
        })?;
        let cut = self.cut(bound.as_deref());
        let mut output = RowOutput::new(&self.types, output);
        self.layouts[0].try_scan(snapshot, 0, |entry| match self.passes(entry.value, &cut) {
            true => self.emit(entry.value, entry.weight, &mut output),
            false => Ok(()),
        })?;
        output.flush()
    }

    fn keeps_lesser(&self) -> bool {
        matches!(
            self.threshold.comparison,
            Comparison::Less | Comparison::LessOrEqual
        )
    }

    /// The bytes that part the stored rows that pass from the others: the lesser ones are below them.
    fn cut(&self, bound: Option<&[u8]>) -> Vec<u8> {
        match (bound, self.threshold.comparison) {
            (None, _) if self.keeps_lesser() => BOTTOM.to_vec(),
            (None, _) => TOP.to_vec(),
            (Some(bound), Comparison::Less | Comparison::GreaterOrEqual) => bound.to_vec(),
            // The least bytes above all that start with the bound, whose first byte is not 0xff.
            (Some(bound), Comparison::LessOrEqual | Comparison::Greater) => {
                let last = bound.iter().rposition(|&byte| byte != u8::MAX);
                last.map_or(TOP.to_vec(), |last| {
                    [&bound[..last], &[bound[last] + 1]].concat()
                })
            }
        }
    }

    fn passes(&self, stored: &[u8], cut: &[u8]) -> bool {
        (stored < cut) == self.keeps_lesser()
    }

    fn emit(&self, stored: &[u8], weight: i64, output: &mut RowOutput<'_>) -> Result<()> {
        let compared = value_length(self.types[self.threshold.column], stored)?;
        output.push(&stored[compared..], weight)
    }

    fn stored_cut(&self, bound: &mut StateTable, transaction: &FlowTransaction) -> Result<Vec<u8>> {
        let mut entries = bound.shard(transaction, 0)?.values(&[], &[])?;
        Ok(self.cut(entries.next_entry()?.map(|entry| entry.value)))
    }
}

impl Stage for ThresholdRows {
    fn push(&mut self, input: usize, batch: ChangeBatch, _: &mut dyn Output) -> Result<()> {
        let (compared, columns) = match input {
            0 => (self.threshold.column, batch.columns()),
            _ => (0, &[][..]),
        };
        let compared = RowEncoder::canonical(slice::from_ref(&batch.columns()[compared]));
        let (columns, mut stored) = (RowEncoder::exact(columns), Vec::new());
        for row in (0..batch.len()).filter(|&row| !compared.has_null(row)) {
            stored.clear();
            compared.encode(row, &mut stored);
            columns.encode(row, &mut stored);
            self.changes[input].push(0, &[], &stored, batch.weights()[row]);
        }
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        let [changes, moves] = self.changes.each_mut().map(Delta::sort);
        if changes.is_empty() && moves.is_empty() {
            return Ok(());
        }
        let mut bound = StateTable::take(transaction, self.layouts[1])?;
        let old = self.stored_cut(&mut bound, transaction)?;
        bound.apply(transaction, &moves)?;
        let new = self.stored_cut(&mut bound, transaction)?;
        bound.put_back(transaction);

        let mut output = RowOutput::new(&self.types, output);
        for change in changes
            .entries(0)
            .filter(|own| self.passes(own.value, &new))
        {
            self.emit(change.value, change.weight, &mut output)?;
        }
        let mut rows = StateTable::take(transaction, self.layouts[0])?;
        if old != new {
            let sign = if (old < new) == self.keeps_lesser() {
                1
            } else {
                -1
            };
            let (from, to) = ((&old).min(&new), (&old).max(&new));
            let mut entries = rows.shard(transaction, 0)?.values(&[], from)?;
            while let Some(row) = entries.next_entry()?.filter(|row| row.value < &to[..]) {
                self.emit(row.value, sign * row.weight, &mut output)?;
            }
        }
        rows.apply(transaction, &changes)?;
        rows.put_back(transaction);
        output.flush()
    }
}
