use std::sync::Arc;

use sluicedb_catalog::{Table, TableKind};
use sluicedb_rows::{ColumnType, KeySpan};
use sluicedb_store::{Bytes, Direction, KeyRange, Scan, Snapshot};

use super::{Shape, index, is_whole_key, range_of, row_key, rows_of};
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
    /// The place of the index whose entries the ranges hold, in place of rows. It decides the order.
    index: Option<usize>,
}

impl TableRows {
    pub(crate) fn new(table: &Arc<Table>, snapshot: &Snapshot, spans: Option<&[KeySpan]>) -> Self {
        let parts = match spans {
            Some(spans) => parts_of(table, spans),
            None => vec![Part::Range(rows_of(table.id))],
        };
        Self::of_parts(table, snapshot, parts)
    }

    /// The rows that have some keys, which are in order.
    pub(super) fn of_keys(
        table: &Arc<Table>,
        snapshot: &Snapshot,
        keys: impl Iterator<Item = Bytes>,
    ) -> Self {
        Self::of_parts(table, snapshot, keys.map(Part::Key).collect())
    }

    /// The rows of the entries in some ranges, which are in order, of the table's index at `place`.
    pub(super) fn of_entries(
        table: &Arc<Table>,
        snapshot: &Snapshot,
        place: usize,
        ranges: impl Iterator<Item = KeyRange>,
    ) -> Self {
        Self {
            index: Some(place),
            ..Self::of_parts(table, snapshot, ranges.map(Part::Range).collect())
        }
    }

    fn of_parts(table: &Arc<Table>, snapshot: &Snapshot, mut parts: Vec<Part>) -> Self {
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
            index: None,
        }
    }

    /// The next key and row.
    pub(crate) fn next_row(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        let (key, stored) = loop {
            if let Some(entry) = self.scan.as_mut().and_then(Iterator::next) {
                let Some(place) = self.index else {
                    break entry?;
                };
                match self.row_of_entry(place, entry?)? {
                    Some(found) => return Ok(Some(found)),
                    None => continue,
                }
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

    /// None for an entry that the transaction's own writes have outdated, or its row would come twice.
    fn row_of_entry(
        &self,
        place: usize,
        (entry, value): (Bytes, Bytes),
    ) -> Result<Option<(Bytes, Bytes)>> {
        let table = &self.shape.table;
        let key = index::key_in(table.id, &entry, value)?;
        let Some(stored) = self.snapshot.get(&key)? else {
            return Ok(None);
        };
        let row = self.shape.load(&stored, &self.snapshot)?;
        let (current, _) = index::entry(&self.shape, &table.indexes[place], &key, &row)?;
        Ok((current == entry).then_some((key, row)))
    }
}

fn parts_of(table: &Table, spans: &[KeySpan]) -> Vec<Part> {
    let key_types: Vec<ColumnType> = (table.key().iter())
        .map(|&at| table.columns[at].column_type)
        .collect();
    let part = |span: &KeySpan| match !table.numbers_rows() && is_whole_key(&key_types, span) {
        true => Part::Key(row_key(table.id, &span.prefix).into()),
        false => Part::Range(range_of(&row_key(table.id, &[]), span)),
    };
    spans.iter().map(part).collect()
}
