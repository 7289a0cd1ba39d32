//! The counters behind identity columns and row numbers. Taking from one is never undone, so
//! writers do not conflict over it. A commit stores how far those that it used have got.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use sluicedb_catalog::Catalog;
use sluicedb_store::{Bytes, Snapshot};

use crate::Result;
use crate::tables::{owner_of, read_numbers, write_numbers};

/// How many values each has given, if any since the start.
#[derive(Default)]
pub(crate) struct Counters(Mutex<HashMap<Bytes, u64>>);

impl Counters {
    /// Takes `count` values, and returns how many were taken before. Any snapshot will do.
    pub(crate) fn take(&self, key: &Bytes, count: u64, stored: &Snapshot) -> Result<u64> {
        let mut counters = self.0.lock();
        let [taken] = match counters.get(key) {
            Some(&taken) => [taken],
            None => read_numbers(stored.get(key)?)?,
        };
        counters.insert(key.clone(), taken + count);
        Ok(taken)
    }

    /// The notes that store some counters, less those whose tables are gone.
    pub(super) fn notes(
        &self,
        keys: &BTreeSet<Bytes>,
        catalog: &Catalog,
    ) -> Vec<(Bytes, Option<Bytes>)> {
        let counters = self.0.lock();
        let is_used = |id: u32| catalog.tables.values().any(|table| table.counters_id == id);
        (keys.iter().filter(|key| is_used(owner_of(key).0)))
            .map(|key| (key.clone(), Some(write_numbers(&[counters[key]]))))
            .collect()
    }
}
