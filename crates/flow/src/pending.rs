use std::collections::BTreeMap;

use sluicedb_store::{Batch, Bytes, KeyRange};

/// Writes that a [`crate::FlowTransaction`] has made and the store has yet to get.
#[derive(Debug, Default)]
pub struct Pending {
    /// These come before `writes`.
    cleared: Vec<KeyRange>,
    writes: BTreeMap<Bytes, Option<Bytes>>,
}

impl Pending {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.cleared.is_empty() && self.writes.is_empty()
    }

    /// The writes as a batch for the store. Keys and values are shared, not copied.
    pub fn to_batch(&self) -> Batch {
        let mut batch = Batch::new();
        for range in &self.cleared {
            batch.remove_range(range.clone());
        }
        for (key, value) in &self.writes {
            match value {
                Some(value) => batch.put(key.clone(), value.clone()),
                None => batch.remove(key.clone()),
            };
        }
        batch
    }

    pub(crate) fn write(&mut self, key: Bytes, value: Option<Bytes>) {
        self.writes.insert(key, value);
    }

    pub(crate) fn clear(&mut self, range: KeyRange) {
        self.writes.retain(|key, _| !range.contains(key));
        self.cleared.push(range);
    }

    /// `None` if these writes say nothing of the key; a removal is an answer.
    pub(crate) fn answer(&self, key: &[u8]) -> Option<Option<Bytes>> {
        match self.writes.get(key) {
            Some(value) => Some(value.clone()),
            None => self
                .cleared
                .iter()
                .any(|range| range.contains(key))
                .then_some(None),
        }
    }
}
