//! Flow transactions, state tables and hooks, through the public API.

#[expect(dead_code, reason = "its main only prints")]
#[path = "../../examples/modes.rs"]
mod example;
mod hooks;
mod model;
mod modes;
mod tables;
mod transactions;

use std::sync::Arc;

use sluicedb_flow::{BlockCache, FlowTransaction, Params};
use sluicedb_store::{Durability, MemoryStore, Store};

fn new_store() -> Arc<dyn Store> {
    Arc::new(MemoryStore::new())
}

/// The cache is small, so that most blocks come from the store.
fn begin(store: &Arc<dyn Store>) -> FlowTransaction {
    FlowTransaction::deferred(Params::new(store.clone()).cache(BlockCache::new(32 << 10)))
}

fn commit(store: &Arc<dyn Store>, transaction: &mut FlowTransaction) {
    store
        .commit(
            transaction.hand_off().unwrap().to_batch(),
            Durability::Synced,
        )
        .unwrap();
}
