use std::sync::Arc;

use sluicedb_store::{Snapshot, Store, Version};

use crate::hooks::Interceptors;
use crate::layers::{Layers, Storage};
use crate::slots::Slots;
use crate::{
    BlockCache, Catalog, Change, Clock, Diff, EphemeralState, Error, Params, Pending, Result,
    RowShape, ShapeId, TransactionalParams,
};

const DEFAULT_CACHE_BYTES: u64 = 8 << 20;

/// When a flow runs, and where its state lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// After its input has committed. It reads its own writes, then storage.
    Deferred,
    /// Inside the commit of its input. It reads its own writes, then its parent's, then storage.
    Transactional,
    /// For a subscriber. It reads its own writes, then memory for state keys and storage for others.
    Ephemeral,
}

/// The state of some operators, as one thread sees it: its own writes over the store.
///
/// Operators use it alike in every [`Mode`]. One transaction at a time may write a given key.
/// Dropping it aborts what was not handed off.
pub struct FlowTransaction {
    pub(crate) pending: Pending,
    pub(crate) layers: Layers,
    pub(crate) slots: Slots,
    pub(crate) cache: BlockCache,
    pub(crate) pending_shapes: Vec<RowShape>,
    pub(crate) accumulator: Vec<(ShapeId, Diff)>,
    store: Option<Arc<dyn Store>>,
    /// Only a transactional flow has one.
    view_overlay: Option<Arc<Vec<Change>>>,
    catalog: Catalog,
    interceptors: Interceptors,
    clock: Clock,
}

impl FlowTransaction {
    /// A transaction in [`Mode::Deferred`].
    pub fn deferred(params: Params) -> Self {
        Self::new(params, Pending::default(), None)
    }

    /// A transaction in [`Mode::Deferred`] that goes on from the writes of an earlier one.
    pub fn deferred_from_parts(params: Params, pending: Pending) -> Self {
        Self {
            pending,
            ..Self::deferred(params)
        }
    }

    /// A transaction in [`Mode::Transactional`].
    ///
    /// Its reads are not checked for conflicts, so commits must take turns: nothing else may commit
    /// between its first read and the commit of its writes with its parent's.
    pub fn transactional(params: impl Into<TransactionalParams>) -> Self {
        let params = params.into();
        let overlay = Some(params.view_overlay);
        Self::new(params.params, params.base_pending, overlay)
    }

    /// A transaction in [`Mode::Ephemeral`], with what [`Self::take_state`] gave or with no state.
    pub fn ephemeral(mut params: Params, state: EphemeralState) -> Self {
        params.state_query = Storage::Memory(state);
        Self::new(params, Pending::default(), None)
    }

    fn new(params: Params, base: Pending, view_overlay: Option<Arc<Vec<Change>>>) -> Self {
        Self {
            pending: Pending::default(),
            layers: Layers::new(base, params.state_keys, params.state_query, params.query),
            slots: Slots::default(),
            cache: (params.cache).unwrap_or_else(|| BlockCache::new(DEFAULT_CACHE_BYTES)),
            pending_shapes: Vec::new(),
            accumulator: Vec::new(),
            store: params.store,
            view_overlay,
            catalog: params.catalog,
            interceptors: params.interceptors,
            clock: params.clock,
        }
    }

    /// The mode that it was made in.
    pub fn mode(&self) -> Mode {
        match (&self.view_overlay, self.layers.memory()) {
            (Some(_), _) => Mode::Transactional,
            (None, Some(_)) => Mode::Ephemeral,
            (None, None) => Mode::Deferred,
        }
    }

    /// The version at which all but state keys are read. If none was set, that of the store's head.
    pub fn version(&self) -> Result<Version> {
        self.layers.version()
    }

    /// Reads all but state keys at another version from now on, under the pending writes. What was
    /// handed off of those keys is then seen only if that version has it.
    pub fn update_version(&mut self, version: Version) -> Result<()> {
        let store = self.store.as_ref().ok_or(Error::NoStore)?;
        self.layers.move_to(store.snapshot_at(version)?);
        Ok(())
    }

    /// What flows of earlier levels did to their views in this commit, which storage does not have
    /// yet. `None` unless the mode is transactional.
    pub fn view_overlay(&self) -> Option<Arc<Vec<Change>>> {
        self.view_overlay.clone()
    }

    /// The catalog that it was given.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The clock that it was given.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The hooks that it was given, for an operator to fire.
    pub fn interceptors(&self) -> &Interceptors {
        &self.interceptors
    }

    /// The hooks, for registering more with this transaction alone.
    pub fn interceptors_mut(&mut self) -> &mut Interceptors {
        &mut self.interceptors
    }

    /// Takes the writes so far, which it then no longer reads. Flush the slots first, and commit
    /// before reading on.
    pub fn take_pending(&mut self) -> Pending {
        std::mem::take(&mut self.pending)
    }

    /// Ends one batch of input: persists the dirty slots, keeps them warm, and returns the writes.
    ///
    /// The next batch can start at once, and reads these writes for as long as they are held. So
    /// apply what is handed off in order, and drop each only when the store has it. If one is not
    /// applied, drop the transaction too.
    ///
    /// A write that could not be read back from the store, because of a fixed snapshot or a parent's
    /// writes, also stays in the transaction. Ephemeral state is merged, and is not returned.
    pub fn hand_off(&mut self) -> Result<Arc<Pending>> {
        self.persist_dirty_slots()?;
        let writes = self.take_pending();
        Ok(self.layers.hand_off(writes))
    }

    /// Drops the pending writes and shapes, the slots and the accumulator. What was handed off or
    /// merged stays, so the failed batch can be run again.
    pub fn abort(&mut self) {
        self.pending = Pending::default();
        self.slots = Slots::default();
        self.pending_shapes.clear();
        self.accumulator.clear();
    }

    /// All that the transaction reads now, as a snapshot that later writes do not change. Dirty slots
    /// are persisted first, and stay warm.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.persist_dirty_slots()?;
        let layers = self.layers.freeze(&self.pending)?;
        Ok(Snapshot::new(layers.version(), Arc::new(layers)))
    }

    /// Ends one batch of an ephemeral flow: persists the dirty slots, keeps them warm, moves the
    /// writes of state keys into memory and drops the others. Does nothing in other modes.
    pub fn merge_state(&mut self) -> Result<()> {
        if self.mode() == Mode::Ephemeral {
            self.persist_dirty_slots()?;
            let writes = self.take_pending();
            self.layers.merge_into_memory(&writes);
        }
        Ok(())
    }

    /// Takes the merged state of an ephemeral flow, and empties the slots that were read from it.
    /// In other modes there is none, and nothing changes.
    pub fn take_state(&mut self) -> EphemeralState {
        if self.mode() == Mode::Ephemeral {
            self.slots = Slots::default();
        }
        self.layers.take_memory()
    }

    /// About how much memory the merged state of an ephemeral flow takes. In other modes it is 0.
    pub fn state_bytes(&self) -> usize {
        self.layers.memory().map_or(0, EphemeralState::size_bytes)
    }
}
