//! A store written as plainly as can be: a whole map for every version.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use bytes::Bytes;

use crate::{Batch, KeyRange, Operation, Version};

pub(super) type Map = BTreeMap<Bytes, Bytes>;

pub(super) struct Model {
    /// Indexed by version.
    pub(super) versions: Vec<Map>,
    pub(super) staged: Option<Map>,
    pub(super) floor: Option<Version>,
}

/// The standard library's verdict, and not that of the code under test.
pub(super) fn within(range: &KeyRange, key: &[u8]) -> bool {
    <KeyRange as RangeBounds<[u8]>>::contains(range, key)
}

impl Model {
    pub(super) fn new() -> Self {
        Self {
            versions: vec![Map::new()],
            staged: None,
            floor: None,
        }
    }

    pub(super) fn newest(&self) -> Version {
        Version::new(self.versions.len() as u64 - 1)
    }

    pub(super) fn at(&self, version: Version) -> &Map {
        &self.versions[version.get() as usize]
    }

    pub(super) fn head(&self) -> (Version, &Map) {
        match &self.staged {
            Some(staged) => (self.newest().next(), staged),
            None => (self.newest(), self.at(self.newest())),
        }
    }

    pub(super) fn is_retained(&self, version: Version) -> bool {
        (self.floor.unwrap_or(self.newest())..=self.newest()).contains(&version)
    }

    pub(super) fn stage(&mut self, batch: &Batch) {
        let mut map = self.head().1.clone();
        for operation in batch.operations() {
            match operation {
                Operation::Put(key, value) => _ = map.insert(key.clone(), value.clone()),
                Operation::Remove(key) => _ = map.remove(key),
                Operation::RemoveRange(range) => map.retain(|key, _| !within(range, key)),
            }
        }
        self.staged = Some(map);
    }

    pub(super) fn commit(&mut self, batch: &Batch) -> Version {
        self.stage(batch);
        self.versions.extend(self.staged.take());
        self.newest()
    }

    pub(super) fn drop_above(&mut self, version: Version) {
        self.staged = None;
        self.versions.truncate(version.get() as usize + 1);
    }
}
