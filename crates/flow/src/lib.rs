//! Transactions and state for incremental operators.
//!
//! An operator reads and writes its state through a [`FlowTransaction`], which changes nothing by
//! itself: it collects [`Pending`] writes for its owner to commit, in one batch with whatever else
//! belongs to the same input. So state is never ahead of the input that it came from, or behind it.
//! Rows, SQL and threads are unknown here.
//!
//! State can be plain keys, or a [`StateTable`], which packs many small entries into a few blocks.
//!
//! ```
//! use std::sync::Arc;
//! use sluicedb_flow::{BlockCache, Delta, FlowNodeId, FlowTransaction, Merge, StateTable, TableLayout};
//! use sluicedb_store::{Durability, MemoryStore, Store};
//!
//! let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
//! let mut transaction = FlowTransaction::deferred(store.clone(), BlockCache::new(1 << 20));
//! let words = TableLayout::new(FlowNodeId::new(1), Merge::Sum, 1);
//!
//! for line in ["to be or not", "to be"] {
//!     let mut counts = Delta::new(words);
//!     for word in line.split(' ') {
//!         counts.push(0, word.as_bytes(), b"", 1);
//!     }
//!     StateTable::write(&mut transaction, &counts.sort())?;
//!     store.commit(transaction.hand_off()?.to_batch(), Durability::Synced)?;
//! }
//!
//! let mut counted = Vec::new();
//! words.scan(&store.snapshot()?, 0, |entry| counted.push((entry.key.to_vec(), entry.weight)))?;
//! assert_eq!(counted[0], (b"be".to_vec(), 2));
//! # Ok::<(), sluicedb_flow::Error>(())
//! ```

mod error;
mod node;
mod pending;
mod slots;
mod table;
mod transaction;

pub use error::{Error, Result};
pub use node::FlowNodeId;
pub use pending::Pending;
pub use slots::PersistFn;
pub use table::{
    BlockCache, Delta, Entries, Entry, Merge, Shard, SortedDelta, StateTable, TableLayout,
};
pub use transaction::FlowTransaction;
