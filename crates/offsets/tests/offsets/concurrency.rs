//! Many transactions at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::join_all;
use futures::poll;
use parking_lot::{Condvar, Mutex};
use sluicedb_offsets::TransactionError::{NotActive, Timeout};
use sluicedb_offsets::TransactionState::{Committed, Committing, RolledBack};
use sluicedb_offsets::{
    Offset, OffsetBatch, OffsetResult, OffsetStore, StoreOffsets, TransactionId,
    TransactionManager, TransactionResult, TransactionalContext,
};
use sluicedb_store::{Batch, Bytes, Fault, FaultyStore, FjallStore, KEY_BYTES_MAX, Store};

use crate::{assert_fails, manager, put, seq};

/// Holds commits up, as a slow sync would, until it is opened.
#[derive(Default)]
struct Gate {
    /// Whether a commit has arrived, and whether the gate is open.
    state: Mutex<(bool, bool)>,
    changed: Condvar,
}

impl Gate {
    fn wait_for_arrival(&self) {
        self.changed
            .wait_while(&mut self.state.lock(), |(arrived, _)| !*arrived);
    }

    fn open(&self) {
        self.state.lock().1 = true;
        self.changed.notify_all();
    }
}

struct Gated(StoreOffsets, Arc<Gate>);

impl OffsetStore for Gated {
    fn get(&self, source: &str) -> OffsetResult<Option<Offset>> {
        self.0.get(source)
    }

    fn get_all(&self) -> OffsetResult<HashMap<String, Offset>> {
        self.0.get_all()
    }

    fn commit_batch(&self, batch: OffsetBatch) -> OffsetResult<()> {
        let mut state = self.1.state.lock();
        state.0 = true;
        self.1.changed.notify_all();
        let patience = Duration::from_secs(60);
        self.1
            .changed
            .wait_while_for(&mut state, |(_, open)| !*open, patience);
        assert!(state.1, "nobody could open the gate");
        self.0.commit_batch(batch)
    }

    fn clear_all(&self) -> OffsetResult<()> {
        self.0.clear_all()
    }

    fn accepts_writes(&self) -> bool {
        true
    }
}

fn gated_manager() -> (TransactionManager, Arc<FaultyStore>, Arc<Gate>) {
    let (store, gate) = (Arc::new(FaultyStore::new()), Arc::<Gate>::default());
    let gated = Gated(
        StoreOffsets::new(store.clone(), "offsets/"),
        Arc::clone(&gate),
    );
    (
        TransactionManager::with_default_config(Box::new(gated)),
        store,
        gate,
    )
}

async fn commit_one(manager: &TransactionManager, key: String, n: u64) -> TransactionResult<()> {
    let context = TransactionalContext::new(manager).await?;
    context.buffer_writes(put(key, n)).await?;
    context.buffer_offset("shared", seq(n)).await?;
    context.commit().await
}

/// Holds one commit in the store while 63 more arrive. The runtime has one thread, so this also
/// shows that a sync does not block it.
async fn commit_behind_a_slow_one(key: fn(u64) -> String) -> (Vec<bool>, Arc<FaultyStore>) {
    let (manager, store, gate) = gated_manager();
    let mut commits: Vec<_> = (0..64)
        .map(|n| Box::pin(commit_one(&manager, key(n), n)))
        .collect();
    for commit in &mut commits {
        assert!(poll!(commit).is_pending());
        gate.wait_for_arrival();
    }
    gate.open();
    let outcomes = join_all(commits).await.iter().map(Result::is_ok).collect();
    assert_eq!(manager.offset_store().get("shared").unwrap(), Some(seq(63)));
    (outcomes, store)
}

#[tokio::test]
async fn commits_that_arrive_during_a_sync_share_the_next() {
    let (outcomes, store) = commit_behind_a_slow_one(|n| format!("row/{n}")).await;
    assert_eq!((outcomes, store.sync_count()), (vec![true; 64], 2));
    assert_eq!(
        store.crash().snapshot().unwrap().prefix(b"row/").count(),
        64
    );
}

#[tokio::test]
async fn one_bad_transaction_does_not_fail_its_group() {
    let key = |n| {
        if n == 7 {
            "x".repeat(KEY_BYTES_MAX + 1)
        } else {
            format!("row/{n}")
        }
    };
    let (outcomes, store) = commit_behind_a_slow_one(key).await;
    assert_eq!(outcomes, Vec::from_iter((0..64).map(|n| n != 7)));
    assert_eq!(store.snapshot().unwrap().prefix(b"row/").count(), 63);
}

