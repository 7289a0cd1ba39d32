//! Commits, lookups and scans on both backends.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_store::{Batch, Durability, FjallStore, KeyRange, MemoryStore, Store};

const KEYS: u64 = 10_000;

fn rewrite_all(store: &dyn Store) {
    let (mut batch, before) = (Batch::new(), store.snapshot().unwrap().version());
    for key in 0..KEYS {
        batch.put(key.to_be_bytes().to_vec(), key.to_le_bytes().repeat(8));
    }
    assert_eq!(
        store.commit(batch, Durability::Buffered).unwrap(),
        before.next()
    );
}

fn backends(criterion: &mut Criterion) {
    let directory = tempfile::tempdir().unwrap();
    let (memory, disk) = (MemoryStore::new(), FjallStore::open(&directory).unwrap());
    for (name, store) in [("memory", &memory as &dyn Store), ("fjall", &disk)] {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(KEYS));
        rewrite_all(store);
        let snapshot = store.snapshot().unwrap();
        group.bench_function("look up", |b| {
            b.iter(|| {
                for key in (0..KEYS).map(|n| n * 7919 % KEYS) {
                    let value = snapshot.get(&key.to_be_bytes()).unwrap().unwrap();
                    assert_eq!(value[..8], key.to_le_bytes());
                }
            })
        });
        group.bench_function("scan", |b| {
            b.iter(|| {
                assert_eq!(
                    snapshot.range(KeyRange::all()).flatten().count() as u64,
                    KEYS
                )
            })
        });
        drop(snapshot);
        group.bench_function("commit, unsynced", |b| b.iter(|| rewrite_all(store)));
        group.finish();
    }
}

criterion_group!(benches, backends);
criterion_main!(benches);
