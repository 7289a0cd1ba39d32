use std::ops::Range;

use crate::batch::{BATCH_BYTES, BATCH_ROWS, fills_batch};
use crate::{ChangeBatch, Column};

/// What a batch that has yet to be decoded is taken to need.
const UNDECODED_BATCH_BYTES: usize = 1 << 20;

/// Some columns of the rows that one packed row stands for.
#[derive(Clone, Debug)]
pub struct Decoded {
    /// The id of each column.
    pub ids: Vec<u32>,
    /// The rows.
    pub batch: ChangeBatch,
}

impl Decoded {
    /// None unless it has all of the columns.
    pub fn select(&self, columns: &[Column]) -> Option<ChangeBatch> {
        let place = |column: &Column| self.ids.iter().position(|&id| id == column.id);
        let places: Vec<usize> = columns.iter().map(place).collect::<Option<_>>()?;
        let weights = self.batch.weights().clone();
        Some(ChangeBatch::new(self.batch.select(&places), weights))
    }

    /// The memory that it holds.
    pub fn size(&self) -> usize {
        let columns = self.batch.columns().iter();
        let bytes: usize = columns.map(|own| own.get_buffer_memory_size()).sum();
        bytes + self.batch.len() * size_of::<i64>()
    }
}

/// Weighted rows as byte strings, laid end to end.
#[derive(Clone, Debug, Default)]
pub struct PackedRows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    weights: Vec<i64>,
    /// Set if each row stands for a batch. It has those that have been decoded, by their places.
    decoded: Option<Vec<Option<Decoded>>>,
}

impl PackedRows {
    /// No rows. With `holds_batches`, each that is added stands for a whole batch.
    pub fn new(holds_batches: bool) -> Self {
        Self {
            decoded: holds_batches.then(Vec::new),
            ..Self::default()
        }
    }

    /// Whether each row stands for a batch.
    pub fn holds_batches(&self) -> bool {
        self.decoded.is_some()
    }

    /// Keeps the batch that the last row stands for.
    pub fn attach(&mut self, batch: Decoded) {
        let (last, all) = (self.len() - 1, self.decoded.get_or_insert_default());
        all.resize(last, None);
        all.push(Some(batch));
    }

    /// What was [attached](Self::attach) to a row.
    pub fn decoded(&self, index: usize) -> Option<&Decoded> {
        self.decoded.as_ref()?.get(index)?.as_ref()
    }

    /// Appends a row.
    #[inline]
    pub fn push(&mut self, row: &[u8], weight: i64) {
        self.push_with(weight, |bytes| bytes.extend_from_slice(row));
    }

    /// Appends the row that `write` adds to the end of the buffer.
    #[inline]
    pub fn push_with(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
        self.weights.push(weight);
    }

    /// The bytes of one row.
    #[inline]
    pub fn row(&self, index: usize) -> &[u8] {
        &self.bytes[self.start(index)..self.ends[index]]
    }

    /// One weight a row.
    #[inline]
    pub fn weights(&self) -> &[i64] {
        &self.weights
    }

    /// Each row with its weight.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], i64)> {
        (0..self.len()).map(|index| (self.row(index), self.weights[index]))
    }

    /// Cuts the rows into ranges that each make a batch of a handy size.
    pub fn batches(&self) -> impl Iterator<Item = Range<usize>> {
        let mut next: usize = 0;
        std::iter::from_fn(move || {
            let first = next;
            let most = if self.holds_batches() { 1 } else { BATCH_ROWS };
            let ends = &self.ends[first..self.len().min(first + most)];
            let limit = self.start(first) + BATCH_BYTES;
            next += ends
                .partition_point(|&end| end <= limit)
                .max(1)
                .min(ends.len());
            (next > first).then_some(first..next)
        })
    }

    /// Whether there are rows or bytes enough for a batch.
    #[inline]
    pub fn fills_batch(&self) -> bool {
        fills_batch(self.len(), self.bytes.len()) || self.holds_batches() && !self.is_empty()
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no rows.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes of all rows together.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that the rows take, bookkeeping included.
    pub fn size(&self) -> usize {
        let batch = |at: usize| {
            self.decoded(at)
                .map_or(UNDECODED_BATCH_BYTES, Decoded::size)
        };
        let batches: usize = match self.holds_batches() {
            true => (0..self.len()).map(batch).sum(),
            false => 0,
        };
        self.bytes.len() + self.len() * size_of::<(usize, i64)>() + batches
    }

    /// Removes all rows and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.weights.clear();
        self.decoded.iter_mut().for_each(Vec::clear);
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}
