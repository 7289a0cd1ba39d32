//! Commits that the store fails.

use std::collections::HashMap;

use sluicedb_offsets::TransactionError::{self, LockError, NotActive};
use sluicedb_offsets::TransactionState::{Active, InDoubt, RolledBack};
use sluicedb_offsets::{
    Offset, OffsetBatch, OffsetError, OffsetResult, OffsetStore, TransactionManager,
    TransactionResult, TransactionalContext,
};
use sluicedb_store::Fault;

use crate::{assert_fails, contents, manager, put, seq};

const BOTH: &str = r#"offsets/a={"sequence":1} row=1"#;

#[tokio::test]
async fn a_refused_commit_stays_active_with_its_buffer() -> TransactionResult<()> {
    let (manager, store) = manager();
    let id = manager.begin().await?;
    manager.buffer_offset(&id, "a", seq(1)).await?;
    manager.buffer_writes(&id, put("row", 1)).await?;
    manager.create_savepoint(&id, "s").await?;
    manager.buffer_writes(&id, put("row", 2)).await?;
    store.fail_write(0, Fault::Refused);
    assert_fails!(
        manager.commit(&id).await,
        TransactionError::OffsetError(OffsetError::Store(_))
    );
    assert_eq!(
        (manager.get_state(&id).await?, contents(&*store)),
        (Active, String::new())
    );
    manager.rollback_to_savepoint(&id, "s").await?;
    manager.commit(&id).await?;
    assert_eq!(contents(&*store), BOTH);
    Ok(())
}

#[tokio::test]
async fn a_refused_commit_of_a_context_rolls_back() -> TransactionResult<()> {
    let (manager, store) = manager();
    let context = TransactionalContext::new(&manager).await?;
    let id = context.id();
    context.buffer_offset("a", seq(1)).await?;
    store.fail_write(0, Fault::Refused);
    assert_fails!(context.commit().await, TransactionError::OffsetError(_));
    assert_eq!(manager.get_state(&id).await?, RolledBack);
    Ok(())
}

#[tokio::test]
async fn a_failed_sync_leaves_all_or_nothing_and_claims_neither() -> TransactionResult<()> {
    for (fault, after_crash) in [(Fault::Lost, ""), (Fault::Unacknowledged, BOTH)] {
        let (manager, store) = manager();
        let id = manager.begin().await?;
        manager.buffer_offset(&id, "a", seq(1)).await?;
        manager.buffer_writes(&id, put("row", 1)).await?;
        store.fail_write(0, fault);
        assert_fails!(
            manager.commit(&id).await,
            TransactionError::OffsetError(OffsetError::OutcomeUnknown(_))
        );
        assert_fails!(manager.rollback(&id).await, NotActive(_, InDoubt));
        assert_eq!(contents(&store.crash()), after_crash);
    }
    Ok(())
}

/// Someone else's store, which fails by the name of the source.
struct Temperamental;

impl OffsetStore for Temperamental {
    fn get(&self, _: &str) -> OffsetResult<Option<Offset>> {
        Ok(None)
    }

    fn get_all(&self) -> OffsetResult<HashMap<String, Offset>> {
        Ok(HashMap::new())
    }

    fn commit_batch(&self, batch: OffsetBatch) -> OffsetResult<()> {
        assert!(!batch.offsets.contains_key("panic"), "as asked");
        Err(OffsetError::Lock("busy".to_owned()))
    }

    fn clear_all(&self) -> OffsetResult<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_store_that_panics_or_is_busy_does_not_wedge_the_manager() -> TransactionResult<()> {
    let manager = TransactionManager::with_default_config(Box::new(Temperamental));
    let (first, second) = (manager.begin().await?, manager.begin().await?);
    manager.buffer_offset(&first, "panic", seq(1)).await?;
    manager.buffer_offset(&second, "busy", seq(1)).await?;
    assert_fails!(
        manager.commit(&first).await,
        TransactionError::OffsetError(_)
    );
    assert_fails!(manager.commit(&second).await, LockError(text) if text == "busy");
    assert_eq!(manager.get_state(&first).await?, InDoubt);
    assert_eq!(manager.get_state(&second).await?, Active);
    Ok(())
}
