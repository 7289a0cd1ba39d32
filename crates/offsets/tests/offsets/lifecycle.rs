//! Transactions, savepoints and contexts when nothing fails.

use std::time::Duration;

use futures::executor::block_on;
use sluicedb_offsets::TransactionError::{
    InvalidOperation, NestingLimitExceeded, NotActive, NotFound, SavepointNotFound,
};
use sluicedb_offsets::TransactionState::{Active, Committed, RolledBack, TimedOut};
use sluicedb_offsets::{
    InMemoryOffsetStore, TransactionConfig, TransactionId, TransactionManager, TransactionResult,
    TransactionalContext,
};
use sluicedb_store::{Batch, Bytes, Store};

use crate::{assert_fails, contents, manager, manager_with, put, seq};

#[tokio::test]
async fn ids_states_and_defaults_are_as_documented() -> TransactionResult<()> {
    let (manager, _) = manager();
    assert_eq!(manager.begin().await?.to_string(), "tx:1");
    assert_eq!(manager.begin().await?.to_string(), "tx:2");
    let states = [Active, Committed, RolledBack, TimedOut].map(|state| state.to_string());
    assert_eq!(states, ["active", "committed", "rolled_back", "timed_out"]);
    let config = manager.config();
    assert_eq!(
        (config.timeout, config.max_nesting_level),
        (Duration::from_secs(60), 10)
    );
    assert!(config.auto_rollback_on_timeout);
    Ok(())
}

#[tokio::test]
async fn offsets_and_writes_commit_as_one_synced_version() -> TransactionResult<()> {
    let (manager, store) = manager();
    manager.offset_store().commit("gone", seq(1))?;
    let id = manager.begin().await?;
    manager.buffer_offset(&id, "a", seq(9)).await?;
    manager.buffer_writes(&id, put("row", 1)).await?;
    manager.buffer_clear(&id, "a").await?;
    manager.buffer_offset(&id, "a", seq(2)).await?;
    manager.buffer_clear(&id, "gone").await?;
    manager.buffer_writes(&id, put("row", 2)).await?;
    let info = manager.get_transaction(&id).await?;
    assert_eq!(
        (
            info.id,
            info.buffered_offset_count,
            info.buffered_write_count
        ),
        (id, 4, 2)
    );
    assert_eq!(manager.offset_store().get("a")?, None);

    manager.commit(&id).await?;
    assert_eq!(manager.get_state(&id).await?, Committed);
    assert_eq!(store.synced_version().get(), 2);
    assert_eq!(
        contents(&store.crash()),
        r#"offsets/a={"sequence":2} row=2"#
    );
    Ok(())
}

#[tokio::test]
async fn writes_reach_the_store_without_a_copy() -> TransactionResult<()> {
    let (manager, store) = manager();
    let block = Bytes::from(vec![1; 4096]);
    let mut writes = Batch::new();
    writes.put("block", block.clone());
    let context = TransactionalContext::new(&manager).await?;
    context.buffer_writes(writes).await?;
    context.commit().await?;
    assert_eq!(
        store
            .snapshot()
            .unwrap()
            .get(b"block")
            .unwrap()
            .unwrap()
            .as_ptr(),
        block.as_ptr()
    );
    Ok(())
}

#[tokio::test]
async fn finished_and_unknown_transactions_refuse_changes() -> TransactionResult<()> {
    let (manager, store) = manager();
    let (empty, undone) = (manager.begin().await?, manager.begin().await?);
    manager.buffer_offset(&undone, "a", seq(1)).await?;
    assert_eq!(manager.list_active().await, [empty, undone]);
    manager.commit(&empty).await?;
    manager.rollback(&undone).await?;
    for (id, end) in [(empty, Committed), (undone, RolledBack)] {
        assert_fails!(manager.commit(&id).await, NotActive(named, state) if (named, state) == (id, end));
        assert_fails!(manager.rollback(&id).await, NotActive(_, state) if state == end);
        assert_fails!(manager.buffer_offset(&id, "a", seq(1)).await, NotActive(..));
        assert_fails!(manager.create_savepoint(&id, "s").await, NotActive(..));
    }
    assert_eq!(manager.list_active().await, []);
    assert_eq!(contents(&*store), "");
    let unknown = TransactionId::new(3);
    assert_fails!(manager.commit(&unknown).await, NotFound(id) if id == unknown);
    assert_fails!(manager.get_state(&unknown).await, NotFound(_));
    Ok(())
}

#[tokio::test]
async fn even_an_empty_commit_publishes_what_is_staged() -> TransactionResult<()> {
    let (manager, store) = manager();
    store.stage(put("row", 1)).unwrap();
    manager.commit(&manager.begin().await?).await?;
    assert_eq!(contents(&store.crash()), "row=1");
    Ok(())
}

