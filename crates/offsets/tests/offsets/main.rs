//! The promises of the offset transaction manager, through its public API.

mod concurrency;
mod exactly_once;
mod failures;
mod lifecycle;
mod offset;
mod stores;
mod timeouts;
mod tracker;

use std::sync::Arc;

use sluicedb_offsets::{Offset, StoreOffsets, TransactionConfig, TransactionManager};
use sluicedb_store::{Batch, FaultyStore, Store};

macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {
        match $result {
            Err($error) $(if $guard)? => {}
            other => panic!("expected {}, got {other:?}", stringify!($error)),
        }
    };
}
pub(crate) use assert_fails;

fn manager_with(config: TransactionConfig) -> (TransactionManager, Arc<FaultyStore>) {
    let store = Arc::new(FaultyStore::new());
    let offsets = StoreOffsets::new(store.clone(), "offsets/");
    (TransactionManager::new(Box::new(offsets), config), store)
}

fn manager() -> (TransactionManager, Arc<FaultyStore>) {
    manager_with(TransactionConfig::default())
}

fn seq(number: u64) -> Offset {
    Offset::Sequence(number)
}

fn put(key: impl Into<String>, value: impl ToString) -> Batch {
    let mut batch = Batch::new();
    batch.put(key.into(), value.to_string());
    batch
}

/// All that a store holds, as `key=value` separated by spaces.
fn contents(store: &dyn Store) -> String {
    let entries = store.snapshot().unwrap().prefix(b"").map(|entry| {
        let (key, value) = entry.unwrap();
        format!(
            "{}={}",
            str::from_utf8(&key).unwrap(),
            str::from_utf8(&value).unwrap()
        )
    });
    entries.collect::<Vec<_>>().join(" ")
}
