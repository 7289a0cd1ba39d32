//! Deadlines, on a paused clock.

use std::time::Duration;

use sluicedb_offsets::TransactionError::{NotActive, NotFound, Timeout};
use sluicedb_offsets::TransactionState::{Active, Committed, RolledBack, TimedOut};
use sluicedb_offsets::{
    TransactionConfig, TransactionId, TransactionManager, TransactionResult, TransactionalContext,
};
use tokio::time::advance;

use crate::{assert_fails, contents, manager, manager_with, put, seq};

const SECOND: Duration = Duration::from_secs(1);

/// A transaction with an offset, a write and a savepoint, whose deadline has passed unnoticed.
async fn expired(manager: &TransactionManager) -> TransactionResult<TransactionId> {
    let id = manager.begin_with_timeout(SECOND).await?;
    manager.buffer_offset(&id, "a", seq(1)).await?;
    manager.buffer_writes(&id, put("row", 1)).await?;
    manager.create_savepoint(&id, "s").await?;
    advance(2 * SECOND).await;
    Ok(id)
}

async fn counts(manager: &TransactionManager, id: &TransactionId) -> [usize; 3] {
    let info = manager.get_transaction(id).await.unwrap();
    [
        info.buffered_offset_count,
        info.buffered_write_count,
        info.savepoint_count,
    ]
}

#[tokio::test(start_paused = true)]
async fn the_deadline_is_strict_and_not_extended_by_activity() -> TransactionResult<()> {
    let (manager, _) = manager();
    let id = manager.begin().await?;
    for (elapsed, remaining) in [(30, 30), (60, 0)] {
        advance(30 * SECOND).await;
        manager.buffer_offset(&id, "a", seq(1)).await?;
        let info = manager.get_transaction(&id).await?;
        assert_eq!(
            (info.elapsed, info.remaining_time),
            (elapsed * SECOND, Some(remaining * SECOND))
        );
        assert!(!info.is_timed_out);
    }
    advance(Duration::from_nanos(1)).await;
    let info = manager.get_transaction(&id).await?;
    assert_eq!(
        (info.state, info.remaining_time, info.is_timed_out),
        (TimedOut, None, true)
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_changing_call_finds_the_deadline_and_clears_the_buffer() -> TransactionResult<()> {
    let (manager, store) = manager();
    for which in 0..8 {
        let id = expired(&manager).await?;
        let call = async || match which {
            0 => manager.buffer_offset(&id, "b", seq(1)).await,
            1 => manager.buffer_clear(&id, "b").await,
            2 => manager.buffer_writes(&id, put("b", 1)).await,
            3 => manager.create_savepoint(&id, "t").await.map(drop),
            4 => manager.rollback_to_savepoint(&id, "s").await,
            5 => manager.release_savepoint(&id, "s").await,
            6 => manager.rollback(&id).await,
            _ => manager.commit(&id).await,
        };
        assert_fails!(call().await, Timeout(named) if named == id);
        assert_fails!(call().await, NotActive(_, TimedOut));
        assert_eq!(counts(&manager, &id).await, [0; 3]);
    }
    assert_eq!(contents(&*store), "");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_other_call_applies_the_deadline_too() -> TransactionResult<()> {
    let (manager, _) = manager();
    for which in 0..5 {
        let id = expired(&manager).await?;
        match which {
            0 => assert_eq!(manager.list_active().await, []),
            1 => assert_eq!(manager.get_state(&id).await?, TimedOut),
            2 => assert_eq!(counts(&manager, &id).await, [0; 3]),
            3 => manager.set_metadata(&id, "key", "value").await?,
            _ => assert_eq!(manager.get_metadata(&id, "key").await?, None),
        }
        assert_eq!(manager.check_timeouts().await, []);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn check_timeouts_reports_each_transaction_once() -> TransactionResult<()> {
    let (manager, _) = manager();
    let endless = manager.begin_with_timeout(Duration::MAX).await?;
    let done = manager.begin().await?;
    manager.commit(&done).await?;
    let context = TransactionalContext::with_timeout(&manager, SECOND).await?;
    advance(2 * SECOND).await;
    assert_eq!(manager.check_timeouts().await, [context.id()]);
    advance(100_000_000 * SECOND).await;
    assert_eq!(manager.check_timeouts().await, []);
    assert_eq!(manager.get_state(&endless).await?, Active);
    let info = manager.get_transaction(&done).await?;
    assert_eq!((info.state, info.is_timed_out), (Committed, false));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn without_auto_rollback_the_buffer_stays_until_a_rollback() -> TransactionResult<()> {
    let (manager, _) =
        manager_with(TransactionConfig::default().with_auto_rollback_on_timeout(false));
    let id = expired(&manager).await?;
    assert_fails!(manager.commit(&id).await, Timeout(_));
    assert_fails!(manager.commit(&id).await, NotActive(_, TimedOut));
    assert_eq!(counts(&manager, &id).await, [1; 3]);
    manager.rollback(&id).await?;
    assert_eq!(counts(&manager, &id).await, [0; 3]);

    let unnoticed = expired(&manager).await?;
    manager.rollback(&unnoticed).await?;
    assert_eq!(manager.get_state(&unnoticed).await?, RolledBack);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn cleanup_counts_from_the_end_and_finds_the_expired() -> TransactionResult<()> {
    let (manager, _) = manager();
    let (long, active) = (manager.begin().await?, manager.begin().await?);
    let forgotten = manager.begin_with_timeout(SECOND).await?;
    advance(30 * SECOND).await;
    manager.commit(&long).await?;
    assert_eq!(manager.cleanup(Duration::MAX).await, 0);
    assert_eq!(manager.cleanup(10 * SECOND).await, 1);
    assert_fails!(manager.get_state(&forgotten).await, NotFound(_));
    advance(10 * SECOND).await;
    assert_eq!(manager.cleanup(10 * SECOND).await, 1);
    assert_eq!(manager.cleanup(Duration::ZERO).await, 0);
    assert_eq!(manager.list_active().await, [active]);
    Ok(())
}
