//! A transaction tied to a scope.

use std::time::Duration;

use sluicedb_store::Batch;

use crate::{Offset, Savepoint, TransactionId, TransactionManager, TransactionResult};

/// A transaction that rolls back when it is dropped uncommitted, at once and without a runtime.
#[derive(Debug)]
#[must_use = "dropping the context rolls its transaction back"]
pub struct TransactionalContext<'a> {
    manager: &'a TransactionManager,
    id: TransactionId,
}

impl<'a> TransactionalContext<'a> {
    /// Begins a transaction with the manager's timeout.
    pub async fn new(manager: &'a TransactionManager) -> TransactionResult<Self> {
        Self::with_timeout(manager, manager.config().timeout).await
    }

    /// Begins a transaction with a timeout of its own.
    pub async fn with_timeout(
        manager: &'a TransactionManager,
        timeout: Duration,
    ) -> TransactionResult<Self> {
        let id = manager.begin_with_timeout(timeout).await?;
        Ok(Self { manager, id })
    }

    /// The transaction's id, for calls on the manager.
    pub fn id(&self) -> TransactionId {
        self.id
    }

    /// See [`TransactionManager::buffer_offset`].
    pub async fn buffer_offset(
        &self,
        source: impl Into<String>,
        offset: Offset,
    ) -> TransactionResult<()> {
        self.manager.buffer_offset(&self.id, source, offset).await
    }

    /// See [`TransactionManager::buffer_clear`].
    pub async fn buffer_clear(&self, source: impl Into<String>) -> TransactionResult<()> {
        self.manager.buffer_clear(&self.id, source).await
    }

    /// See [`TransactionManager::buffer_writes`].
    pub async fn buffer_writes(&self, writes: Batch) -> TransactionResult<()> {
        self.manager.buffer_writes(&self.id, writes).await
    }

    /// See [`TransactionManager::create_savepoint`].
    pub async fn savepoint(&self, name: impl Into<String>) -> TransactionResult<Savepoint> {
        self.manager.create_savepoint(&self.id, name).await
    }

    /// See [`TransactionManager::rollback_to_savepoint`].
    pub async fn rollback_to(&self, name: &str) -> TransactionResult<()> {
        self.manager.rollback_to_savepoint(&self.id, name).await
    }

    /// See [`TransactionManager::release_savepoint`].
    pub async fn release(&self, name: &str) -> TransactionResult<()> {
        self.manager.release_savepoint(&self.id, name).await
    }

    /// See [`TransactionManager::commit`]. If the store refuses, the transaction is rolled back.
    pub async fn commit(self) -> TransactionResult<()> {
        self.manager.commit(&self.id).await
    }

    /// See [`TransactionManager::rollback`].
    pub async fn rollback(self) -> TransactionResult<()> {
        self.manager.rollback(&self.id).await
    }
}

impl Drop for TransactionalContext<'_> {
    fn drop(&mut self) {
        self.manager.abandon(&self.id);
    }
}
