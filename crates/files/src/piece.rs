//! A run of whole records, which is parsed by itself.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use sluicedb_rows::ChangeBatch;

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
