//! Where the parts of a state table lie in the store.
//!
//! | Key, after the node's prefix | Value |
//! |---|---|
//! | vnode (u16) | manifest |
//! | vnode, run (u64) | the run's index |
//! | vnode, run, block (u32) | block |

use sluicedb_store::{Bytes, Snapshot};
use smallvec::SmallVec;

use super::TableLayout;
use crate::{Error, FlowTransaction, Result};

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
