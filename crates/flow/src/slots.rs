//! Decoded state that stays in memory from one batch of input to the next.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};

use crate::{Error, FlowNodeId, FlowTransaction, Result};

/// Writes a slot's state into the transaction.
pub type PersistFn<S> = Box<dyn FnMut(&mut S, &mut FlowTransaction) -> Result<()> + Send>;

trait AnySlot: Any + Send {
    fn persist(&mut self, transaction: &mut FlowTransaction) -> Result<()>;
}

struct Slot<S> {
    state: S,
    persist: PersistFn<S>,
}

impl<S: Send + 'static> AnySlot for Slot<S> {
    fn persist(&mut self, transaction: &mut FlowTransaction) -> Result<()> {
        (self.persist)(&mut self.state, transaction)
    }
}

#[derive(Default)]
pub(crate) struct Slots {
    by_node: HashMap<FlowNodeId, Box<dyn AnySlot>>,
    dirty: BTreeSet<FlowNodeId>,
}

impl FlowTransaction {
    /// The decoded state of `node`, which `load` makes on first use.
    ///
    /// After changing it, call [`Self::mark_state_dirty`].
    pub fn operator_state<S: Send + 'static>(
        &mut self,
        node: FlowNodeId,
        load: impl FnOnce(&mut Self) -> Result<(S, PersistFn<S>)>,
    ) -> Result<&mut S> {
        if !self.slots.by_node.contains_key(&node) {
            let (state, persist) = load(self)?;
            self.slots
                .by_node
                .insert(node, Box::new(Slot { state, persist }));
        }
        let slot = self
            .slots
            .by_node
            .get_mut(&node)
            .map(|slot| &mut **slot as &mut dyn Any);
        let slot = slot.and_then(<dyn Any>::downcast_mut::<Slot<S>>);
        slot.map(|slot| &mut slot.state)
            .ok_or(Error::SlotType(node))
    }

    /// Has the state of `node` persisted at the next flush. Does nothing if it has no slot.
    pub fn mark_state_dirty(&mut self, node: FlowNodeId) {
        if self.slots.by_node.contains_key(&node) {
            self.slots.dirty.insert(node);
        }
    }

    /// Like [`Self::operator_state`], but moves the state out, so that it can be used together with
    /// the transaction. Give it back with [`Self::put_operator_state`].
    pub fn take_operator_state<S: Send + 'static>(
        &mut self,
        node: FlowNodeId,
        load: impl FnOnce(&mut Self) -> Result<(S, PersistFn<S>)>,
    ) -> Result<(S, PersistFn<S>)> {
        self.operator_state(node, load)?;
        let slot = self
            .slots
            .by_node
            .remove(&node)
            .map(|slot| slot as Box<dyn Any>);
        let slot = slot.and_then(|slot| slot.downcast::<Slot<S>>().ok());
        slot.map(|slot| (slot.state, slot.persist))
            .ok_or(Error::SlotType(node))
    }

    /// Puts state into the slot of `node` and marks it dirty.
    pub fn put_operator_state<S: Send + 'static>(
        &mut self,
        node: FlowNodeId,
        state: S,
        persist: PersistFn<S>,
    ) {
        self.slots
            .by_node
            .insert(node, Box::new(Slot { state, persist }));
        self.slots.dirty.insert(node);
    }

    /// Drops the slot of `node` without persisting it. What is stored stays.
    pub fn forget_operator_state(&mut self, node: FlowNodeId) {
        self.slots.by_node.remove(&node);
        self.slots.dirty.remove(&node);
    }

    /// Persists the dirty slots, then empties all of them.
    pub fn flush_operator_states(&mut self) -> Result<()> {
        self.persist_dirty_slots()?;
        self.slots.by_node.clear();
        Ok(())
    }

    pub(crate) fn persist_dirty_slots(&mut self) -> Result<()> {
        while let Some(node) = self.slots.dirty.pop_first() {
            if let Some(mut slot) = self.slots.by_node.remove(&node) {
                slot.persist(self)?;
                self.slots.by_node.insert(node, slot);
            }
        }
        Ok(())
    }
}
