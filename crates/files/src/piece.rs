//! A run of whole records, which is parsed by itself.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use serde::{Deserialize, Serialize};
use sluicedb_rows::ChangeBatch;
use xxhash_rust::xxh3::xxh3_64;

use crate::layout::{Layout, Shape};
use crate::parquet::ParquetFile;
use crate::rows::{Parsed, Wanted};
use crate::{csv, json};

pub(crate) enum Piece {
    Text(Vec<u8>),
    /// By the numbers of its rows.
    Parquet(Arc<ParquetFile>, Range<u64>),
}

impl Piece {
    pub(crate) fn parse(&self, layout: &Layout, wanted: Wanted<'_>) -> Result<Parsed, String> {
        match (self, &layout.shape) {
            (Self::Text(bytes), Shape::Csv(shape)) => csv::parse(bytes, layout, shape, wanted),
            (Self::Text(bytes), Shape::Ndjson) => json::parse(bytes, layout, wanted),
            (Self::Parquet(file, rows), Shape::Parquet(places)) => {
                file.parse(rows.clone(), layout, places, wanted)
            }
            _ => Err("it has changed its format".to_owned()),
        }
    }

    /// Its bytes, or for Parquet its rows.
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Text(bytes) => bytes.len() as u64,
            Self::Parquet(_, rows) => rows.end - rows.start,
        }
    }
}

/// Where a piece lies in its file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) position: u64,
    pub(crate) length: u64,
    pub(crate) fingerprint: u64,
}

impl Extent {
    /// None if the file has something else there.
    pub(crate) fn piece_in(self, path: &Path, layout: &Layout) -> io::Result<Option<Piece>> {
        let mut file = File::open(path)?;
        if let Shape::Parquet(_) = layout.shape {
            let parquet = ParquetFile::open(&path.to_string_lossy(), file)
                .ok()
                .flatten();
            let parquet = parquet.filter(|own| own.fingerprint == self.fingerprint);
            return Ok(parquet.map(|own| {
                Piece::Parquet(Arc::new(own), self.position..self.position + self.length)
            }));
        }
        let mut bytes = Vec::with_capacity(self.length as usize);
        file.seek(SeekFrom::Start(self.position))?;
        file.take(self.length).read_to_end(&mut bytes)?;
        Ok((xxh3_64(&bytes) == self.fingerprint).then_some(Piece::Text(bytes)))
    }
}

/// The rows but for some, which are given by their places, in order.
pub(crate) fn batch_without(
    arrays: Vec<ArrayRef>,
    rows: usize,
    left_out: &[Range<usize>],
    weight: i64,
) -> ChangeBatch {
    let batch = ChangeBatch::new(arrays, vec![weight; rows]);
    if left_out.is_empty() {
        return batch;
    }
    let mut is_kept = vec![true; rows];
    for range in left_out {
        is_kept
            .get_mut(range.clone())
            .unwrap_or_default()
            .fill(false);
    }
    batch.filter(&BooleanArray::from(is_kept))
}
