//! One Parquet file, with distinct keys in the order of entity and time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_select::concat::concat_batches;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use serde::{Deserialize, Serialize};
use sluicedb_archive::backend::{Keys, Table};
use sluicedb_archive::{ColumnType, Error, Result};
use xxhash_rust::xxh3::Xxh3;

use crate::checksums::{self, Checked};
use crate::files::{self, File, Folder, RUN};
use crate::state::{Extent, Header};

/// A query for one entity reads whole pages.
const PAGE_ROWS: usize = 16_384;

pub(crate) struct Run {
    pub(crate) listing: Listing,
    pub(crate) file: File,
    pub(crate) written: Instant,
    pub(crate) is_damaged: AtomicBool,
}

/// What the manifest says of a run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) number: u64,
    pub(crate) shape: u64,
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
    /// Its size in memory.
    pub(crate) decoded_bytes: usize,
    pub(crate) extent: Extent,
    /// A hash of the set of its entities.
    pub(crate) entities: u128,
    pub(crate) checksums: Vec<u32>,
}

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
            ColumnType::Int32 | ColumnType::Int64 | ColumnType::Time | ColumnType::Duration => {
                builder
                    .set_column_dictionary_enabled(path(), false)
                    .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED)
            }
            _ => builder,
        };
    }
    builder.build()
}

pub(crate) fn decoded_bytes(rows: &RecordBatch) -> usize {
    let sizes = rows
        .columns()
        .iter()
        .map(|own| own.to_data().get_slice_memory_size());
    sizes.map(Result::unwrap_or_default).sum()
}

impl Run {
    pub(crate) fn new(listing: Listing, file: File) -> Arc<Self> {
        Arc::new(Self {
            listing,
            file,
            written: Instant::now(),
            is_damaged: AtomicBool::new(false),
        })
    }

    pub(crate) fn write(
        header: &Header,
        folder: &Arc<Folder>,
        number: u64,
        rows: &RecordBatch,
    ) -> Result<Arc<Self>> {
        let encode = || {
            let properties = Some(properties(&header.table));
            let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), properties)?;
            writer.write(rows)?;
            writer.into_inner()
        };
        let bytes = encode().map_err(|error| Error::Storage(error.to_string()))?;
        let keys = Keys::of(rows);
        let (mut entities, mut last) = (Xxh3::new(), "");
        for entity in keys.entities.iter().flatten() {
            if entity != last {
                entities.update(entity.as_bytes());
                entities.update(b"\0");
                last = entity;
            }
        }
        let listing = Listing {
            number,
            shape: header.shape,
            rows: rows.num_rows(),
            bytes: bytes.len(),
            decoded_bytes: decoded_bytes(rows),
            extent: Extent::of(keys.starts, keys.ends),
            entities: entities.digest128(),
            checksums: checksums::of(&bytes),
        };
        Ok(Self::new(listing, folder.write(number, RUN, &bytes)?))
    }

    /// Some columns of all rows, or of the pages that may hold some entities.
    pub(crate) fn read(
        self: &Arc<Self>,
        header: &Header,
        columns: &[String],
        entities: &[String],
    ) -> Result<RecordBatch> {
        let path = &self.file.path;
        let file = Checked::open(self.clone()).map_err(files::io_error(path))?;
        let rows = self.decode(file, header, columns, entities);
        if rows.is_err() {
            self.is_damaged.store(true, Ordering::Relaxed);
        }
        let rows = rows.map_err(|error| files::damaged(path, error))?;
        header.project(&rows, self.listing.shape, columns)
    }

    fn decode(
        &self,
        file: Checked,
        header: &Header,
        columns: &[String],
        entities: &[String],
    ) -> Result<RecordBatch, ParquetError> {
        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
        let mut builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?;
        let wanted = columns
            .iter()
            .filter(|name| header.has(name, self.listing.shape));
        let places = wanted.filter_map(|name| builder.schema().index_of(name).ok());
        let mask = ProjectionMask::roots(builder.parquet_schema(), places);
        let entity_column = header.table.key().len() - 1;
        if let Some(pages) = pages_of(builder.metadata(), entity_column, entities) {
            builder = builder.with_row_selection(pages);
        }
        let reader = builder
            .with_projection(mask)
            .with_batch_size(self.listing.rows)
            .build()?;
        let schema = reader.schema();
        let mut batches = reader.collect::<Result<Vec<_>, _>>()?;
        Ok(match batches.len() {
            1 => batches.remove(0),
            _ => concat_batches(&schema, &batches)?,
        })
    }
}

/// None means all.
fn pages_of(
    metadata: &ParquetMetaData,
    column: usize,
    entities: &[String],
) -> Option<RowSelection> {
    if entities.is_empty() {
        return None;
    }
    let mut selectors = Vec::new();
    for (place, group) in metadata.row_groups().iter().enumerate() {
        let ColumnIndexMetaData::BYTE_ARRAY(bounds) =
            metadata.column_index()?.get(place)?.get(column)?
        else {
            return None;
        };
        let pages = metadata
            .offset_index()?
            .get(place)?
            .get(column)?
            .page_locations();
        for (page, location) in pages.iter().enumerate() {
            let end = pages
                .get(page + 1)
                .map_or(group.num_rows(), |next| next.first_row_index);
            let (least, greatest) = (bounds.min_value(page)?, bounds.max_value(page)?);
            let first = entities.get(entities.partition_point(|own| own.as_bytes() < least));
            selectors.push(RowSelector {
                row_count: (end - location.first_row_index) as usize,
                skip: first.is_none_or(|own| own.as_bytes() > greatest),
            });
        }
    }
    Some(selectors.into())
}