#[tokio::test]
async fn the_later_commit_wins() -> TransactionResult<()> {
    let (manager, _) = manager();
    let (first, second) = (manager.begin().await?, manager.begin().await?);
    manager.buffer_offset(&first, "a", seq(1)).await?;
    manager.buffer_offset(&second, "a", seq(2)).await?;
    manager.commit(&second).await?;
    manager.commit(&first).await?;
    assert_eq!(manager.offset_store().get("a")?, Some(seq(1)));
    Ok(())
}

#[tokio::test]
async fn a_store_of_offsets_only_refuses_writes_at_once() -> TransactionResult<()> {
    let manager = TransactionManager::with_default_config(Box::new(InMemoryOffsetStore::new()));
    let id = manager.begin().await?;
    assert_fails!(
        manager.buffer_writes(&id, put("row", 1)).await,
        InvalidOperation(_)
    );
    manager.commit(&id).await
}

#[tokio::test]
async fn a_savepoint_rolls_back_offsets_and_writes_but_not_metadata() -> TransactionResult<()> {
    let (manager, store) = manager();
    let context = TransactionalContext::new(&manager).await?;
    let id = context.id();
    context.buffer_offset("a", seq(1)).await?;
    context.buffer_writes(put("kept", 1)).await?;
    let savepoint = context.savepoint("s").await?;
    assert_eq!((savepoint.name.as_str(), savepoint.buffer_index), ("s", 2));
    context.buffer_clear("a").await?;
    context.buffer_writes(put("undone", 1)).await?;
    manager.set_metadata(&id, "user", "123").await?;
    context.rollback_to("s").await?;
    context.release("s").await?;
    context.commit().await?;

    assert_eq!(contents(&*store), r#"kept=1 offsets/a={"sequence":1}"#);
    assert_eq!(
        manager.get_metadata(&id, "user").await?.as_deref(),
        Some("123")
    );
    assert_eq!(manager.get_metadata(&id, "late").await?, None);
    manager.set_metadata(&id, "late", "yes").await?;
    assert_eq!(
        manager.get_metadata(&id, "late").await?.as_deref(),
        Some("yes")
    );
    Ok(())
}

#[tokio::test]
async fn savepoints_follow_sql() -> TransactionResult<()> {
    let (manager, _) = manager_with(TransactionConfig::default().with_max_nesting_level(4));
    let id = manager.begin().await?;
    let counts = async || {
        let info = manager.get_transaction(&id).await.unwrap();
        (info.buffered_offset_count, info.savepoint_count)
    };
    for name in ["x", "y", "x", "z"] {
        manager.create_savepoint(&id, name).await?;
        manager.buffer_offset(&id, name, seq(1)).await?;
    }
    assert_fails!(
        manager.create_savepoint(&id, "fifth").await,
        NestingLimitExceeded(4)
    );
    for _ in 0..2 {
        manager.rollback_to_savepoint(&id, "x").await?;
        assert_eq!(counts().await, (2, 3));
    }
    assert_fails!(manager.rollback_to_savepoint(&id, "z").await, SavepointNotFound(name) if name == "z");
    assert_fails!(
        manager.release_savepoint(&id, "z").await,
        SavepointNotFound(_)
    );
    manager.release_savepoint(&id, "y").await?;
    assert_eq!(counts().await, (2, 1));
    manager.rollback_to_savepoint(&id, "x").await?;
    assert_eq!(counts().await, (0, 1));
    Ok(())
}

#[test]
fn dropping_a_context_rolls_back_without_a_runtime() -> TransactionResult<()> {
    let (manager, store) = manager();
    let context = block_on(TransactionalContext::new(&manager))?;
    let id = context.id();
    block_on(context.buffer_offset("a", seq(1)))?;
    drop(context);
    assert_eq!(block_on(manager.get_state(&id))?, RolledBack);
    block_on(block_on(TransactionalContext::new(&manager))?.rollback())?;
    assert_eq!(contents(&*store), "");
    Ok(())
}

#[test]
fn a_plain_thread_commits_without_a_deadline_and_leaves_nothing_behind() -> TransactionResult<()> {
    let (manager, store) = manager_with(TransactionConfig::default().with_timeout(Duration::MAX));
    for round in 1..=100 {
        block_on(async {
            let id = manager.begin().await?;
            manager.buffer_offset(&id, "a", seq(round)).await?;
            manager.commit(&id).await?;
            assert_eq!(manager.cleanup(Duration::ZERO).await, 1);
            assert_fails!(manager.get_state(&id).await, NotFound(_));
            TransactionResult::Ok(())
        })?;
    }
    assert_eq!(contents(&*store), r#"offsets/a={"sequence":100}"#);
    Ok(())
}
