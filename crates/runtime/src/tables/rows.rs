use std::ops::Bound;
use std::sync::Arc;

use sluicedb_catalog::{Table, TableKind};
use sluicedb_rows::{ColumnType, KeySpan};
use sluicedb_store::{Bytes, Direction, KeyRange, Scan, Snapshot};

use super::{Shape, is_whole_key, row_key, rows_of};
use crate::Result;

enum Part {
    Key(Bytes),
    Range(KeyRange),
}

/// The rows of one of our own tables, in the order of their keys, or newest first in a series.
pub(crate) struct TableRows {
    shape: Shape,
    snapshot: Snapshot,
    direction: Direction,
    /// The next comes last.
    parts: Vec<Part>,
    scan: Option<Scan>,
}

impl TableRows {
    pub(crate) fn new(table: &Arc<Table>, snapshot: &Snapshot, spans: Option<&[KeySpan]>) -> Self {
        let mut parts = match spans {
            Some(spans) => parts_of(table, spans),
            None => vec![Part::Range(rows_of(table.id))],
        };
        let direction = match table.kind {
            TableKind::Series { .. } => Direction::Reverse,
            _ => {
                parts.reverse();
                Direction::Forward
            }
        };
        Self {
            shape: Shape::new(table),
            snapshot: snapshot.clone(),
            direction,
            parts,
            scan: None,
        }
    }

    /// The next key and row.
    pub(crate) fn next_row(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        let (key, stored) = loop {
            if let Some(entry) = self.scan.as_mut().and_then(Iterator::next) {
                break entry?;
            }
            match self.parts.pop() {
                Some(Part::Key(key)) => {
                    if let Some(stored) = self.snapshot.get(&key)? {
                        break (key, stored);
                    }
                }
                Some(Part::Range(range)) => {
                    self.scan = Some(self.snapshot.scan(range, self.direction));
                }
                None => return Ok(None),
            }
        };
        Ok(Some((key, self.shape.load(&stored, &self.snapshot)?)))
    }
}

fn parts_of(table: &Table, spans: &[KeySpan]) -> Vec<Part> {
    let key_types: Vec<ColumnType> = (table.key().iter())
        .map(|&at| table.columns[at].column_type)
        .collect();
    let part = |span: &KeySpan| {
        let key = |value: &Option<Vec<u8>>| {
            let mut key = row_key(table.id, &span.prefix);
            key.extend(value.iter().flatten());
            key
        };
        if !table.numbers_rows() && is_whole_key(&key_types, span) {
            return Part::Key(key(&None).into());
        }
        let last = KeyRange::prefix(&key(&span.to));
        let end = last.end().map(Bytes::copy_from_slice);
        Part::Range(KeyRange::new(Bound::Included(key(&span.from).into()), end))
    };
    spans.iter().map(part).collect()
}
