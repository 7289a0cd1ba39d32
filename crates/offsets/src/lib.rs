//! Transactions over source offsets that commit together with your data.
//!
//! A consumer that stores its results and its position apart will, after a crash between the two,
//! count some records twice or never. A [`TransactionManager`] on [`StoreOffsets`] puts both in one
//! batch of a [`Store`](sluicedb_store::Store).
//!
//! **Promise:** a transaction's offsets and writes are stored all or not at all, also across a crash,
//! and it counts as committed only once the store has them. What the sources are is unknown here.
//!
//! This consumer sums a source of numbers. On a store on disk it can be killed at any moment, and
//! still counts every record once; `examples/consumer.rs` is the whole program, and needs the
//! feature `fjall`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use sluicedb_offsets::{Offset, StoreOffsets, TransactionManager, TransactionalContext};
//! use sluicedb_offsets::store::{Batch, MemoryStore, Store};
//!
//! async fn consume(store: Arc<dyn Store>, records: &[u64]) -> Result<(), Box<dyn std::error::Error>> {
//!     let offsets = StoreOffsets::new(Arc::clone(&store), "offsets/");
//!     let manager = TransactionManager::with_default_config(Box::new(offsets));
//!     let next = match manager.offset_store().get("numbers")? {
//!         Some(Offset::Sequence(next)) => next,
//!         _ => 0,
//!     };
//!     for (record, index) in records.iter().zip(0..).skip(next as usize) {
//!         let sum: u64 = match store.snapshot()?.get(b"sum")? {
//!             Some(text) => str::from_utf8(&text)?.parse()?,
//!             None => 0,
//!         };
//!         let mut writes = Batch::new();
//!         writes.put("sum", (sum + record).to_string());
//!
//!         let transaction = TransactionalContext::new(&manager).await?;
//!         transaction.buffer_writes(writes).await?;
//!         transaction.buffer_offset("numbers", Offset::Sequence(index + 1)).await?;
//!         transaction.commit().await?;
//!     }
//!     Ok(())
//! }
//!
//! let store = Arc::new(MemoryStore::new());
//! futures::executor::block_on(consume(store.clone(), &[1, 20]))?;
//! // After a restart the source holds one more record.
//! futures::executor::block_on(consume(store.clone(), &[1, 20, 300]))?;
//! assert_eq!(store.snapshot()?.get(b"sum")?.unwrap(), "321");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The manager runs under any executor, and keeps its syncs off tokio's worker threads. A consumer
//! that lives long calls [`cleanup`](TransactionManager::cleanup) now and then. Where reading some
//! records twice does no harm, an [`OffsetTracker`] on any [`OffsetStore`] is enough.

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
/// The store whose types this crate takes.
pub use sluicedb_store as store;
pub use stores::{FileOffsetStore, InMemoryOffsetStore, OffsetBatch, OffsetStore, StoreOffsets};
pub use tracker::{CommitStrategy, OffsetResetPolicy, OffsetTracker};
pub use types::{Savepoint, TransactionConfig, TransactionId, TransactionInfo, TransactionState};
