use std::ops::Range;

use crate::batch::{BATCH_BYTES, BATCH_ROWS, fills_batch};

/// Weighted rows as byte strings, laid end to end.
#[derive(Clone, Debug, Default)]
pub struct PackedRows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    weights: Vec<i64>,
}

impl PackedRows {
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
            let ends = &self.ends[first..self.len().min(first + BATCH_ROWS)];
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
        fills_batch(self.len(), self.bytes.len())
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
        self.bytes.len() + self.len() * size_of::<(usize, i64)>()
    }

    /// Removes all rows and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.weights.clear();
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}
