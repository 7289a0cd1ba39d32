//! Writes and reads of operator state, as plain keys and as a state table, on a store in memory.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_flow::store::{Durability, MemoryStore, Store};
use sluicedb_flow::{Delta, FlowNodeId, FlowTransaction, Merge, Params, StateTable, TableLayout};

const KEYS: u64 = 10_000;
const NODE: FlowNodeId = FlowNodeId::new(1);
const LAYOUT: TableLayout = TableLayout::new(NODE, Merge::Latest, 1);

/// In no order. Each is its own value.
fn keys() -> impl Iterator<Item = [u8; 8]> {
    (0..KEYS).map(|n| (n * 7919 % KEYS).to_be_bytes())
}

/// A transaction that reads what `write` has had committed.
fn after(write: impl FnOnce(&mut FlowTransaction)) -> FlowTransaction {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    let mut transaction = FlowTransaction::deferred(Params::new(store.clone()));
    write(&mut transaction);
    store
        .commit(
            transaction.hand_off().unwrap().to_batch(),
            Durability::Synced,
        )
        .unwrap();
    FlowTransaction::deferred(Params::new(store))
}

fn through_plain_keys() {
    let transaction =
        after(|writer| keys().for_each(|key| writer.state_set(NODE, &key, key.to_vec())));
    for key in keys() {
        assert_eq!(transaction.state_get(NODE, &key).unwrap().unwrap(), key[..]);
    }
}

fn through_a_state_table() {
    let mut delta = Delta::new(LAYOUT);
    keys().for_each(|key| delta.push(0, &key, &key, 1));
    let mut transaction = after(|writer| StateTable::write(writer, &delta.sort()).unwrap());
    let mut table = StateTable::take(&mut transaction, LAYOUT).unwrap();
    for key in keys() {
        assert_eq!(
            table
                .shard(&transaction, 0)
                .unwrap()
                .get(&key)
                .unwrap()
                .unwrap(),
            key[..]
        );
    }
}

fn state(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("write, commit and read");
    group.throughput(Throughput::Elements(KEYS));
    group.bench_function("plain keys", |b| b.iter(through_plain_keys));
    group.bench_function("state table", |b| b.iter(through_a_state_table));
    group.finish();
}

criterion_group!(benches, state);
criterion_main!(benches);
