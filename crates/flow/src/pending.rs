use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use sluicedb_store::{Batch, Bytes, KeyRange};

/// Writes that the store has yet to get. Clones share them until one is changed.
#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// These come before `writes`.
    pub(crate) cleared: Vec<KeyRange>,
    pub(crate) writes: Arc<BTreeMap<Bytes, Option<Bytes>>>,
}

impl Pending {
    /// No writes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.cleared.is_empty() && self.writes.is_empty()
    }

    /// Sets a key.
    pub fn set(&mut self, key: impl Into<Bytes>, value: impl Into<Bytes>) {
        Arc::make_mut(&mut self.writes).insert(key.into(), Some(value.into()));
    }

    /// Removes a key.
    pub fn remove(&mut self, key: impl Into<Bytes>) {
        Arc::make_mut(&mut self.writes).insert(key.into(), None);
    }

    /// Removes every key of a range.
    pub fn remove_range(&mut self, range: KeyRange) {
        if !range.is_empty() {
            let writes = Arc::make_mut(&mut self.writes);
            (writes.extract_if(owned_bounds(&range), |_, _| true)).for_each(drop);
            self.cleared.push(range);
        }
    }

    /// Adds the writes of `later`, which win over those here.
    pub fn append(&mut self, later: &Self) {
        self.append_where(later, |_| true);
    }

    /// What these writes make of a key: `None` if they leave it alone, `Some(None)` if they remove it.
    pub fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        match self.writes.get(key) {
            Some(value) => Some(value.clone()),
            None => (self.cleared.iter().any(|range| range.contains(key))).then_some(None),
        }
    }

    /// The writes as a batch for the store. Keys and values are shared, not copied.
    pub fn to_batch(&self) -> Batch {
        let mut batch = Batch::new();
        for range in &self.cleared {
            batch.remove_range(range.clone());
        }
        for (key, value) in self.writes.iter() {
            match value {
                Some(value) => batch.put(key.clone(), value.clone()),
                None => batch.remove(key.clone()),
            };
        }
        batch
    }

    /// Removed ranges are taken whole.
    pub(crate) fn append_where(&mut self, later: &Self, is_wanted: impl Fn(&[u8]) -> bool) {
        for range in &later.cleared {
            self.remove_range(range.clone());
        }
        for (key, value) in later.writes.iter().filter(|(key, _)| is_wanted(key)) {
            Arc::make_mut(&mut self.writes).insert(key.clone(), value.clone());
        }
    }
}

pub(crate) fn owned_bounds(range: &KeyRange) -> (Bound<Bytes>, Bound<Bytes>) {
    (
        range.start().map(Bytes::copy_from_slice),
        range.end().map(Bytes::copy_from_slice),
    )
}
