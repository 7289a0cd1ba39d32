use crate::FlowNodeId;

/// Why state could not be read or written. Abort or drop the transaction after any of these.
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
    /// What a node saved is not a row of the shape that was asked for.
    #[error("the state of node {0} is not a row of the given shape")]
    OtherShape(FlowNodeId),
    /// A row lacks a column, or has a value that does not fit it.
    #[error("column {column:?}: {problem}")]
    Column {
        /// The column's name.
        column: String,
        /// What is wrong.
        problem: String,
    },
    /// Another version was asked of a transaction that has only a snapshot.
    #[error("cannot read another version: the transaction was given a snapshot but no store")]
    NoStore,
}

/// The result of reading or writing state.
pub type Result<T> = std::result::Result<T, Error>;
