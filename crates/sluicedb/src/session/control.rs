//! Where transactions begin and end, by PostgreSQL's rules.

use std::sync::Arc;

use sluicedb_catalog::ROOT_ID;
use sluicedb_runtime::{Committed, Transaction};

use super::Session;
use super::block::{Block, Guard, Mark};
use crate::backend::Backend;
use crate::{Done, Error, ErrorKind, Result, TransactionStatus};

const NO_TRANSACTION: &str = "there is no transaction in progress";

impl Session {
    pub(crate) fn status(&self) -> TransactionStatus {
        match &self.block {
            None => TransactionStatus::Idle,
            Some(block) if block.is_aborted() => TransactionStatus::Aborted,
            Some(_) => TransactionStatus::Active,
        }
    }

    pub(super) fn aborting_on_error<T>(
        &mut self,
        statement: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outcome = statement(self);
        if let (Err(_), Some(block)) = (&outcome, &self.block) {
            block.failure.set();
        }
        outcome
    }

    /// Runs a statement that writes: in the open block, or else as a transaction of its own.
    pub(super) fn change<T>(
        &mut self,
        statement: impl Fn(&Arc<Backend>, &mut Transaction) -> Result<(Done, T)>,
    ) -> Result<(Done, T)> {
        self.check_active()?;
        self.check_writable()?;
        let author = self.settings.user().unwrap_or(ROOT_ID);
        let statement = |backend: &Arc<Backend>, transaction: &mut Transaction| {
            transaction.set_author(author);
            statement(backend, transaction)
        };
        let (backend, engine) = (&self.backend, &self.backend.engine);
        if let Some(block) = &mut self.block {
            return block.run(engine, |transaction| statement(backend, transaction));
        }
        let attempt = |begun: sluicedb_runtime::Result<Transaction>| {
            let mut transaction = begun.map_err(Error::of_engine)?;
            transaction.savepoint();
            let outcome = statement(backend, &mut transaction)?;
            Ok((outcome, transaction.commit().map_err(Error::of_engine)?))
        };
        let ((done, rest), committed) =
            attempt(engine.begin()).or_else(|error: Error| match error.is_retryable() {
                true => attempt(engine.begin_alone()),
                false => Err(error),
            })?;
        Ok((self.report_commit(done, committed), rest))
    }

    pub(super) fn is_read_only(&self) -> bool {
        let of_block = self.block.as_ref().map(|block| block.is_read_only);
        of_block.unwrap_or_else(|| self.settings.is_read_only_by_default())
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        let message = "cannot write in a read-only transaction";
        match self.is_read_only() {
            true => Err(Error::new(ErrorKind::ReadOnly, message)),
            false => Ok(()),
        }
    }

