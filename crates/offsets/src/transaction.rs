//! The rules of one transaction, free of locks and I/O.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use sluicedb_store::Batch;
use tokio::time::Instant;

use crate::TransactionState::{Active, Committed, Committing, InDoubt, RolledBack, TimedOut};
use crate::{
    Offset, OffsetBatch, OffsetError, OffsetResult, Savepoint, TransactionError, TransactionId,
    TransactionInfo, TransactionResult, TransactionState,
};

pub(crate) type Transactions = BTreeMap<TransactionId, Transaction>;

pub(crate) enum Buffered {
    /// `None` clears the source.
    Offset(String, Option<Offset>),
    Writes(Batch),
}

pub(crate) struct Transaction {
    id: TransactionId,
    state: TransactionState,
    began: Instant,
    ended: Option<Instant>,
    timeout: Duration,
    auto_rollback: bool,
    timed_out: bool,
    /// Its context is gone, so nobody is left to retry a commit that fails.
    abandoned: bool,
    buffer: Vec<Buffered>,
    savepoints: Vec<Savepoint>,
    pub(crate) metadata: HashMap<String, String>,
}

impl Transaction {
    pub(crate) fn begin(id: TransactionId, timeout: Duration, auto_rollback: bool) -> Self {
        Self {
            id,
            state: Active,
            began: Instant::now(),
            ended: None,
            timeout,
            auto_rollback,
            timed_out: false,
            abandoned: false,
            buffer: Vec::new(),
            savepoints: Vec::new(),
            metadata: HashMap::new(),
        }
    }

    pub(crate) fn state(&self) -> TransactionState {
        self.state
    }

    /// Returns whether this call is the one that found the deadline passed.
    pub(crate) fn apply_deadline(&mut self) -> bool {
        if self.state != Active || self.began.elapsed() <= self.timeout {
            return false;
        }
        self.state = TimedOut;
        self.timed_out = true;
        // It ended at its deadline, however late that is noticed.
        self.ended = Some(self.began + self.timeout);
        if self.auto_rollback {
            self.discard();
        }
        true
    }

    pub(crate) fn require_active(&mut self) -> TransactionResult<()> {
        if self.apply_deadline() {
            Err(TransactionError::Timeout(self.id))
        } else if self.state == Active {
            Ok(())
        } else {
            Err(TransactionError::NotActive(self.id, self.state))
        }
    }

    pub(crate) fn push(&mut self, entry: Buffered) -> TransactionResult<()> {
        self.require_active()?;
        self.buffer.push(entry);
        Ok(())
    }

    pub(crate) fn create_savepoint(
        &mut self,
        name: String,
        limit: usize,
    ) -> TransactionResult<Savepoint> {
        self.require_active()?;
        if self.savepoints.len() >= limit {
            return Err(TransactionError::NestingLimitExceeded(limit));
        }
        let savepoint = Savepoint {
            name,
            buffer_index: self.buffer.len(),
            created_at: Instant::now().into_std(),
        };
        self.savepoints.push(savepoint.clone());
        Ok(savepoint)
    }

    pub(crate) fn rollback_to_savepoint(&mut self, name: &str) -> TransactionResult<()> {
        let level = self.find_savepoint(name)?;
        self.buffer.truncate(self.savepoints[level].buffer_index);
        self.savepoints.truncate(level + 1);
        Ok(())
    }

    pub(crate) fn release_savepoint(&mut self, name: &str) -> TransactionResult<()> {
        let level = self.find_savepoint(name)?;
        self.savepoints.truncate(level);
        Ok(())
    }

    fn find_savepoint(&mut self, name: &str) -> TransactionResult<usize> {
        self.require_active()?;
        let level = self.savepoints.iter().rposition(|point| point.name == name);
        level.ok_or_else(|| TransactionError::SavepointNotFound(name.to_owned()))
    }

    pub(crate) fn rollback(&mut self) -> TransactionResult<()> {
        match self.require_active() {
            Ok(()) => {}
            Err(_) if self.state == TimedOut && !self.auto_rollback => {}
            Err(error) => return Err(error),
        }
        self.end(RolledBack);
        Ok(())
    }

    /// Rolls back now if that is possible, or else when the commit under way fails.
    pub(crate) fn abandon(&mut self) {
        self.abandoned = self.rollback().is_err();
    }

    /// Freezes the transaction and returns what to store. The buffer stays, in case that fails.
    pub(crate) fn start_commit(&mut self) -> TransactionResult<OffsetBatch> {
        self.require_active()?;
        self.state = Committing;
        let mut batch = OffsetBatch::new();
        for entry in &self.buffer {
            match entry {
                Buffered::Offset(source, offset) => {
                    batch.offsets.insert(source.clone(), offset.clone());
                }
                Buffered::Writes(writes) => batch.writes.append(writes.clone()),
            }
        }
        Ok(batch)
    }

    pub(crate) fn finish_commit(&mut self, outcome: &OffsetResult<()>) {
        assert_eq!(self.state, Committing);
        match outcome {
            Ok(()) => self.end(Committed),
            Err(OffsetError::OutcomeUnknown(_)) => self.end(InDoubt),
            Err(_) if self.abandoned => self.end(RolledBack),
            Err(_) => self.state = Active,
        }
    }

    pub(crate) fn ended_at_least(&self, age: Duration) -> bool {
        self.ended.is_some_and(|ended| ended.elapsed() >= age)
    }

    pub(crate) fn info(&self) -> TransactionInfo {
        let (mut buffered_offset_count, mut buffered_write_count) = (0, 0);
        for entry in &self.buffer {
            match entry {
                Buffered::Offset(..) => buffered_offset_count += 1,
                Buffered::Writes(writes) => buffered_write_count += writes.len(),
            }
        }
        let elapsed = self.began.elapsed();
        TransactionInfo {
            id: self.id,
            state: self.state,
            buffered_offset_count,
            buffered_write_count,
            savepoint_count: self.savepoints.len(),
            elapsed,
            remaining_time: self.timeout.checked_sub(elapsed),
            is_timed_out: self.timed_out,
        }
    }

    fn end(&mut self, state: TransactionState) {
        self.state = state;
        self.ended = Some(Instant::now());
        self.discard();
    }

    fn discard(&mut self) {
        self.buffer = Vec::new();
        self.savepoints = Vec::new();
    }
}
