use crate::FlowNodeId;

/// Why state could not be read or written. The transaction should be dropped after any of these.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] sluicedb_store::Error),
    /// Part of a state table is missing or can't be decoded.
    #[error("state table {node} is damaged at vnode {vnode}")]
    Damaged {
        /// The table.
        node: FlowNodeId,
        /// The part of it.
        vnode: usize,
    },
    /// A slot was asked for as another type than it holds.
    #[error("the state slot of node {0} holds another type")]
    SlotType(FlowNodeId),
}

/// The result of reading or writing state.
pub type Result<T> = std::result::Result<T, Error>;