    /// Runs a statement that only looks: in the open block, or else at the newest commit.
    pub(super) fn inspect<T>(
        &mut self,
        statement: impl FnOnce(&Arc<Backend>, &mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let (backend, engine) = (&self.backend, &self.backend.engine);
        match &mut self.block {
            Some(block) => block.run(engine, |transaction| statement(backend, transaction)),
            None => statement(backend, &mut engine.begin().map_err(Error::of_engine)?),
        }
    }

    fn report_commit(&mut self, mut done: Done, committed: Committed) -> Done {
        self.seen_version = self.seen_version.max(committed.version.unwrap_or(0));
        done.version = committed.version;
        done.latency = committed.version.map(|_| committed.latency);
        done.warnings.extend(committed.notes);
        if committed.version.is_some() {
            done.warnings.extend(self.backend.archives.sweep_if_due());
        }
        done
    }

    pub(super) fn refuse_in_block(&self, statement: &str) -> Result<()> {
        match self.block {
            Some(_) => Err(Error::invalid(format_args!(
                "{statement} cannot run inside a transaction block"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn begin(&mut self, read_only: Option<bool>) -> Done {
        let warning = (self.block.as_ref()).map(|_| "there is already a transaction in progress");
        let is_read_only = read_only.unwrap_or_else(|| self.is_read_only());
        self.block.get_or_insert_default().is_read_only |= is_read_only;
        Done::new("BEGIN", warning.into_iter().map(str::to_owned).collect())
    }

    pub(super) fn commit(&mut self) -> Result<Done> {
        let Some(block) = self.block.take() else {
            return Ok(Done::new("COMMIT", vec![NO_TRANSACTION.to_owned()]));
        };
        if block.is_aborted() {
            return Err(rolled_back());
        }
        let done = Done::new("COMMIT", Vec::new());
        let settings = block.settings.clone();
        let committed = block.into_transaction().map(Transaction::commit);
        let committed = committed
            .transpose()
            .map_err(Error::of_engine)?
            .unwrap_or_default();
        if let Some(changed) = settings {
            self.settings = changed.kept;
        }
        Ok(self.report_commit(done, committed))
    }

    pub(super) fn rollback(&mut self) -> Done {
        let warning = self.block.take().is_none().then_some(NO_TRANSACTION);
        Done::new("ROLLBACK", warning.into_iter().map(str::to_owned).collect())
    }

    pub(super) fn savepoint(&mut self, name: &str) -> Result<Done> {
        let block = self.block_for("SAVEPOINT")?;
        block.savepoint(Mark::Named(name.to_owned()));
        Ok(Done::new("SAVEPOINT", Vec::new()))
    }

    pub(super) fn release(&mut self, name: &str) -> Result<Done> {
        let block = self.block_for("RELEASE SAVEPOINT")?;
        block.release(named(block, name)?);
        Ok(Done::new("RELEASE", Vec::new()))
    }

    pub(super) fn rollback_to(&mut self, name: &str) -> Result<Done> {
        let block = self.block_for("ROLLBACK TO SAVEPOINT")?;
        block.rollback_to(named(block, name)?);
        Ok(Done::new("ROLLBACK", Vec::new()))
    }

    fn block_for(&mut self, statement: &str) -> Result<&mut Block> {
        self.block.as_mut().ok_or_else(|| {
            Error::invalid(format_args!(
                "{statement} can only be used in transaction blocks"
            ))
        })
    }

    pub(crate) fn begin_guarded(&mut self, guard: Guard) -> Result<()> {
        match &mut self.block {
            Some(block) => {
                block.check_active()?;
                block.savepoint(Mark::Guard(guard));
            }
            none => {
                let block = none.insert(Block::default());
                block.guard = Some(guard);
                block.is_read_only = self.settings.is_read_only_by_default();
            }
        }
        Ok(())
    }

    pub(crate) fn commit_guarded(&mut self, guard: Guard) -> Result<Done> {
        let ended = || Error::invalid("the transaction has already been ended by a statement");
        let block = self.block.as_mut().ok_or_else(ended)?;
        if block.guard == Some(guard) {
            return self.commit();
        }
        let index = block.find(&Mark::Guard(guard)).ok_or_else(ended)?;
        if block.is_aborted() {
            self.rollback_guarded(guard);
            return Err(rolled_back());
        }
        block.release(index);
        Ok(Done::new("RELEASE", Vec::new()))
    }

    /// Does nothing if the guard's transaction has ended.
    pub(crate) fn rollback_guarded(&mut self, guard: Guard) {
        self.block.take_if(|block| block.guard == Some(guard));
        if let Some(block) = &mut self.block
            && let Some(index) = block.find(&Mark::Guard(guard))
        {
            block.rollback_to(index);
            block.release(index);
        }
    }
}

fn named(block: &Block, name: &str) -> Result<usize> {
    (block.find(&Mark::Named(name.to_owned())))
        .ok_or_else(|| Error::invalid(format_args!("savepoint \"{name}\" does not exist")))
}

fn rolled_back() -> Error {
    Error::new(
        ErrorKind::RolledBack,
        "the transaction was rolled back, not committed, since a statement in it failed",
    )
}
