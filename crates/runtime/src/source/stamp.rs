//! Ingestion time. Each row of a copy ends with the time at which it was read, so its retraction has
//! the same. The connector never sees those bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, TimestampMicrosecondArray};
use sluicedb_catalog::{Declaration, INGESTION_COLUMN};
use sluicedb_connector::Connector;
use sluicedb_rows::{
    ChangeBatch, Column, ColumnType, DamagedRow, Decoded, Failures, PackedRows, RowFormat,
};

const STAMP_BYTES: usize = 8;

/// Whether a source's rows have stamps.
#[derive(Clone, Copy)]
pub(super) struct Stamps(pub(super) bool);

impl Stamps {
    /// A stored row as its connector wrote it.
    #[inline]
    pub(super) fn strip(self, row: &[u8]) -> &[u8] {
        &row[..row.len().saturating_sub(STAMP_BYTES * usize::from(self.0))]
    }
}

/// Gives a table the column, or stops it if the name is taken.
pub(super) fn add_column(table: &mut Declaration, source: &str, name: &str) {
    if table.columns.iter().any(|column| column.name == name) {
        table.stopped = Some(format!(
            "table {source}.{} has a column \"{name}\" of its own; create the source with another ingestion_time",
            table.name
        ));
    } else {
        table
            .columns
            .push(Column::new(INGESTION_COLUMN, name, ColumnType::TimestampTz));
    }
}

/// Gives a decoded batch the column.
pub(super) fn add_times(decoded: &mut Decoded, stamp: [u8; STAMP_BYTES]) {
    let times =
        TimestampMicrosecondArray::from_value(i64::from_be_bytes(stamp), decoded.batch.len());
    let mut columns = decoded.batch.columns().to_vec();
    columns.push(Arc::new(times.with_timezone(ColumnType::UTC)));
    decoded.batch = ChangeBatch::new(columns, decoded.batch.weights().clone());
    decoded.ids.push(INGESTION_COLUMN);
}

/// Reads rows that have stamps.
pub(crate) struct Stamped {
    inner: Arc<dyn RowFormat>,
    /// Where the time goes among the columns.
    places: Vec<usize>,
}

impl Stamped {
    pub(crate) fn new(connector: &dyn Connector, table: &str, columns: &[Column]) -> Self {
        let is_time = |column: &Column| column.id == INGESTION_COLUMN;
        let others: Vec<Column> = columns
            .iter()
            .filter(|own| !is_time(own))
            .cloned()
            .collect();
        Self {
            inner: connector.row_format(table, &others),
            places: (0..columns.len())
                .filter(|&at| is_time(&columns[at]))
                .collect(),
        }
    }
}

impl RowFormat for Stamped {
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        failures: &mut Failures,
    ) -> Result<ChangeBatch, DamagedRow> {
        let (mut bare, mut times) = (PackedRows::default(), Vec::with_capacity(range.len()));
        for at in range {
            let (row, stamp) = rows
                .row(at)
                .split_last_chunk::<STAMP_BYTES>()
                .ok_or(DamagedRow)?;
            bare.push(row, rows.weights()[at]);
            times.push(i64::from_be_bytes(*stamp));
        }
        let batch = self.inner.decode(&bare, 0..bare.len(), failures)?;
        if rows.holds_batches() {
            times = times.repeat(batch.len());
        } else if batch.len() < times.len() && !self.places.is_empty() {
            // Rows that fail are left out, and so must their times be.
            let all = std::mem::take(&mut times);
            for (at, time) in all.into_iter().enumerate() {
                let alone = self
                    .inner
                    .decode(&bare, at..at + 1, &mut Failures::default())?;
                times.extend((!alone.is_empty()).then_some(time));
            }
        }
        let times: ArrayRef =
            Arc::new(TimestampMicrosecondArray::from(times).with_timezone(ColumnType::UTC));
        let mut columns = batch.columns().to_vec();
        for &place in &self.places {
            columns.insert(place, times.clone());
        }
        Ok(ChangeBatch::new(columns, batch.weights().clone()))
    }
}
