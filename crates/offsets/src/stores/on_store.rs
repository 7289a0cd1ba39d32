//! Offsets beside the data they describe.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use sluicedb_store::{Batch, Bytes, Durability, KeyRange, Snapshot, Store};

use crate::{Offset, OffsetBatch, OffsetError, OffsetResult, OffsetStore};

/// Offsets in any [`Store`], so that they commit in one batch with your own writes.
///
/// An offset is stored as JSON under the key prefix followed by the name of its source. Keep your
/// own keys out of that prefix. A commit also publishes whatever is [staged](Store::stage).
#[derive(Clone)]
pub struct StoreOffsets {
    store: Arc<dyn Store>,
    key_prefix: Bytes,
    durability: Durability,
}

impl StoreOffsets {
    /// Keeps offsets in `store` under `key_prefix`, and syncs every commit.
    pub fn new(store: Arc<dyn Store>, key_prefix: impl Into<Bytes>) -> Self {
        Self {
            store,
            key_prefix: key_prefix.into(),
            durability: Durability::Synced,
        }
    }

    /// Sets what commits wait for. A crash may lose buffered ones, but never parts offsets from
    /// their writes.
    #[must_use]
    pub fn with_durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// The offset of `source` that belongs to the data in `snapshot`.
    pub fn get_at(&self, snapshot: &Snapshot, source: &str) -> OffsetResult<Option<Offset>> {
        let value = snapshot.get(&self.key(source))?;
        value.map(|value| decode(source, &value)).transpose()
    }

    /// The offsets that belong to the data in `snapshot`.
    pub fn get_all_at(&self, snapshot: &Snapshot) -> OffsetResult<HashMap<String, Offset>> {
        let mut offsets = HashMap::new();
        for entry in snapshot.prefix(&self.key_prefix) {
            let (key, value) = entry?;
            let source = str::from_utf8(&key[self.key_prefix.len()..]).map_err(|_| {
                OffsetError::Serialization(format!(
                    "key {key:?} has the prefix of the offsets but names no source"
                ))
            })?;
            offsets.insert(source.to_owned(), decode(source, &value)?);
        }
        Ok(offsets)
    }

    fn key(&self, source: &str) -> Vec<u8> {
        [&self.key_prefix, source.as_bytes()].concat()
    }
}

fn encode(source: &str, offset: &Offset) -> OffsetResult<Vec<u8>> {
    serde_json::to_vec(offset).map_err(|error| {
        OffsetError::Serialization(format!(
            "cannot encode the offset of source {source:?}: {error}"
        ))
    })
}

fn decode(source: &str, value: &[u8]) -> OffsetResult<Offset> {
    serde_json::from_slice(value).map_err(|error| {
        OffsetError::Serialization(format!(
            "cannot decode the offset of source {source:?}: {error}"
        ))
    })
}

impl OffsetStore for StoreOffsets {
    fn get(&self, source: &str) -> OffsetResult<Option<Offset>> {
        self.get_at(&self.store.snapshot()?, source)
    }

    fn get_all(&self) -> OffsetResult<HashMap<String, Offset>> {
        self.get_all_at(&self.store.snapshot()?)
    }

    fn commit_batch(&self, batch: OffsetBatch) -> OffsetResult<()> {
        let mut writes = batch.writes;
        for (source, offset) in &batch.offsets {
            match offset {
                Some(offset) => writes.put(self.key(source), encode(source, offset)?),
                None => writes.remove(self.key(source)),
            }
        }
        self.store.commit(writes, self.durability)?;
        Ok(())
    }

    fn clear_all(&self) -> OffsetResult<()> {
        let mut batch = Batch::new();
        batch.remove_range(KeyRange::prefix(&self.key_prefix));
        self.store.commit(batch, self.durability)?;
        Ok(())
    }

    fn accepts_writes(&self) -> bool {
        true
    }
}

impl fmt::Debug for StoreOffsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOffsets")
            .field("key_prefix", &self.key_prefix)
            .field("durability", &self.durability)
            .finish_non_exhaustive()
    }
}
