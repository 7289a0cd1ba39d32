//! One Parquet file, with distinct keys in the order of entity and time.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow_select::concat::concat_batches;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use serde::{Deserialize, Serialize};
use sluicedb_archive::Result;
use sluicedb_archive::backend::Keys;
use xxhash_rust::xxh3::Xxh3;

use crate::checksums::{self, Checked};
use crate::encode;
use crate::files::{self, File, Folder, RUN};
use crate::state::{Extent, Header};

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

impl Run {
    pub(crate) fn new(listing: Listing, file: File) -> Arc<Self> {
        Arc::new(Self {
            listing,
            file,
            written: Instant::now(),
            is_damaged: AtomicBool::new(false),
        })
    }

    /// `column` gives each one that is not of the key.
    pub(crate) fn write(
        header: &Header,
        folder: &Arc<Folder>,
        number: u64,
        keys: &RecordBatch,
        column: impl Fn(&String) -> Result<ArrayRef> + Sync,
    ) -> Result<Arc<Self>> {
        let (bytes, decoded_bytes) = encode::file(&header.table, keys, column)?;
        let keys = Keys::of(keys);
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
            rows: keys.starts.len(),
            bytes: bytes.len(),
            decoded_bytes,
            extent: Extent::of(keys.starts, keys.ends),
            entities: entities.digest128(),
            checksums: checksums::of(&bytes),
        };
        Ok(Self::new(
            listing,
            folder.write(number, RUN, |out| out.write_all(&bytes))?,
        ))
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
