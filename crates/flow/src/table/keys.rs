//! Where the parts of a state table lie in the store.
//!
//! | Key, after the node's prefix | Value |
//! |---|---|
//! | vnode (u16) | manifest |
//! | vnode, run (u64) | the run's index |
//! | vnode, run, block (u32) | block |

use std::ops::Bound;

use sluicedb_store::{Bytes, KeyRange, Snapshot};
use smallvec::SmallVec;

use super::TableLayout;
use crate::{Error, FlowNodeId, FlowTransaction, Result};

pub(super) type PartKey = SmallVec<[u8; 14]>;

/// One vnode of one table.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) layout: TableLayout,
    pub(super) vnode: usize,
}

impl Place {
    pub(super) fn manifest_key(self) -> PartKey {
        PartKey::from_slice(&(self.vnode as u16).to_be_bytes())
    }

    pub(super) fn index_key(self, run: u64) -> PartKey {
        let mut key = self.manifest_key();
        key.extend(run.to_be_bytes());
        key
    }

    pub(super) fn block_key(self, run: u64, block: usize) -> PartKey {
        let mut key = self.index_key(run);
        key.extend((block as u32).to_be_bytes());
        key
    }

    #[cold]
    pub(super) fn damaged(self) -> Error {
        Error::Damaged {
            node: self.layout.node,
            vnode: self.vnode,
        }
    }
}

/// What a table is read from.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Transaction(&'a FlowTransaction),
    Snapshot(&'a Snapshot),
}

impl Origin<'_> {
    pub(super) fn get(self, place: Place, key: &[u8]) -> Result<Option<Bytes>> {
        match self {
            Self::Transaction(transaction) => transaction.state_get(place.layout.node, key),
            Self::Snapshot(snapshot) => Ok(snapshot.get(&place.layout.node.store_key(key))?),
        }
    }

    pub(super) fn require(self, place: Place, key: &[u8]) -> Result<Bytes> {
        self.get(place, key)?.ok_or_else(|| place.damaged())
    }
}

/// Not promised. What a key of the store is, if its node is a state table.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct StoredPart {
    pub node: FlowNodeId,
    pub vnode: usize,
    /// Its number in its run.
    pub block: Option<usize>,
}

impl StoredPart {
    pub fn of(key: &[u8]) -> Option<Self> {
        let (node, rest) = FlowNodeId::split(key)?;
        let (vnode, rest) = rest.split_first_chunk()?;
        let block = rest
            .get(size_of::<u64>()..)
            .and_then(|own| own.try_into().ok());
        Some(Self {
            node,
            vnode: u16::from_be_bytes(*vnode).into(),
            block: block.map(|own| u32::from_be_bytes(own) as usize),
        })
    }

    /// The node of which a range is all keys.
    pub fn whole_node(range: &KeyRange) -> Option<FlowNodeId> {
        let Bound::Included(start) = range.start() else {
            return None;
        };
        Some(FlowNodeId::split(start)?.0).filter(|own| own.key_range() == *range)
    }

    pub fn keys_of(node: FlowNodeId, vnode: usize) -> KeyRange {
        KeyRange::prefix(&node.store_key(&(vnode as u16).to_be_bytes()))
    }

    /// A block's key, and those after it in its run.
    pub fn rest_of_run(block: &[u8]) -> KeyRange {
        let run = KeyRange::prefix(&block[..block.len() - size_of::<u32>()]);
        let [start, end] =
            [Bound::Included(block), run.end()].map(|own| own.map(Bytes::copy_from_slice));
        KeyRange::new(start, end)
    }
}
