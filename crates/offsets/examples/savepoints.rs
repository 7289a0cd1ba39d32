//! Commits a result together with its offset, and takes back a record that turns out to be bad.

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use sluicedb_offsets::store::{Batch, MemoryStore, Store};
use sluicedb_offsets::{Offset, StoreOffsets, TransactionManager, TransactionalContext};

async fn consume(records: &[&str]) -> Result<(), Box<dyn Error>> {
    let store = Arc::new(MemoryStore::new());
    let offsets = StoreOffsets::new(store.clone(), "offsets/");
    let manager = TransactionManager::with_default_config(Box::new(offsets));

    let transaction = TransactionalContext::new(&manager).await?;
    for (record, next) in records.iter().zip(1..) {
        transaction.savepoint("record").await?;
        transaction
            .buffer_offset("numbers", Offset::Sequence(next))
            .await?;
        if record.parse::<u64>().is_err() {
            transaction.rollback_to("record").await?;
            break;
        }
        let mut writes = Batch::new();
        writes.put("last", record.to_string());
        transaction.buffer_writes(writes).await?;
        transaction.release("record").await?;
    }
    transaction.commit().await?;

    let (offset, last) = (
        manager.offset_store().get("numbers")?,
        store.snapshot()?.get(b"last")?,
    );
    println!("the last good record is {last:?}; go on from {offset:?}");
    assert_eq!(
        (offset, last),
        (Some(Offset::Sequence(2)), Some("20".into()))
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    block_on(consume(&["1", "20", "oops", "4000"]))
}

/// Any executor will do, even this one.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (
        pin!(future),
        Waker::from(Arc::new(Unpark(thread::current()))),
    );
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}
