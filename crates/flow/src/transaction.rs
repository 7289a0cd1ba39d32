use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use sluicedb_store::{Bytes, Store};

use crate::slots::Slots;
use crate::{BlockCache, FlowNodeId, Pending, Result};

/// The state of some operators, as one thread sees it: its own writes over the store.
///
/// One transaction at a time may write a given key. Dropping it aborts what was not handed off.
pub struct FlowTransaction {
    store: Arc<dyn Store>,
    pending: Pending,
    /// Oldest first. Each lives until the store has it.
    handed_off: VecDeque<Weak<Pending>>,
    pub(crate) slots: Slots,
    pub(crate) cache: BlockCache,
}

impl FlowTransaction {
    /// A transaction for a flow that runs after its input has committed. It reads the newest state
    /// in `store`, staged batches included.
    pub fn deferred(store: Arc<dyn Store>, cache: BlockCache) -> Self {
        Self {
            store,
            pending: Pending::default(),
            handed_off: VecDeque::new(),
            slots: Slots::default(),
            cache,
        }
    }

    /// The value of one of a node's keys.
    pub fn state_get(&self, node: FlowNodeId, key: &[u8]) -> Result<Option<Bytes>> {
        let key = node.store_key(key);
        // The store has everything from the newest dropped batch back, so an older one must not answer.
        let mut unstored = self.handed_off.iter().rev().map_while(Weak::upgrade);
        match self
            .pending
            .answer(&key)
            .or_else(|| unstored.find_map(|writes| writes.answer(&key)))
        {
            Some(answer) => Ok(answer),
            None => Ok(self.store.head()?.get(&key)?),
        }
    }

    /// Sets one of a node's keys.
    pub fn state_set(&mut self, node: FlowNodeId, key: &[u8], value: impl Into<Bytes>) {
        self.pending.write(node.store_key(key), Some(value.into()));
    }

    /// Removes one of a node's keys.
    pub fn state_remove(&mut self, node: FlowNodeId, key: &[u8]) {
        self.pending.write(node.store_key(key), None);
    }

    /// Removes all of a node's keys, and its slot.
    pub fn state_clear(&mut self, node: FlowNodeId) {
        self.forget_operator_state(node);
        self.pending.clear(node.key_range());
    }

    /// Takes the writes so far. Flush the slots first, and commit before reading on.
    pub fn take_pending(&mut self) -> Pending {
        std::mem::take(&mut self.pending)
    }

    /// Ends one batch of input: persists the dirty slots, keeps them warm, and returns the writes.
    ///
    /// The next batch can start at once, and reads these writes for as long as they are held. So
    /// apply what is handed off in order, and drop each only when the store has it. If one is not
    /// applied, drop the transaction too.
    pub fn hand_off(&mut self) -> Result<Arc<Pending>> {
        self.persist_dirty_slots()?;
        let writes = Arc::new(self.take_pending());
        while self
            .handed_off
            .pop_front_if(|older| older.strong_count() == 0)
            .is_some()
        {}
        if !writes.is_empty() {
            self.handed_off.push_back(Arc::downgrade(&writes));
        }
        Ok(writes)
    }
}
