//! Durable commits of an offset and a write, from one task and from many.

use std::sync::Arc;
use std::time::Instant;

use sluicedb_offsets::{
    Offset, StoreOffsets, TransactionManager, TransactionResult, TransactionalContext,
};
use sluicedb_store::{Batch, FjallStore, Store};
use tempfile::TempDir;
use tokio::runtime::Builder;

use crate::{Result, machine};

const COMMITS_EACH: u64 = 1000;

pub(super) fn run() -> Result {
    println!("\ndurable offset commits, {COMMITS_EACH} from each task; answers checked");
    println!(
        "{:>5}{:>18}{:>16}",
        "tasks", "commits a second", "commits a sync"
    );
    [1, 8, 64].into_iter().try_for_each(run_with)
}

fn run_with(tasks: u64) -> Result {
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    let store = Arc::new(FjallStore::open(&scratch)?);
    let offsets = StoreOffsets::new(store.clone(), "offsets/");
    let manager = Arc::new(TransactionManager::with_default_config(Box::new(
        offsets.clone(),
    )));
    let runtime = Builder::new_multi_thread().build()?;

    let started = Instant::now();
    let running =
        Vec::from_iter((0..tasks).map(|task| runtime.spawn(consume(manager.clone(), task))));
    for task in running {
        runtime.block_on(task)??;
    }
    let wall = started.elapsed();

    let snapshot = store.snapshot()?;
    for task in 0..tasks {
        let offset = offsets.get_at(&snapshot, &task.to_string())?;
        let records = snapshot.prefix(format!("records/{task}/").as_bytes());
        let records = records.collect::<sluicedb_store::Result<Vec<_>>>()?.len() as u64;
        if (offset, records) != (Some(Offset::Sequence(COMMITS_EACH)), COMMITS_EACH) {
            return Err(format!("task {task} has lost commits").into());
        }
    }
    if store.synced_version() != snapshot.version() {
        return Err("a commit was acknowledged before its sync".into());
    }
    // The store syncs once for each version.
    let (commits, syncs) = (
        (tasks * COMMITS_EACH) as f64,
        snapshot.version().get() as f64,
    );
    println!(
        "{tasks:>5}{:>18.0}{:>16.1}",
        commits / wall.as_secs_f64(),
        commits / syncs
    );
    Ok(())
}

async fn consume(manager: Arc<TransactionManager>, task: u64) -> TransactionResult<()> {
    for record in 1..=COMMITS_EACH {
        let mut writes = Batch::new();
        writes.put(format!("records/{task}/{record}"), "done");
        let transaction = TransactionalContext::new(&manager).await?;
        transaction.buffer_writes(writes).await?;
        let offset = Offset::Sequence(record);
        transaction.buffer_offset(task.to_string(), offset).await?;
        transaction.commit().await?;
    }
    Ok(())
}
