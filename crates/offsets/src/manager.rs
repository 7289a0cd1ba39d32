//! Begins, tracks and ends transactions.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sluicedb_store::Batch;

use crate::group_commit::Shared;
use crate::transaction::{Buffered, Transaction};
use crate::{
    Offset, OffsetError, OffsetStore, Savepoint, TransactionConfig, TransactionError,
    TransactionId, TransactionInfo, TransactionResult, TransactionState,
};

/// Buffers offsets and writes in transactions, and commits each all or not at all.
///
/// Transactions never conflict: where two set the same source or key, the later commit wins.
///
/// No timer runs. Every call on a transaction applies its deadline first: a call that would change
/// it and finds the deadline passed gets [`TransactionError::Timeout`], and later ones get
/// [`TransactionError::NotActive`]. Finished transactions are remembered until
/// [`cleanup`](Self::cleanup).
pub struct TransactionManager {
    shared: Arc<Shared>,
    config: TransactionConfig,
    next_id: AtomicU64,
}

impl TransactionManager {
    /// A manager that commits to `offset_store`.
    pub fn new(offset_store: Box<dyn OffsetStore>, config: TransactionConfig) -> Self {
        Self {
            shared: Shared::new(offset_store),
            config,
            next_id: AtomicU64::new(1),
        }
    }

    /// A manager with [`TransactionConfig::default`].
    pub fn with_default_config(offset_store: Box<dyn OffsetStore>) -> Self {
        Self::new(offset_store, TransactionConfig::default())
    }

    /// The configuration in use.
    pub fn config(&self) -> &TransactionConfig {
        &self.config
    }

    /// The store, for reading committed offsets.
    pub fn offset_store(&self) -> &dyn OffsetStore {
        &*self.shared.store
    }

    /// Begins a transaction with the configured timeout.
    pub async fn begin(&self) -> TransactionResult<TransactionId> {
        self.begin_with_timeout(self.config.timeout).await
    }

    /// Begins a transaction that times out once more than `timeout` has passed, however active it
    /// is. With [`Duration::MAX`] it never does.
    pub async fn begin_with_timeout(&self, timeout: Duration) -> TransactionResult<TransactionId> {
        let id = TransactionId::new(self.next_id.fetch_add(1, Ordering::Relaxed));
        let transaction = Transaction::begin(id, timeout, self.config.auto_rollback_on_timeout);
        self.shared.transactions.lock().insert(id, transaction);
        Ok(id)
    }

    /// Buffers an offset for `source`. The last one buffered wins, even if it is a step back.
    pub async fn buffer_offset(
        &self,
        id: &TransactionId,
        source: impl Into<String>,
        offset: Offset,
    ) -> TransactionResult<()> {
        let entry = Buffered::Offset(source.into(), Some(offset));
        self.change(id, |transaction| transaction.push(entry))
    }

    /// Buffers the removal of the offset of `source`.
    pub async fn buffer_clear(
        &self,
        id: &TransactionId,
        source: impl Into<String>,
    ) -> TransactionResult<()> {
        let entry = Buffered::Offset(source.into(), None);
        self.change(id, |transaction| transaction.push(entry))
    }

    /// Buffers writes of your own, which commit in the same store batch as the offsets and roll
    /// back with them. They are not copied.
    ///
    /// This needs a store that [accepts writes](OffsetStore::accepts_writes), such as
    /// [`StoreOffsets`](crate::StoreOffsets).
    pub async fn buffer_writes(&self, id: &TransactionId, writes: Batch) -> TransactionResult<()> {
        // An appended batch is shared by its clones, and a commit clones it.
        let mut shared = Batch::new();
        shared.append(writes);
        let accepted = self.shared.store.accepts_writes();
        self.change(id, |transaction| {
            if accepted {
                return transaction.push(Buffered::Writes(shared));
            }
            transaction.require_active()?;
            Err(TransactionError::InvalidOperation(format!(
                "transaction {id} cannot buffer writes: its offset store holds offsets only; use StoreOffsets"
            )))
        })
    }

    /// Stores all that is buffered, or none of it.
    ///
    /// If the store refuses, the transaction stays active with its buffer, for a retry or a
    /// rollback. After [`OffsetError::OutcomeUnknown`] it is [`TransactionState::InDoubt`].
    /// Once polled, the commit runs to its end even if the future is dropped.
    ///
    /// Concurrent commits share one write and one sync. Inside a tokio runtime that write runs on
    /// the blocking pool; anywhere else it may run on the calling thread.
    pub async fn commit(&self, id: &TransactionId) -> TransactionResult<()> {
        let batch = self.change(id, Transaction::start_commit)?;
        let outcome = self.shared.commit(*id, batch).await;
        outcome.map_err(|error| match error {
            OffsetError::Lock(message) => TransactionError::LockError(message),
            error => error.into(),
        })
    }

