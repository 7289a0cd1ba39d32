//! Transactions over source offsets that commit together with your data.

mod context;
mod error;
mod group_commit;
mod manager;
mod offset;
mod stores;
mod tracker;
mod transaction;
mod types;

pub use context::TransactionalContext;
pub use error::{OffsetError, OffsetResult, TransactionError, TransactionResult};
pub use manager::TransactionManager;
pub use offset::Offset;
pub use stores::{FileOffsetStore, InMemoryOffsetStore, OffsetBatch, OffsetStore, StoreOffsets};
pub use tracker::{CommitStrategy, OffsetResetPolicy, OffsetTracker};
pub use types::{Savepoint, TransactionConfig, TransactionId, TransactionInfo, TransactionState};
