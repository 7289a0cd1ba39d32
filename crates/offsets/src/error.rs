//! What can go wrong.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{TransactionId, TransactionState};

/// The result of a call on an offset store or tracker.
pub type OffsetResult<T> = Result<T, OffsetError>;

/// The result of a call on a transaction.
pub type TransactionResult<T> = Result<T, TransactionError>;

/// Why a call on an offset store or tracker failed.
///
/// Only [`OffsetError::OutcomeUnknown`] can have changed what is stored.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OffsetError {
    /// A file could not be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system reported.
        cause: Arc<io::Error>,
    },
    /// Offsets could not be encoded or decoded.
    #[error("{0}")]
    Serialization(String),
    /// The source has no offset, and the reset policy supplies none.
    #[error("no offset is stored for source {0:?}")]
    SourceNotFound(String),
    /// Someone else has the offsets open.
    #[error("{0}")]
    Lock(String),
    /// The offset, or what came with it, cannot be kept by this store.
    #[error("{0}")]
    InvalidOffset(String),
    /// The store beneath [`StoreOffsets`](crate::StoreOffsets) refused the call.
    #[error(transparent)]
    Store(sluicedb_store::Error),
    /// A commit failed halfway. Reopen the store and read the offsets to learn if it took effect.
    #[error("{0}")]
    OutcomeUnknown(String),
}

impl From<sluicedb_store::Error> for OffsetError {
    fn from(error: sluicedb_store::Error) -> Self {
        match error {
            sluicedb_store::Error::OutcomeUnknown { .. } => Self::OutcomeUnknown(error.to_string()),
            _ => Self::Store(error),
        }
    }
}

/// Why a call on a transaction failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransactionError {
    /// The transaction was never begun, or has been cleaned up.
    #[error("transaction {0} not found")]
    NotFound(TransactionId),
    /// The transaction is in a state that does not allow the call.
    #[error("transaction {0} is not active but {1}")]
    NotActive(TransactionId, TransactionState),
    /// This call found the deadline passed.
    #[error("transaction {0} timed out")]
    Timeout(TransactionId),
    /// The offset store failed.
    #[error(transparent)]
    OffsetError(#[from] OffsetError),
    /// The offset store could not get its lock.
    #[error("{0}")]
    LockError(String),
    /// The call makes no sense for this manager.
    #[error("{0}")]
    InvalidOperation(String),
    /// No live savepoint has this name.
    #[error("savepoint {0:?} not found")]
    SavepointNotFound(String),
    /// As many savepoints are alive as the configuration allows.
    #[error("a transaction can have at most {0} savepoints")]
    NestingLimitExceeded(usize),
}
