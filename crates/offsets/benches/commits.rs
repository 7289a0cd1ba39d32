//! What an offset transaction costs, on a store in memory and so without any sync.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use futures::executor::block_on;
use sluicedb_offsets::store::MemoryStore;
use sluicedb_offsets::{Offset, StoreOffsets, TransactionManager, TransactionalContext};

async fn commit(manager: &TransactionManager, sources: &[String], next: u64) {
    let transaction = TransactionalContext::new(manager).await.unwrap();
    for source in sources {
        transaction
            .buffer_offset(source, Offset::Sequence(next))
            .await
            .unwrap();
    }
    transaction.commit().await.unwrap();
    manager.cleanup(Duration::ZERO).await;
    assert_eq!(
        manager.offset_store().get(&sources[0]).unwrap(),
        Some(Offset::Sequence(next))
    );
}

fn commits(criterion: &mut Criterion) {
    for count in [1, 100] {
        let offsets = StoreOffsets::new(Arc::new(MemoryStore::new()), "offsets/");
        let manager = TransactionManager::with_default_config(Box::new(offsets));
        let sources: Vec<String> = (0..count).map(|n| format!("source {n}")).collect();
        let mut next = 0;
        criterion.bench_function(&format!("commit {count} offsets"), |b| {
            b.iter(|| {
                next += 1;
                block_on(commit(&manager, &sources, next))
            })
        });
    }
}

criterion_group!(benches, commits);
criterion_main!(benches);
