//! `string_agg` and `array_agg` over frames.

use std::ops::Range;

use sluicedb_expr::AggregateFunction;
use sluicedb_rows::{ColumnType, NULL_VALUE, PackedRows, Value};

use super::stored::{StoredRow, write_failure};
use crate::Result;
use crate::collection::Collection;
use crate::encoded::value_at;

pub(super) struct Collector {
    pub(super) function: AggregateFunction,
    /// The value, and any separator.
    pub(super) columns: Vec<usize>,
    pub(super) filter: Option<usize>,
    pub(super) sorts_peers: bool,
}

impl Collector {
    /// The result of each frame.
    pub(super) fn results(
        &self,
        input: &[ColumnType],
        rows: &[StoredRow<'_>],
        frames: &[Range<usize>],
    ) -> Result<PackedRows> {
        let mut items = Vec::with_capacity(rows.len());
        for peers in rows.chunk_by(|a, b| a.sort_key == b.sort_key) {
            let first = items.len();
            for row in peers {
                items.push(self.item(input, row.columns)?);
            }
            if self.sorts_peers {
                items[first..].sort_unstable();
            }
        }
        let mut results = PackedRows::default();
        for frame in frames {
            let mut collection = Collection::default();
            for item in items
                .get(frame.clone())
                .unwrap_or_default()
                .iter()
                .flatten()
            {
                collection.add(self.function, item, 1)?;
            }
            results.push_with(1, |out| {
                if let Err(message) = std::mem::take(&mut collection).write(self.function, out) {
                    write_failure(&message, out);
                }
            });
        }
        Ok(results)
    }

    /// What a row adds, if anything.
    fn item(&self, input: &[ColumnType], row: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(column) = self.filter {
            let counts = Value::read(ColumnType::Boolean, &mut value_at(input, row, column)?)?;
            if counts.as_bool() != Some(true) {
                return Ok(None);
            }
        }
        let parts = self.columns.iter().map(|&at| value_at(input, row, at));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let is_skipped =
            self.function == AggregateFunction::StringAgg && parts.first() == Some(&NULL_VALUE);
        Ok((!is_skipped).then(|| parts.concat()))
    }
}
