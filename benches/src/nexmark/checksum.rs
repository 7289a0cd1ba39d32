//! A sum over every column of some rows, in any order, and a sink that keeps only that.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use sluicedb::arrow::array::{Array, AsArray, RecordBatch};
use sluicedb::arrow::datatypes::DataType;
use sluicedb::connector::{self, Connector, Setup, Sink, async_trait};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checksum {
    pub(super) rows: i64,
    sum: u64,
}

impl Checksum {
    pub(super) fn of(rows: sluicedb::Rows) -> Result<Self> {
        let mut checksum = Self::default();
        for batch in rows {
            let batch = batch?;
            checksum.add(&batch, &vec![1; batch.num_rows()])?;
        }
        Ok(checksum)
    }

    fn add(&mut self, rows: &RecordBatch, copies: &[i64]) -> Result {
        let mut hashes = vec![0; copies.len()];
        for column in rows.columns() {
            match (column.data_type(), column.data_type().primitive_width()) {
                (DataType::Utf8, _) => {
                    let text = column.as_string::<i32>();
                    mix(&mut hashes, column, |row| {
                        xxh3_64(text.value(row).as_bytes())
                    });
                }
                (_, Some(4)) => mix_fixed::<4>(&mut hashes, column),
                (_, Some(8)) => mix_fixed::<8>(&mut hashes, column),
                (_, Some(16)) => mix_fixed::<16>(&mut hashes, column),
                (other, _) => return Err(format!("no checksum for a column of {other}").into()),
            }
        }
        for (hash, &copies) in hashes.into_iter().zip(copies) {
            self.rows += copies;
            self.sum = (self.sum).wrapping_add(hash.wrapping_mul(copies.cast_unsigned()));
        }
        Ok(())
    }
}

fn mix_fixed<const WIDTH: usize>(hashes: &mut [u64], column: &dyn Array) {
    let data = column.to_data();
    let values = &data.buffers()[0].as_chunks::<WIDTH>().0[data.offset()..];
    mix(hashes, column, |row| xxh3_64(&values[row]));
}

fn mix(hashes: &mut [u64], column: &dyn Array, hash_of: impl Fn(usize) -> u64) {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let nulls = column.nulls();
    for (row, hash) in hashes.iter_mut().enumerate() {
        let is_null = nulls.is_some_and(|own| own.is_null(row));
        let value = if is_null { ODD } else { hash_of(row) };
        *hash = (*hash ^ value).wrapping_mul(ODD).rotate_left(29);
    }
}

/// The connector `checksum`. It holds what its sink has committed.
#[derive(Clone, Default)]
pub(super) struct Summing(Arc<Mutex<Checksum>>);

impl Summing {
    pub(super) fn committed(&self) -> Checksum {
        *self.0.lock().expect("nothing panics under it")
    }
}

impl Connector for Summing {
    fn name(&self) -> &'static str {
        "checksum"
    }

    fn sink(&self, _: &Setup) -> connector::Result<Box<dyn Sink>> {
        Ok(Box::new(SummingSink {
            written: self.committed(),
            connector: self.clone(),
        }))
    }
}

struct SummingSink {
    written: Checksum,
    connector: Summing,
}

#[async_trait]
impl Sink for SummingSink {
    async fn open(&mut self) -> connector::Result<Option<u64>> {
        Ok(None)
    }

    async fn write(&mut self, _: u64, rows: &RecordBatch, diffs: &[i64]) -> connector::Result<()> {
        (self.written.add(rows, diffs))
            .map_err(|cause| connector::Error::Stopped(cause.to_string()))
    }

    async fn commit(&mut self, _: u64) -> connector::Result<()> {
        *self.connector.0.lock().expect("nothing panics under it") = self.written;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Checksum;

    #[test]
    fn every_value_counts_and_the_order_of_rows_does_not() {
        let mut connection = sluicedb::Database::in_memory().unwrap().connect();
        let mut of = |rows: &str| {
            let query = format!(
                "SELECT a::INT, b::TEXT, c::NUMERIC(9, 2), d::BIGINT FROM (VALUES {rows}) t (a, b, c, d)"
            );
            Checksum::of(connection.query(query.as_str()).unwrap()).unwrap()
        };
        let right = of("(1, 'x', 1.5, 0), (2, '', 2.5, 7)");
        assert_eq!(right, of("(2, '', 2.5, 7), (1, 'x', 1.5, 0)"));
        for wrong in [
            "(3, 'x', 1.5, 0), (2, '', 2.5, 7)",
            "(1, 'x', 1.5, 0), (2, NULL, 2.5, 7)",
            "(1, 'x', 1.51, 0), (2, '', 2.5, 7)",
            "(1, 'x', 1.5, NULL), (2, '', 2.5, 7)",
            "(1, 'x', 1.5, 7), (2, '', 2.5, 0)",
        ] {
            assert_ne!(right, of(wrong), "{wrong}");
        }
    }
}
