//! What lies beneath a transaction's pending writes. The first layer that knows a key answers.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use sluicedb_store::{Bytes, Snapshot, Store, Version};

use crate::frozen::{Frozen, Stack};
use crate::key_set::KeySet;
use crate::{EphemeralState, Pending, Result};

/// The lowest layer.
#[derive(Clone)]
pub(crate) enum Storage {
    Head(Arc<dyn Store>),
    Fixed(Snapshot),
    Memory(EphemeralState),
}

/// The layers of state keys, or those of all other keys.
struct Side {
    /// What was handed off and can't be expected to turn up in `storage`.
    kept: Pending,
    storage: Storage,
}

impl Side {
    fn new(storage: Storage) -> Self {
        let kept = Pending::default();
        Self { kept, storage }
    }

    /// Whether a write that was handed off is read from the store once it is there. Under a
    /// parent's writes it could be hidden.
    fn follows_store(&self, base: &Pending) -> bool {
        matches!(self.storage, Storage::Head(_)) && base.is_empty()
    }
}

pub(crate) struct Layers {
    /// Oldest first. Each lives until the store has it.
    handed_off: VecDeque<Weak<Pending>>,
    /// The parent's writes.
    base: Pending,
    state_keys: Arc<KeySet>,
    state: Side,
    other: Side,
}

impl Layers {
    pub(crate) fn new(base: Pending, state_keys: KeySet, state: Storage, other: Storage) -> Self {
        Self {
            handed_off: VecDeque::new(),
            base,
            state_keys: Arc::new(state_keys),
            state: Side::new(state),
            other: Side::new(other),
        }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let side = match self.state_keys.contains(key) {
            true => &self.state,
            false => &self.other,
        };
        let buffered = match side.follows_store(&self.base) {
            true => self.unstored().find_map(|writes| writes.get(key)),
            false => side.kept.get(key).or_else(|| self.base.get(key)),
        };
        Ok(match (buffered, &side.storage) {
            (Some(answer), _) => answer,
            (None, Storage::Head(store)) => store.head()?.get(key)?,
            (None, Storage::Fixed(snapshot)) => snapshot.get(key)?,
            (None, Storage::Memory(state)) => state.entries.get(key).flatten(),
        })
    }

    /// The version that all but state keys are read at.
    pub(crate) fn version(&self) -> Result<Version> {
        Ok(match &self.other.storage {
            Storage::Head(store) => store.head()?.version(),
            Storage::Fixed(snapshot) => snapshot.version(),
            Storage::Memory(_) => Version::default(),
        })
    }

    pub(crate) fn move_to(&mut self, snapshot: Snapshot) {
        self.other = Side::new(Storage::Fixed(snapshot));
    }

    /// The state of an ephemeral flow.
    pub(crate) fn memory(&self) -> Option<&EphemeralState> {
        match &self.state.storage {
            Storage::Memory(state) => Some(state),
            _ => None,
        }
    }

    pub(crate) fn take_memory(&mut self) -> EphemeralState {
        match &mut self.state.storage {
            Storage::Memory(state) => std::mem::take(state),
            _ => EphemeralState::default(),
        }
    }

    pub(crate) fn merge_into_memory(&mut self, writes: &Pending) {
        if let Storage::Memory(state) = &mut self.state.storage {
            state.apply(writes, |key| self.state_keys.contains(key));
        }
    }

    /// Keeps `writes` readable, and returns those of them that are meant for a store.
    pub(crate) fn hand_off(&mut self, mut writes: Pending) -> Arc<Pending> {
        if self.memory().is_some() {
            self.merge_into_memory(&writes);
            writes = self.without_state(writes);
        } else if !self.state.follows_store(&self.base) {
            (self.state.kept).append_where(&writes, |key| self.state_keys.contains(key));
        }
        if !self.other.follows_store(&self.base) {
            (self.other.kept).append_where(&writes, |key| !self.state_keys.contains(key));
        }
        let is_stored = |older: &Weak<Pending>| older.strong_count() == 0;
        if let Some(newest) = self.handed_off.iter().rposition(is_stored) {
            self.handed_off.drain(..=newest);
        }
        let writes = Arc::new(writes);
        if !writes.is_empty() {
            self.handed_off.push_back(Arc::downgrade(&writes));
        }
        writes
    }

    /// All layers as they are now, with `pending` on top.
    pub(crate) fn freeze(&self, pending: &Pending) -> Result<Frozen> {
        // Before the head is taken: a batch that is dropped in between would be in neither.
        let unstored: Vec<Pending> = self.unstored().map(|writes| (*writes).clone()).collect();
        let mut head: Option<Snapshot> = None;
        let mut stack = |side: &Side| -> Result<Stack> {
            let mut writes = vec![pending.clone()];
            match side.follows_store(&self.base) {
                true => writes.extend_from_slice(&unstored),
                false => writes.extend([side.kept.clone(), self.base.clone()]),
            }
            let stored = match &side.storage {
                Storage::Head(store) if head.is_none() => Some(head.insert(store.head()?).clone()),
                Storage::Head(_) => head.clone(),
                Storage::Fixed(snapshot) => Some(snapshot.clone()),
                Storage::Memory(state) => {
                    writes.push(state.entries.clone());
                    None
                }
            };
            writes.retain(|writes| !writes.is_empty());
            Ok(Stack { writes, stored })
        };
        Ok(Frozen {
            state_keys: self.state_keys.clone(),
            state: stack(&self.state)?,
            other: stack(&self.other)?,
        })
    }

    /// Newest first. The store has all from the newest dropped batch back, so those must not answer.
    fn unstored(&self) -> impl Iterator<Item = Arc<Pending>> {
        self.handed_off.iter().rev().map_while(Weak::upgrade)
    }

    fn without_state(&self, mut writes: Pending) -> Pending {
        Arc::make_mut(&mut writes.writes).retain(|key, _| !self.state_keys.contains(key));
        let cleared = std::mem::take(&mut writes.cleared);
        for range in cleared {
            let outside = KeySet::of(&range).difference(&self.state_keys);
            writes.cleared.extend(outside.ranges());
        }
        writes
    }
}
