//! Where committed offsets are kept.

mod file;
mod memory;
mod on_store;

use std::collections::{BTreeMap, HashMap};

use sluicedb_store::Batch;

pub use self::file::FileOffsetStore;
pub use self::memory::InMemoryOffsetStore;
pub use self::on_store::StoreOffsets;
use crate::{Offset, OffsetError, OffsetResult};

/// Keeps one offset for each source. Its calls may block.
pub trait OffsetStore: Send + Sync + 'static {
    /// The offset of `source`, if it has one.
    fn get(&self, source: &str) -> OffsetResult<Option<Offset>>;

    /// The offset of every source, as of one moment.
    fn get_all(&self) -> OffsetResult<HashMap<String, Offset>>;

    /// Applies the whole batch or none of it, for readers and across a crash.
    ///
    /// Any error but [`OffsetError::OutcomeUnknown`] promises that nothing was applied.
    fn commit_batch(&self, batch: OffsetBatch) -> OffsetResult<()>;

    /// Removes every offset.
    fn clear_all(&self) -> OffsetResult<()>;

    /// Whether a batch may carry [`writes`](OffsetBatch::writes).
    fn accepts_writes(&self) -> bool {
        false
    }

    /// Sets the offset of `source`, even to an earlier one or to another kind.
    fn commit(&self, source: &str, offset: Offset) -> OffsetResult<()> {
        let mut batch = OffsetBatch::new();
        batch.set(source, offset);
        self.commit_batch(batch)
    }

    /// Removes the offset of `source`, if it has one.
    fn clear(&self, source: &str) -> OffsetResult<()> {
        let mut batch = OffsetBatch::new();
        batch.clear(source);
        self.commit_batch(batch)
    }
}

/// Changes to offsets, and the writes that commit with them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OffsetBatch {
    /// The new offset of each source; `None` removes it.
    pub offsets: BTreeMap<String, Option<Offset>>,
    /// The caller's own writes.
    pub writes: Batch,
}

impl OffsetBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the offset of `source`.
    pub fn set(&mut self, source: impl Into<String>, offset: Offset) {
        self.offsets.insert(source.into(), Some(offset));
    }

    /// Removes the offset of `source`.
    pub fn clear(&mut self, source: impl Into<String>) {
        self.offsets.insert(source.into(), None);
    }

    /// Adds the changes of `later`, which win over those already here.
    pub fn append(&mut self, later: OffsetBatch) {
        self.offsets.extend(later.offsets);
        self.writes.append(later.writes);
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty() && self.writes.is_empty()
    }

    /// Applies the batch for a store that holds offsets only.
    fn apply_to(self, offsets: &mut HashMap<String, Offset>) -> OffsetResult<()> {
        if !self.writes.is_empty() {
            return Err(OffsetError::InvalidOffset(
                "this store holds offsets only and cannot commit writes with them; use StoreOffsets"
                    .to_owned(),
            ));
        }
        for (source, offset) in self.offsets {
            match offset {
                Some(offset) => offsets.insert(source, offset),
                None => offsets.remove(&source),
            };
        }
        Ok(())
    }
}
