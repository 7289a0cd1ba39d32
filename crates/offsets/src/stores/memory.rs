//! Offsets in memory.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::{Offset, OffsetBatch, OffsetResult, OffsetStore};

/// Offsets that last as long as the process. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct InMemoryOffsetStore {
    offsets: Arc<RwLock<HashMap<String, Offset>>>,
}

impl InMemoryOffsetStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// A store that starts with these offsets.
    pub fn with_offsets(offsets: impl IntoIterator<Item = (impl Into<String>, Offset)>) -> Self {
        let offsets = offsets
            .into_iter()
            .map(|(source, offset)| (source.into(), offset));
        Self {
            offsets: Arc::new(RwLock::new(offsets.collect())),
        }
    }
}

impl OffsetStore for InMemoryOffsetStore {
    fn get(&self, source: &str) -> OffsetResult<Option<Offset>> {
        Ok(self.offsets.read().get(source).cloned())
    }

    fn get_all(&self) -> OffsetResult<HashMap<String, Offset>> {
        Ok(self.offsets.read().clone())
    }

    fn commit_batch(&self, batch: OffsetBatch) -> OffsetResult<()> {
        batch.apply_to(&mut self.offsets.write())
    }

    fn clear_all(&self) -> OffsetResult<()> {
        self.offsets.write().clear();
        Ok(())
    }
}