    /// Discards all that is buffered and ends the transaction.
    ///
    /// Without automatic rollback, this also works on one that has timed out.
    pub async fn rollback(&self, id: &TransactionId) -> TransactionResult<()> {
        self.change(id, Transaction::rollback)
    }

    /// Marks the present end of the buffer. As in SQL, names may repeat and the newest is meant.
    pub async fn create_savepoint(
        &self,
        id: &TransactionId,
        name: impl Into<String>,
    ) -> TransactionResult<Savepoint> {
        let (name, limit) = (name.into(), self.config.max_nesting_level);
        self.change(id, |transaction| transaction.create_savepoint(name, limit))
    }

    /// Discards the offsets, writes and savepoints that came after a savepoint, which itself stays.
    pub async fn rollback_to_savepoint(
        &self,
        id: &TransactionId,
        name: &str,
    ) -> TransactionResult<()> {
        self.change(id, |transaction| transaction.rollback_to_savepoint(name))
    }

    /// Forgets a savepoint and all later ones, and keeps the buffer.
    pub async fn release_savepoint(&self, id: &TransactionId, name: &str) -> TransactionResult<()> {
        self.change(id, |transaction| transaction.release_savepoint(name))
    }

    /// Labels a transaction in any state. Metadata is never stored, and savepoints leave it alone.
    pub async fn set_metadata(
        &self,
        id: &TransactionId,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> TransactionResult<()> {
        let (key, value) = (key.into(), value.into());
        self.in_any_state(id, |transaction| {
            _ = transaction.metadata.insert(key, value)
        })
    }

    /// Reads a label of a transaction in any state.
    pub async fn get_metadata(
        &self,
        id: &TransactionId,
        key: &str,
    ) -> TransactionResult<Option<String>> {
        self.in_any_state(id, |transaction| transaction.metadata.get(key).cloned())
    }

    /// The state of a transaction.
    pub async fn get_state(&self, id: &TransactionId) -> TransactionResult<TransactionState> {
        self.in_any_state(id, |transaction| transaction.state())
    }

    /// The state, sizes and times of a transaction.
    pub async fn get_transaction(&self, id: &TransactionId) -> TransactionResult<TransactionInfo> {
        self.in_any_state(id, |transaction| transaction.info())
    }

    /// The active transactions, oldest first.
    pub async fn list_active(&self) -> Vec<TransactionId> {
        self.select(|transaction| {
            transaction.apply_deadline();
            transaction.state() == TransactionState::Active
        })
    }

    /// Applies every deadline, and returns the transactions that this call found timed out.
    pub async fn check_timeouts(&self) -> Vec<TransactionId> {
        self.select(Transaction::apply_deadline)
    }

    /// Forgets the transactions that ended at least `age` ago, and returns their number.
    ///
    /// One that timed out ended at its deadline, whether or not anybody noticed.
    pub async fn cleanup(&self, age: Duration) -> usize {
        let mut transactions = self.shared.transactions.lock();
        let before = transactions.len();
        transactions.retain(|_, transaction| {
            transaction.apply_deadline();
            !transaction.ended_at_least(age)
        });
        before - transactions.len()
    }

    pub(crate) fn abandon(&self, id: &TransactionId) {
        if let Some(transaction) = self.shared.transactions.lock().get_mut(id) {
            transaction.abandon();
        }
    }

    fn change<T>(
        &self,
        id: &TransactionId,
        call: impl FnOnce(&mut Transaction) -> TransactionResult<T>,
    ) -> TransactionResult<T> {
        let mut transactions = self.shared.transactions.lock();
        call(
            transactions
                .get_mut(id)
                .ok_or(TransactionError::NotFound(*id))?,
        )
    }

    fn in_any_state<T>(
        &self,
        id: &TransactionId,
        call: impl FnOnce(&mut Transaction) -> T,
    ) -> TransactionResult<T> {
        self.change(id, |transaction| {
            transaction.apply_deadline();
            Ok(call(transaction))
        })
    }

    fn select(&self, wanted: impl Fn(&mut Transaction) -> bool) -> Vec<TransactionId> {
        let mut transactions = self.shared.transactions.lock();
        let all = transactions.iter_mut();
        all.filter_map(|(id, transaction)| wanted(transaction).then_some(*id))
            .collect()
    }
}

impl fmt::Debug for TransactionManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionManager")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
