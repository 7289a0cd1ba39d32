//! Transactions and state for incremental operators.
//!
//! An operator reads and writes its state through a [`FlowTransaction`], which changes nothing by
//! itself: it collects [`Pending`] writes for its owner to commit, in one batch with whatever else
//! belongs to the same input. So state is never ahead of the input that it came from, or behind it.
//! SQL and threads are unknown here.
//!
//! An operator is written once and runs in any [`Mode`]: after a commit, inside it, or over state in
//! memory. `examples/modes.rs` shows all three, and [`hooks`] has the interceptors.
//!
//! State can be plain keys, a [`ShapedRow`], a decoded value in a
//! [slot](FlowTransaction::operator_state), or a [`StateTable`], which packs many small entries into
//! a few blocks.
//!
//! ```
//! use std::sync::Arc;
//! use sluicedb_flow::{Delta, FlowNodeId, FlowTransaction, Merge, Params, StateTable, TableLayout};
//! use sluicedb_flow::store::{Durability, MemoryStore, Store};
//!
//! let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
//! let mut transaction = FlowTransaction::deferred(Params::new(store.clone()));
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

mod access;
mod catalog;
mod change;
mod clock;
mod ephemeral;
mod error;
mod frozen;
pub mod hooks;
mod key_set;
mod layers;
mod node;
mod params;
mod pending;
mod shape;
mod slots;
mod table;
mod transaction;

pub use catalog::Catalog;
pub use change::{Change, Diff, ShapeId};
pub use clock::Clock;
pub use ephemeral::EphemeralState;
pub use error::{Error, Result};
pub use frozen::VersionedRow;
pub use node::FlowNodeId;
pub use params::{Params, TransactionalParams};
pub use pending::Pending;
pub use shape::{RowShape, ShapedRow};
pub use slots::PersistFn;
pub use sluicedb_rows::{ColumnType, ElementType, UnknownType, Value, WrongType};
/// The store whose types this crate takes.
pub use sluicedb_store as store;
pub use table::{
    BlockCache, Delta, Entries, EntriesBackward, Entry, Merge, Shard, SortedDelta, StateTable,
    StoredPart, TableLayout,
};
pub use transaction::{FlowTransaction, Mode};
