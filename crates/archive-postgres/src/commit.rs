//! Changes, in one transaction.

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use hashbrown::HashMap;
use sluicedb_archive::backend::{Change, Keys, Table, WriteMode};
use sluicedb_archive::{Error, Result};

use crate::dialect::{IMPATIENT, Schema};
use crate::pool::Lease;

/// What one statement carries, at most or with its last row.
const STATEMENT_BYTES: usize = 8 << 20;

pub(crate) async fn apply(lease: &Lease, schema: &Schema, change: Change) -> Result<()> {
    let script = match change {
        Change::Record(key, value) => {
            return lease
                .query(&schema.set_record(&key, value.as_deref()))
                .await
                .map(drop);
        }
        Change::Erase(table, starts, entity) => {
            return lease
                .query(&schema.erase(&table, &starts, entity.as_deref()))
                .await
                .map(drop);
        }
        Change::Write(table, rows, mode) => return write(lease, schema, &table, &rows, mode).await,
        Change::CreateTable(table) => schema.create_table(&table),
        Change::DropTable(id) => schema.drop_table(&id),
        Change::AddColumn(id, column) => schema.add_column(&id, &column),
        Change::DropColumn(id, name) => schema.drop_column(&id, &name),
        other => return Err(Error::Storage(format!("this backend can't do {other:?}"))),
    };
    lease.script(&format!("{IMPATIENT}; {script}")).await
}

async fn write(
    lease: &Lease,
    schema: &Schema,
    table: &Table,
    rows: &RecordBatch,
    mode: WriteMode,
) -> Result<()> {
    let texts: Vec<_> = rows
        .columns()
        .iter()
        .filter_map(|own| own.as_string_opt::<i32>())
        .collect();
    let size = |row: u32| {
        let text: i32 = texts
            .iter()
            .map(|own| own.value_length(row as usize))
            .fold(0, i32::saturating_add);
        12 * rows.num_columns() + text as usize
    };
    for mut round in rounds(rows) {
        while !round.is_empty() {
            let mut bytes = 0;
            let fitting = round.iter().take_while(|&&row| {
                bytes += size(row);
                bytes <= STATEMENT_BYTES
            });
            let count = fitting.count().max(1);
            let part =
                take_record_batch(rows, &UInt32Array::from_iter_values(round.drain(..count)))?;
            lease.query(&schema.write(table, &part, mode)?).await?;
        }
    }
    Ok(())
}

/// A statement can't change a row twice. So each key's first row goes first, and then the last of
/// those that repeat. The rows between would leave no trace.
fn rounds(rows: &RecordBatch) -> [Vec<u32>; 2] {
    let keys = Keys::of(rows);
    let mut repeats: HashMap<(i64, i64, &str), Option<u32>> =
        HashMap::with_capacity(rows.num_rows());
    let mut firsts = Vec::new();
    for row in 0..rows.num_rows() {
        (repeats.entry((keys.starts[row], keys.ends[row], keys.entities.value(row))))
            .and_modify(|last| *last = Some(row as u32))
            .or_insert_with(|| {
                firsts.push(row as u32);
                None
            });
    }
    [firsts, repeats.into_values().flatten().collect()]
}
