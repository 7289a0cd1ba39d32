use std::sync::Arc;

use sluicedb_store::{KeyRange, Snapshot, Store, Version};

use crate::hooks::Interceptors;
use crate::key_set::KeySet;
use crate::layers::Storage;
use crate::{BlockCache, Catalog, Change, Clock, Error, FlowNodeId, Pending, Result};

/// What a [`crate::FlowTransaction`] reads, and what it carries for its operators.
///
/// Storage is read at two points. *State keys*, which are those of all nodes and the flow's
/// [own rows](Self::own_rows), are read at the newest version, so a batch sees what the last one
/// left. All other keys are read at the flow's [version](Self::version).
#[derive(Clone)]
#[must_use]
pub struct Params {
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) query: Storage,
    pub(crate) state_query: Storage,
    pub(crate) state_keys: KeySet,
    pub(crate) catalog: Catalog,
    pub(crate) interceptors: Interceptors,
    pub(crate) clock: Clock,
    pub(crate) cache: Option<BlockCache>,
}

impl Params {
    /// Reads whatever is newest in `store` at the time of each read, staged batches included.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self::reading(Storage::Head(store.clone()), Some(store))
    }

    /// Reads all keys from one snapshot.
    pub fn at(snapshot: Snapshot) -> Self {
        Self::reading(Storage::Fixed(snapshot), None)
    }

    /// Reads all but state keys at `version`. Fails if the store can't, or if none was given.
    pub fn version(self, version: Version) -> Result<Self> {
        let store = self.store.as_ref().ok_or(Error::NoStore)?;
        let snapshot = store.snapshot_at(version)?;
        Ok(self.query(snapshot))
    }

    /// Reads all but state keys from this snapshot.
    pub fn query(mut self, snapshot: Snapshot) -> Self {
        self.query = Storage::Fixed(snapshot);
        self
    }

    /// Reads state keys from this snapshot.
    pub fn state_query(mut self, snapshot: Snapshot) -> Self {
        self.state_query = Storage::Fixed(snapshot);
        self
    }

    /// Makes state keys of a further range: the rows of the flow's own view, or anything else that
    /// only this flow writes. It may be called several times.
    pub fn own_rows(mut self, range: KeyRange) -> Self {
        self.state_keys = self.state_keys.union(&KeySet::of(&range));
        self
    }

    /// Sets the catalog. The default is empty.
    pub fn catalog(mut self, catalog: Catalog) -> Self {
        self.catalog = catalog;
        self
    }

    /// Sets the hooks. The default is none.
    pub fn interceptors(mut self, interceptors: Interceptors) -> Self {
        self.interceptors = interceptors;
        self
    }

    /// Sets the clock. The default is the system's.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Sets the cache of state tables. By default each transaction has its own, of 8 MiB.
    pub fn cache(mut self, cache: BlockCache) -> Self {
        self.cache = Some(cache);
        self
    }

    fn reading(storage: Storage, store: Option<Arc<dyn Store>>) -> Self {
        Self {
            store,
            query: storage.clone(),
            state_query: storage,
            state_keys: KeySet::of(&FlowNodeId::all_keys()),
            catalog: Catalog::default(),
            interceptors: Interceptors::default(),
            clock: Clock::default(),
            cache: None,
        }
    }
}

/// [`Params`], and what a transactional flow sees of the commit that it is part of.
#[derive(Clone)]
#[must_use]
pub struct TransactionalParams {
    pub(crate) params: Params,
    pub(crate) base_pending: Pending,
    pub(crate) view_overlay: Arc<Vec<Change>>,
}

impl TransactionalParams {
    /// A flow of the first level, under a parent that has written nothing.
    pub fn new(params: Params) -> Self {
        Self {
            params,
            base_pending: Pending::default(),
            view_overlay: Arc::default(),
        }
    }

    /// Sets the writes of the committing transaction, which the flow reads beneath its own.
    pub fn base_pending(mut self, writes: Pending) -> Self {
        self.base_pending = writes;
        self
    }

    /// Sets the changes that flows of earlier levels have made to their views in this commit.
    pub fn view_overlay(mut self, changes: Arc<Vec<Change>>) -> Self {
        self.view_overlay = changes;
        self
    }
}

impl From<Params> for TransactionalParams {
    fn from(params: Params) -> Self {
        Self::new(params)
    }
}
