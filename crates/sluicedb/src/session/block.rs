//! A transaction block: from `BEGIN` to its end, with its savepoints.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sluicedb_catalog::Catalog;
use sluicedb_runtime::{Engine, Savepoint, Transaction};

use super::configure::Changed;
use crate::{Error, ErrorKind, Result};

/// Whether a block is aborted. A query that fails while it is read sets it too.
#[derive(Clone, Default)]
pub(crate) struct Failure(Arc<AtomicBool>);

impl Failure {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Names the block or savepoint that a transaction guard began, so that it never ends another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Guard(u64);

impl Guard {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Mark {
    Named(String),
    Guard(Guard),
}

#[derive(Default)]
pub(super) struct Block {
    pub(super) is_read_only: bool,
    pub(super) guard: Option<Guard>,
    pub(super) failure: Failure,
    pub(super) settings: Option<Changed>,
    /// Stays set if a statement panics, which may have left half of its writes.
    is_in_statement: bool,
    /// Oldest first. They have no position until there is a transaction.
    savepoints: Vec<(Mark, Option<Savepoint>, Option<Changed>)>,
    /// None until the first statement takes the snapshot.
    transaction: Option<Transaction>,
}

impl Block {
    pub(super) fn is_aborted(&self) -> bool {
        self.is_in_statement || self.failure.0.load(Ordering::Relaxed)
    }

    pub(super) fn check_active(&self) -> Result<()> {
        if self.is_aborted() {
            return Err(Error::new(
                ErrorKind::Aborted,
                "the transaction is aborted, since a statement in it failed; statements are ignored until ROLLBACK",
            ));
        }
        Ok(())
    }

    pub(super) fn transaction(&self) -> Option<&Transaction> {
        self.transaction.as_ref()
    }

    pub(super) fn has_snapshot(&self) -> bool {
        self.transaction.is_some()
    }

    pub(super) fn has_changes(&self) -> bool {
        self.transaction
            .as_ref()
            .is_some_and(Transaction::has_changes)
    }

    pub(super) fn catalog(&self) -> Option<Arc<Catalog>> {
        self.transaction.as_ref().map(Transaction::catalog)
    }

    /// Runs one statement, which leaves no trace if it fails.
    pub(super) fn run<T>(
        &mut self,
        engine: &Engine,
        statement: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        self.check_active()?;
        let transaction = match &mut self.transaction {
            Some(transaction) => transaction,
            none => {
                let transaction = none.insert(engine.begin().map_err(Error::of_engine)?);
                for (_, position, _) in &mut self.savepoints {
                    *position = Some(transaction.savepoint());
                }
                transaction
            }
        };
        let start = transaction.savepoint();
        self.is_in_statement = true;
        let outcome = statement(transaction);
        if outcome.is_err() {
            transaction.rollback_to(&start);
        }
        self.is_in_statement = false;
        outcome
    }

    pub(super) fn savepoint(&mut self, mark: Mark) {
        let position = self.transaction.as_mut().map(|open| open.savepoint());
        self.savepoints
            .push((mark, position, self.settings.clone()));
    }

    /// The newest savepoint with this mark.
    pub(super) fn find(&self, mark: &Mark) -> Option<usize> {
        self.savepoints
            .iter()
            .rposition(|(found, ..)| found == mark)
    }

    /// Forgets a savepoint and those after it.
    pub(super) fn release(&mut self, index: usize) {
        self.savepoints.truncate(index);
    }

    /// Undoes all since a savepoint, which is kept.
    pub(super) fn rollback_to(&mut self, index: usize) {
        self.release(index + 1);
        self.settings.clone_from(&self.savepoints[index].2);
        if let (Some(transaction), (_, Some(position), _)) =
            (&mut self.transaction, &self.savepoints[index])
        {
            transaction.rollback_to(position);
        }
        // Results that are still being read keep the old flag, and so can't abort what follows.
        self.failure = Failure::default();
        self.is_in_statement = false;
    }

    pub(super) fn into_transaction(self) -> Option<Transaction> {
        self.transaction
    }
}
