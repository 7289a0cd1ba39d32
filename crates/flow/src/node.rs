use std::fmt;

use sluicedb_store::KeyRange;
use smallvec::SmallVec;

/// The first byte of every state key in the store.
const STATE_PREFIX: u8 = b's';

/// The owner of some state. Nodes can't see each other's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowNodeId(u32);

impl FlowNodeId {
    /// The node with the given number.
    pub const fn new(id: u32) -> Self {
        Self(id)
    }

    /// The node's number.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The keys of the store that hold this node's state. They all start with the byte `s`.
    pub fn key_range(self) -> KeyRange {
        KeyRange::prefix(&self.store_key(&[]))
    }

    pub(crate) fn all_keys() -> KeyRange {
        KeyRange::prefix(&[STATE_PREFIX])
    }

    /// The opposite of [`Self::store_key`].
    pub(crate) fn split(key: &[u8]) -> Option<(Self, &[u8])> {
        let (id, rest) = key.strip_prefix(&[STATE_PREFIX])?.split_first_chunk()?;
        Some((Self(u32::from_be_bytes(*id)), rest))
    }

    pub(crate) fn store_key(self, key: &[u8]) -> SmallVec<[u8; 32]> {
        let mut whole = SmallVec::from_slice(&[STATE_PREFIX]);
        whole.extend_from_slice(&self.0.to_be_bytes());
        whole.extend_from_slice(key);
        whole
    }
}

impl fmt::Display for FlowNodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
