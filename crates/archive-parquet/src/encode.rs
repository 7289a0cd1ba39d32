//! Makes a Parquet file, a column at a time on each of several threads.

use std::{panic, thread};

use arrow_array::{ArrayRef, RecordBatch};
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use sluicedb_archive::backend::Table;
use sluicedb_archive::{ColumnType, Error, Result};

use crate::read::THREADS;

/// A query for one entity reads whole pages.
const PAGE_ROWS: usize = 16_384;

fn properties(table: &Table) -> WriterProperties {
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_statistics_enabled(EnabledStatistics::None);
    for (place, column) in table.columns.iter().enumerate() {
        let path = || ColumnPath::new(vec![column.name.clone()]);
        let is_key = place < table.key().len();
        if is_key || column.is_indexed {
            builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::Page);
        }
        // These take over where a dictionary is off, or grows too large.
        builder = match column.column_type {
            ColumnType::Double => builder.set_column_encoding(path(), Encoding::BYTE_STREAM_SPLIT),
            ColumnType::Integer
            | ColumnType::BigInt
            | ColumnType::TimestampTz
            | ColumnType::Interval => builder
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
            _ => builder,
        };
    }
    builder.build()
}

pub(crate) fn decoded_bytes(array: &ArrayRef) -> usize {
    array.to_data().get_slice_memory_size().unwrap_or_default()
}

/// With the size of its rows in memory. `column` gives each one that is not of the key.
pub(crate) fn file(
    table: &Table,
    keys: &RecordBatch,
    column: impl Fn(&String) -> Result<ArrayRef> + Sync,
) -> Result<(Vec<u8>, usize)> {
    let failed = |error: ParquetError| Error::Storage(error.to_string());
    let schema = table.schema_of(&table.names())?;
    let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties(table)));
    let (mut file, factory) = writer
        .and_then(ArrowWriter::into_serialized_writer)
        .map_err(failed)?;
    let waiting = Mutex::new(
        factory
            .create_column_writers(0)
            .map_err(failed)?
            .into_iter()
            .enumerate(),
    );
    let work = || -> Result<Vec<(usize, ArrowColumnChunk, usize)>> {
        let mut chunks = Vec::new();
        for (place, mut writer) in std::iter::from_fn(|| waiting.lock().next()) {
            let field = schema.field(place);
            let array = keys
                .columns()
                .get(place)
                .cloned()
                .map_or_else(|| column(field.name()), Ok)?;
            let leaves = compute_leaves(field, &array).map_err(failed)?;
            leaves
                .iter()
                .try_for_each(|leaf| writer.write(leaf))
                .map_err(failed)?;
            chunks.push((
                place,
                writer.close().map_err(failed)?,
                decoded_bytes(&array),
            ));
        }
        Ok(chunks)
    };
    let mut chunks = thread::scope(|scope| -> Result<_> {
        // A thread that can't be started leaves more to the others.
        let helpers = (1..*THREADS).filter(|_| keys.num_rows() > PAGE_ROWS);
        let helpers: Vec<_> = helpers
            .flat_map(|_| thread::Builder::new().spawn_scoped(scope, work))
            .collect();
        let mut chunks = work()?;
        for helper in helpers {
            chunks.extend(
                helper
                    .join()
                    .unwrap_or_else(|payload| panic::resume_unwind(payload))?,
            );
        }
        Ok(chunks)
    })?;
    chunks.sort_by_key(|(place, ..)| *place);
    let decoded = chunks.iter().map(|(.., bytes)| bytes).sum();
    let finish = || {
        let mut group = file.next_row_group()?;
        chunks
            .into_iter()
            .try_for_each(|(_, chunk, _)| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        file.into_inner()
    };
    Ok((finish().map_err(failed)?, decoded))
}
