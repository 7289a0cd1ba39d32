//! Reading and writing keys: any of the store's, or those of one node.

use std::collections::VecDeque;
use std::ops::Bound;

use sluicedb_store::{Bytes, Direction, KeyRange};

use crate::pending::owned_bounds;
use crate::{FlowNodeId, FlowTransaction, Result, VersionedRow};

impl FlowTransaction {
    /// The value of a key, from the first layer that knows it. A removal is an answer.
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        match self.pending.get(key) {
            Some(answer) => Ok(answer),
            None => self.layers.get(key),
        }
    }

    /// Whether a key has a value.
    pub fn contains_key(&self, key: &[u8]) -> Result<bool> {
        Ok(self.get(key)?.is_some())
    }

    /// All keys that start with `prefix`, in ascending order.
    pub fn prefix(&self, prefix: &[u8]) -> Result<Vec<VersionedRow>> {
        self.read_all(&KeyRange::prefix(prefix))
    }

    /// The keys of a range in ascending order, each from its own layer and snapshot.
    ///
    /// `batch_size` is how many are fetched at a time, and never a limit. The scan does not see
    /// later writes, and ends after an error.
    pub fn range(
        &self,
        range: KeyRange,
        batch_size: usize,
    ) -> impl Iterator<Item = Result<VersionedRow>> + Send + use<> {
        self.scan(&range, Direction::Forward, batch_size)
    }

    /// Like [`Self::range`], in descending order.
    pub fn range_rev(
        &self,
        range: KeyRange,
        batch_size: usize,
    ) -> impl Iterator<Item = Result<VersionedRow>> + Send + use<> {
        self.scan(&range, Direction::Reverse, batch_size)
    }

    /// Sets a key. Those that start with the byte `s` belong to nodes.
    pub fn set(&mut self, key: impl Into<Bytes>, value: impl Into<Bytes>) {
        self.pending.set(key, value);
    }

    /// Removes a key.
    pub fn remove(&mut self, key: impl Into<Bytes>) {
        self.pending.remove(key);
    }

    /// Removes every key of a range. Slots stay as they are, so use [`Self::state_clear`] for a node.
    pub fn remove_range(&mut self, range: KeyRange) {
        self.pending.remove_range(range);
    }

    /// The value of one of a node's keys.
    pub fn state_get(&self, node: FlowNodeId, key: &[u8]) -> Result<Option<Bytes>> {
        self.get(&node.store_key(key))
    }

    /// Sets one of a node's keys.
    pub fn state_set(&mut self, node: FlowNodeId, key: &[u8], value: impl Into<Bytes>) {
        self.set(node.store_key(key).to_vec(), value);
    }

    /// Removes one of a node's keys.
    pub fn state_remove(&mut self, node: FlowNodeId, key: &[u8]) {
        self.remove(node.store_key(key).to_vec());
    }

    /// All of a node's keys in ascending order, as [`Self::state_set`] was given them.
    pub fn state_scan(&self, node: FlowNodeId) -> Result<Vec<VersionedRow>> {
        self.state_range(node, KeyRange::all())
    }

    /// Like [`Self::state_scan`], for the node's keys in a range.
    pub fn state_range(&self, node: FlowNodeId, range: KeyRange) -> Result<Vec<VersionedRow>> {
        let (first, last) = owned_bounds(&node.key_range());
        let bound = |bound: Bound<&[u8]>, widest| match bound {
            Bound::Unbounded => widest,
            _ => bound.map(|key| node.store_key(key).to_vec().into()),
        };
        let range = KeyRange::new(bound(range.start(), first), bound(range.end(), last));
        let mut rows = self.read_all(&range)?;
        let prefix_length = node.store_key(&[]).len();
        for row in &mut rows {
            row.key = row.key.slice(prefix_length..);
        }
        Ok(rows)
    }

    /// Removes all of a node's keys, and its slot.
    pub fn state_clear(&mut self, node: FlowNodeId) {
        self.forget_operator_state(node);
        self.remove_range(node.key_range());
    }

    fn read_all(&self, range: &KeyRange) -> Result<Vec<VersionedRow>> {
        let layers = self.layers.freeze(&self.pending)?;
        let rows = layers.merge(range, Direction::Forward);
        Ok(rows.collect::<sluicedb_store::Result<_>>()?)
    }

    fn scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        batch_size: usize,
    ) -> impl Iterator<Item = Result<VersionedRow>> + Send + use<> {
        let (mut rows, mut fetched) = match self.layers.freeze(&self.pending) {
            Ok(layers) => (Some(layers.merge(range, direction)), VecDeque::new()),
            Err(error) => (None, VecDeque::from([Err(error)])),
        };
        std::iter::from_fn(move || {
            if fetched.is_empty() {
                let batch = rows.as_mut()?.take(batch_size.max(1));
                fetched.extend(batch.map(|row| Ok(row?)));
            }
            fetched.pop_front()
        })
    }
}
