//! What a source of batches has beside its table: a watermark, and the rows that it has skipped.

use serde::Deserialize;
use sluicedb_catalog::{Declaration, INGESTION_COLUMN, Source, Table};
use sluicedb_connector::{self as connector, BatchTables, Rejection, SourceTableId, SourceTables};
use sluicedb_rows::{DamagedRow, Decoded, Value};
use sluicedb_store::Snapshot;

use super::copies::{Copies, engine_error};
use super::stamp::add_times;
use super::table_layout;
use crate::Result;

impl BatchTables for Copies {
    fn columns_in_use(&self, table: SourceTableId) -> Vec<u32> {
        let Some((id, declaration)) = self.declared(table) else {
            return Vec::new();
        };
        let definitions = self.shared.ledger.feed.newest().definitions.clone();
        let scans = definitions.jobs.values().flat_map(|job| job.scans());
        let read: Vec<u32> = (scans.filter(|(relation, _)| *relation == id))
            .flat_map(|(_, columns)| columns.iter().map(|own| own.id))
            .collect();
        let is_watched = self.shared.bus.has_subscriber(id);
        (declaration.columns.iter().map(|own| own.id))
            .filter(|own| *own != INGESTION_COLUMN && (is_watched || read.contains(own)))
            .collect()
    }

    fn put_batch(
        &mut self,
        table: SourceTableId,
        key: &[u8],
        stored: &[u8],
        mut decoded: Decoded,
    ) -> connector::Result<()> {
        let stamp = self.stamp();
        stamp.inspect(|stamp| add_times(&mut decoded, *stamp));
        self.with_buffer(table, |buffer, _| {
            buffer.set(key, Some([stored, stamp.as_ref().map_or(&[], |own| own)]));
            buffer.attach(key, decoded);
        })
    }

    fn set_watermark(
        &mut self,
        table: SourceTableId,
        watermark: Option<i64>,
        late_rows: u64,
    ) -> connector::Result<()> {
        let Some((id, Declaration { name, .. })) = self.declared(table) else {
            return Ok(());
        };
        let (name, columns) = (format!("{name} watermark"), Table::watermarks().columns);
        let values = [
            Value::Integer(id.into()),
            Value::Null,
            Value::Null,
            watermark.map_or(Value::Null, Value::Timestamp),
            Value::Integer(late_rows.cast_signed()),
        ];
        let mut row = Vec::new();
        for (value, column) in values.iter().zip(&columns) {
            (value.write(column.column_type, &mut row)).map_err(engine_error)?;
        }
        let (own, stopped) = (SourceTableId(Source::WATERMARK_TABLE), None);
        let declaration = Declaration {
            name,
            columns,
            stopped,
            key: None,
        };
        self.set_declaration(own, declaration);
        self.put(own, &[], &row)
    }

    fn reject(&mut self, rejection: &Rejection) -> connector::Result<()> {
        // A file that is rotated leaves its name to another.
        let key = [
            rejection.file.as_bytes(),
            &rejection.line.to_be_bytes(),
            rejection.text.as_bytes(),
        ]
        .concat();
        let row = serde_json::to_vec(rejection).map_err(engine_error)?;
        self.put(SourceTableId(Source::REJECTED_TABLE), &key, &row)
    }
}

/// Each row may end with a stamp.
fn rows_of(snapshot: &Snapshot, source: &Source, table: u64) -> Result<Vec<Vec<u8>>> {
    let mut rows = Vec::new();
    if let Some(layout) = source.tables.get(&table).map(|own| table_layout(own.id)) {
        for vnode in 0..layout.vnode_count() {
            layout.scan(snapshot, vnode, |entry| rows.push(entry.value.to_vec()))?;
        }
    }
    Ok(rows)
}

pub(crate) fn rejections(snapshot: &Snapshot, source: &Source) -> Result<Vec<Rejection>> {
    let read =
        |row: &Vec<u8>| Rejection::deserialize(&mut serde_json::Deserializer::from_slice(row));
    let rows = rows_of(snapshot, source, Source::REJECTED_TABLE)?;
    let mut all: Vec<Rejection> = rows.iter().map(read).collect::<serde_json::Result<_>>()?;
    all.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    Ok(all)
}

pub(crate) fn watermark(
    snapshot: &Snapshot,
    source: &Source,
) -> Result<Option<(Option<i64>, i64)>> {
    let Some(row) = rows_of(snapshot, source, Source::WATERMARK_TABLE)?.pop() else {
        return Ok(None);
    };
    let (mut row, mut values) = (&row[..], Vec::new());
    for column in Table::watermarks().columns {
        values.push(Value::read(column.column_type, &mut row)?);
    }
    match values[..] {
        [.., Value::Timestamp(micros), Value::Integer(late)] => Ok(Some((Some(micros), late))),
        [.., Value::Null, Value::Integer(late)] => Ok(Some((None, late))),
        _ => Err(DamagedRow.into()),
    }
}
