use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow_buffer::ScalarBuffer;
use arrow_select::filter::FilterBuilder;
use arrow_select::take::take;

/// The number of rows that producers aim to put in one [`ChangeBatch`].
pub const BATCH_ROWS: usize = 4096;

/// Large rows make a batch of fewer, which keeps a column within Arrow's 32-bit offsets.
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// Whether so many rows, of so many bytes in all, are enough for a batch.
#[inline]
pub fn fills_batch(rows: usize, bytes: usize) -> bool {
    rows >= BATCH_ROWS || bytes >= BATCH_BYTES
}

/// Rows as Arrow columns, each with a signed weight: copies added, or removed if negative.
#[derive(Clone, Debug)]
pub struct ChangeBatch {
    columns: Vec<ArrayRef>,
    weights: ScalarBuffer<i64>,
}

impl ChangeBatch {
    /// Pairs columns with weights. There may be no columns.
    ///
    /// # Panics
    /// If their lengths differ.
    pub fn new(columns: Vec<ArrayRef>, weights: impl Into<ScalarBuffer<i64>>) -> Self {
        let weights = weights.into();
        assert!(
            columns.iter().all(|column| column.len() == weights.len()),
            "ragged change batch"
        );
        Self { columns, weights }
    }

    /// The columns.
    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    /// One weight a row.
    pub fn weights(&self) -> &ScalarBuffer<i64> {
        &self.weights
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// The columns at the given positions.
    pub fn select(&self, positions: &[usize]) -> Vec<ArrayRef> {
        positions
            .iter()
            .map(|&position| self.columns[position].clone())
            .collect()
    }

    /// `length` rows from `offset` on, without copying.
    pub fn slice(&self, offset: usize, length: usize) -> Self {
        Self {
            columns: self
                .columns
                .iter()
                .map(|column| column.slice(offset, length))
                .collect(),
            weights: self.weights.slice(offset, length),
        }
    }

    /// The rows where `keep` is true. NULL counts as false.
    ///
    /// # Panics
    /// If `keep` has another length.
    pub fn filter(&self, keep: &BooleanArray) -> Self {
        assert_eq!(keep.len(), self.len(), "mask of another length");
        if keep.true_count() == self.len() {
            return self.clone();
        }
        let predicate = FilterBuilder::new(keep).optimize().build();
        let kept = |column: &ArrayRef| predicate.filter(column).expect("the mask fits the column");
        let weights = self
            .weights
            .iter()
            .zip(keep)
            .filter(|(_, keep)| *keep == Some(true));
        Self {
            columns: self.columns.iter().map(kept).collect(),
            weights: weights.map(|(weight, _)| *weight).collect(),
        }
    }

    /// Writes out the copies that positive weights stand for, as a batch whose weights are all 1.
    /// What does not fit in it is returned too.
    pub fn split_off_copies(&self) -> (Self, Option<Self>) {
        if self.weights.iter().all(|&weight| weight == 1) {
            return (self.clone(), None);
        }
        // Any row might be the one that takes all the bytes.
        let bytes: usize = self.columns.iter().map(Array::get_buffer_memory_size).sum();
        let most = BATCH_ROWS.min(i32::MAX as usize / bytes.max(1)).max(1);
        let (mut left, mut positions) = (self.weights.to_vec(), Vec::new());
        for (row, weight) in left.iter_mut().enumerate() {
            let copies = (*weight).clamp(0, (most - positions.len()) as i64);
            positions.extend(std::iter::repeat_n(row as u32, copies as usize));
            *weight -= copies;
        }
        let ones = vec![1; positions.len()];
        let copies = Self::new(self.take(positions).columns, ones);
        let unfinished = left.iter().position(|&weight| weight > 0);
        let rest = Self::new(self.columns.clone(), left);
        (
            copies,
            unfinished.map(|row| rest.slice(row, rest.len() - row)),
        )
    }

    /// The rows at the given positions.
    ///
    /// # Panics
    /// If a position is out of range, or repeats make a column larger than Arrow allows.
    pub fn take(&self, positions: Vec<u32>) -> Self {
        let weights = positions
            .iter()
            .map(|&row| self.weights[row as usize])
            .collect();
        let positions = UInt32Array::from(positions);
        let taken = |column: &ArrayRef| take(column, &positions, None).expect("a subset fits");
        Self {
            columns: self.columns.iter().map(taken).collect(),
            weights,
        }
    }
}

/// Rows that could not be computed, as weighted messages.
///
/// A message must depend on its row alone: removing the row then cancels it, and the view heals.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Failures(BTreeMap<String, i64>);

impl Failures {
    /// Records that a row of the given weight failed.
    pub fn add(&mut self, message: String, weight: i64) {
        match self.0.entry(message) {
            Entry::Occupied(entry) if *entry.get() == -weight => drop(entry.remove()),
            Entry::Occupied(mut entry) => *entry.get_mut() += weight,
            Entry::Vacant(entry) if weight != 0 => drop(entry.insert(weight)),
            Entry::Vacant(_) => {}
        }
    }

    /// Whether every failure has been cancelled.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each message with its net weight.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0
            .iter()
            .map(|(message, weight)| (message.as_str(), *weight))
    }
}
