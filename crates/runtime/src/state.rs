//! Everything as it was at the end of one epoch.

use std::sync::Arc;

use sluicedb_catalog::Catalog;
use sluicedb_offsets::{Offset, StoreOffsets};
use sluicedb_store::{MemoryStore, Snapshot, Store};

use crate::definitions::Definitions;
use crate::ledger::Tables;
use crate::{Result, failures};

/// The first byte of the keys of offsets, which are stored under their sources' ids.
const OFFSETS_PREFIX: &[u8] = b"o";

/// The name under which the last commit that an epoch covers is stored among the offsets.
pub(crate) const COMMITS_OFFSET: &str = "commits";

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) snapshot: Snapshot,
    pub(crate) definitions: Arc<Definitions>,
    pub(crate) offsets: StoreOffsets,
    /// The version of the last commit that is in its views.
    pub(crate) covered: u64,
    /// Our own tables at that commit. A restart loses them, until an epoch has caught up.
    pub(crate) tables: Option<Arc<Tables>>,
}

impl State {
    pub(crate) fn load(store: &Arc<dyn Store>) -> Result<Self> {
        let snapshot = store.snapshot()?;
        let definitions = Definitions::new(Catalog::load(&snapshot)?, &Definitions::default())?;
        let offsets = StoreOffsets::new(store.clone(), OFFSETS_PREFIX);
        let covered = covered_by(&snapshot)?;
        Ok(Self {
            snapshot,
            definitions: Arc::new(definitions),
            offsets,
            covered,
            tables: None,
        })
    }

    /// How far a source has been read.
    pub(crate) fn offset(&self, source: u32) -> Result<Option<Offset>> {
        Ok(self.offsets.get_at(&self.snapshot, &source.to_string())?)
    }

    /// Why reads of a view fail: a failing row in it, or in a view beneath it.
    pub(crate) fn failure(&self, view: u32) -> Result<Option<String>> {
        let tables = self.tables.as_ref().map(|tables| &tables.snapshot);
        failures::beneath(&self.definitions.catalog, view, tables, &self.snapshot)
    }
}

/// The last commit that is in the views of a stored epoch.
pub(crate) fn covered_by(epochs: &Snapshot) -> Result<u64> {
    // Reading a snapshot asks nothing of the store.
    let offsets = StoreOffsets::new(Arc::new(MemoryStore::new()), OFFSETS_PREFIX);
    Ok(match offsets.get_at(epochs, COMMITS_OFFSET)? {
        Some(Offset::Sequence(version)) => version,
        _ => 0,
    })
}