#[tokio::test(start_paused = true)]
async fn a_commit_under_way_outlives_its_future_and_its_deadline() {
    for (fault, end) in [(None, Committed), (Some(Fault::Refused), RolledBack)] {
        let (manager, store, gate) = gated_manager();
        fault
            .into_iter()
            .for_each(|fault| store.fail_write(0, fault));
        assert!(poll!(Box::pin(commit_one(&manager, "row".to_owned(), 1))).is_pending());
        gate.wait_for_arrival();
        let id = TransactionId::new(1);
        tokio::time::advance(Duration::from_secs(100)).await;
        assert_fails!(manager.rollback(&id).await, NotActive(_, Committing));
        assert_eq!(manager.cleanup(Duration::ZERO).await, 0);

        gate.open();
        commit_one(&manager, "later".to_owned(), 2).await.unwrap();
        assert_eq!(manager.get_state(&id).await.unwrap(), end);
        assert_eq!(
            store.snapshot().unwrap().contains(b"row").unwrap(),
            end == Committed
        );
    }
}

#[test]
fn a_commit_survives_the_shutdown_of_its_runtime() {
    let (manager, _) = manager();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let handle = runtime.handle().clone();
    drop(runtime);
    let _entered = handle.enter();
    block_on(commit_one(&manager, "row".to_owned(), 1)).unwrap();
    assert_eq!(manager.offset_store().get("shared").unwrap(), Some(seq(1)));
}

#[test]
fn plain_threads_commit_side_by_side() {
    let directory = tempfile::tempdir().unwrap();
    let store = Arc::new(FjallStore::open(&directory).unwrap());
    let offsets = StoreOffsets::new(store.clone(), "offsets/");
    let manager = &TransactionManager::with_default_config(Box::new(offsets));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let store = &store;
            scope.spawn(move || {
                for n in 0..25 {
                    let key = format!("row/{thread}/{n}");
                    block_on(commit_one(manager, key.clone(), n)).unwrap();
                    assert!(store.snapshot().unwrap().contains(key.as_bytes()).unwrap());
                }
            });
        }
    });
    assert_eq!(block_on(manager.cleanup(Duration::ZERO)), 200);
}

async fn one_of_a_thousand(
    manager: &TransactionManager,
    n: u64,
    value: Bytes,
) -> TransactionResult<()> {
    let timeout = if n % 5 >= 3 {
        Duration::from_secs(1)
    } else {
        Duration::MAX
    };
    let id = manager.begin_with_timeout(timeout).await?;
    for part in ["a", "b"] {
        let mut writes = Batch::new();
        writes.put(format!("rows/{n}/{part}"), value.clone());
        manager.buffer_writes(&id, writes).await?;
        manager
            .buffer_offset(&id, format!("{n}/{part}"), seq(n))
            .await?;
        tokio::task::yield_now().await;
    }
    tokio::time::sleep(Duration::from_millis(1001 + n % 7)).await;
    match n % 5 {
        0 | 1 => manager.commit(&id).await?,
        2 => manager.rollback(&id).await?,
        3 => assert_fails!(manager.commit(&id).await, Timeout(_)),
        _ => {} // Forgotten, and left to time out unnoticed.
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_thousand_tasks_leave_no_partial_commit_and_no_leak() {
    let directory = tempfile::tempdir().unwrap();
    let store = Arc::new(FjallStore::open(&directory).unwrap());
    let offsets = StoreOffsets::new(store.clone(), "offsets/");
    let manager = Arc::new(TransactionManager::with_default_config(Box::new(
        offsets.clone(),
    )));
    let value: Arc<[u8]> = Arc::from(*b"value");
    let tasks = (0..1000).map(|n| {
        let (manager, store, offsets) = (Arc::clone(&manager), store.clone(), offsets.clone());
        let value = Bytes::from_owner(Arc::clone(&value));
        tokio::spawn(async move {
            one_of_a_thousand(&manager, n, value).await.unwrap();
            // Other commits are under way now, and none may show in part.
            let (snapshot, other) = (store.snapshot().unwrap(), (n + 5) % 1000);
            let rows = snapshot.prefix(format!("rows/{other}/").as_bytes()).count();
            for part in ["a", "b"] {
                let offset = offsets
                    .get_at(&snapshot, &format!("{other}/{part}"))
                    .unwrap();
                assert_eq!(rows, if offset.is_some() { 2 } else { 0 });
            }
        })
    });
    join_all(tasks.collect::<Vec<_>>())
        .await
        .into_iter()
        .for_each(Result::unwrap);

    let committed = (0..1000).filter(|n| n % 5 < 2);
    let expected = committed.flat_map(|n| ["a", "b"].map(|part| (format!("{n}/{part}"), seq(n))));
    assert_eq!(offsets.get_all().unwrap(), expected.collect());
    assert_eq!(store.snapshot().unwrap().prefix(b"rows/").count(), 800);
    assert_eq!(manager.cleanup(Duration::ZERO).await, 1000);
    assert_eq!(Arc::strong_count(&value), 1, "a buffer is still alive");
}
