//! What is stored, as of one commit. A reader keeps its files alive by holding on to it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use serde::{Deserialize, Serialize};
use sluicedb_archive::backend::Table;
use sluicedb_archive::{Error, Result};

use crate::buffer::Entry;
use crate::files::Folder;
use crate::run::Run;

#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) revision: u64,
    pub(crate) tables: BTreeMap<String, Arc<Stored>>,
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) header: Arc<Header>,
    pub(crate) folder: Arc<Folder>,
    /// By their first time. Each lasts until the next, and the first begins at `i64::MIN`.
    pub(crate) slices: Arc<Slices>,
    /// The changes that are in no run yet, oldest first.
    pub(crate) buffer: Vec<Arc<Entry>>,
    pub(crate) written: Instant,
    /// Why its buffer could not be read back. Such a table can only be dropped.
    pub(crate) damage: Option<String>,
}

/// The runs of a slice are oldest first. A later one overwrites as an insert does.
pub(crate) type Slices = BTreeMap<i64, Vec<Arc<Run>>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) id: u64,
    pub(crate) table: Table,
    /// Counts the changes to its columns.
    pub(crate) shape: u64,
    /// The shape with which each added column came. Older rows have NULL, whatever their file holds.
    pub(crate) added: BTreeMap<String, u64>,
}

impl Header {
    pub(crate) fn has(&self, column: &str, shape: u64) -> bool {
        self.added.get(column).is_none_or(|&added| added <= shape)
    }

    /// These columns, of rows that were written in some shape.
    pub(crate) fn project(
        &self,
        rows: &RecordBatch,
        shape: u64,
        columns: &[String],
    ) -> Result<RecordBatch> {
        let schema = self.table.schema_of(columns)?;
        let mut arrays: Vec<ArrayRef> = Vec::new();
        for field in schema.fields() {
            arrays.push(match self.has(field.name(), shape) {
                true => column(rows, field.name())?.clone(),
                false => new_null_array(field.data_type(), rows.num_rows()),
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    }
}

pub(crate) fn column<'a>(rows: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    (rows.column_by_name(name)).ok_or_else(|| Error::UnknownColumn(name.to_owned()))
}

/// Where some rows lie.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) first_start: i64,
    pub(crate) last_start: i64,
    pub(crate) last_end: i64,
}

impl Extent {
    pub(crate) fn of(starts: &[i64], ends: &[i64]) -> Self {
        Self {
            first_start: starts.iter().copied().min().unwrap_or(i64::MAX),
            last_start: starts.iter().copied().max().unwrap_or(i64::MIN),
            last_end: ends.iter().copied().max().unwrap_or(i64::MIN),
        }
    }

    pub(crate) fn touches(&self, starts: &Range<i64>) -> bool {
        self.first_start.max(starts.start) < starts.end.min(self.last_start.saturating_add(1))
    }

    pub(crate) fn is_within(&self, starts: &Range<i64>) -> bool {
        starts.start <= self.first_start && self.last_start < starts.end
    }
}

impl Stored {
    pub(crate) fn new(header: Header, folder: Arc<Folder>) -> Self {
        Self {
            header: Arc::new(header),
            folder,
            slices: Arc::new([(i64::MIN, Vec::new())].into()),
            buffer: Vec::new(),
            written: Instant::now(),
            damage: None,
        }
    }

    pub(crate) fn check_sound(&self) -> Result<()> {
        self.damage
            .clone()
            .map_or(Ok(()), |reason| Err(Error::Damaged(reason)))
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.buffer.iter().map(|entry| entry.bytes).sum()
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.slices.values().flatten()
    }
}

/// The slices that hold a range of times, each with all of its own range.
pub(crate) fn slices_in<'a>(
    slices: &'a Slices,
    starts: &Range<i64>,
) -> impl Iterator<Item = (Range<i64>, &'a Vec<Arc<Run>>)> + use<'a> {
    let first = slices
        .range(..=starts.start)
        .next_back()
        .map_or(i64::MIN, |(&own, _)| own);
    let ends = slices
        .range(first..)
        .skip(1)
        .map(|(&own, _)| own)
        .chain([i64::MAX]);
    let end = if starts.is_empty() {
        i64::MIN
    } else {
        starts.end
    };
    (slices.range(first..).zip(ends))
        .map(|((&start, runs), end)| (start..end, runs))
        .take_while(move |(own, _)| own.start < end)
}
