//! Remembers how far each source has been processed, and commits that now and then.

use std::collections::HashMap;
use std::fmt;

use parking_lot::Mutex;

use crate::{Offset, OffsetBatch, OffsetError, OffsetResult, OffsetStore};

/// When a tracker commits what it has recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommitStrategy {
    /// After each record.
    #[default]
    Auto,
    /// After every so many records of a source. Zero counts as one.
    Periodic(usize),
    /// Only when asked.
    Manual,
}

/// Where a source starts when no offset is stored for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetResetPolicy {
    /// At [`Offset::Earliest`].
    #[default]
    Earliest,
    /// At [`Offset::Latest`].
    Latest,
    /// Nowhere: asking gives [`OffsetError::SourceNotFound`].
    None,
}

/// Commits offsets by a [`CommitStrategy`], apart from the data they describe.
///
/// After a crash, the records since the last commit are read again. To count each exactly once,
/// use a [`TransactionManager`](crate::TransactionManager). Calls block while the store writes,
/// and what is pending when the tracker is dropped is not committed.
pub struct OffsetTracker {
    store: Box<dyn OffsetStore>,
    strategy: CommitStrategy,
    reset_policy: OffsetResetPolicy,
    /// Held during a commit, so that an older offset cannot overtake a newer one.
    pending: Mutex<HashMap<String, Pending>>,
}

struct Pending {
    offset: Offset,
    records: usize,
}

impl OffsetTracker {
    /// A tracker that commits after each record and starts unknown sources at their beginning.
    pub fn new(store: Box<dyn OffsetStore>) -> Self {
        Self {
            store,
            strategy: CommitStrategy::default(),
            reset_policy: OffsetResetPolicy::default(),
            pending: Mutex::default(),
        }
    }

    /// Sets when offsets are committed.
    #[must_use]
    pub fn with_strategy(mut self, strategy: CommitStrategy) -> Self {
        self.strategy = strategy;
        self
    }

    /// Sets where a source without an offset starts.
    #[must_use]
    pub fn with_reset_policy(mut self, policy: OffsetResetPolicy) -> Self {
        self.reset_policy = policy;
        self
    }

    /// Where to resume `source`: its committed offset, or else what the reset policy says.
    pub fn get_offset(&self, source: &str) -> OffsetResult<Offset> {
        match (self.store.get(source)?, self.reset_policy) {
            (Some(offset), _) => Ok(offset),
            (None, OffsetResetPolicy::Earliest) => Ok(Offset::Earliest),
            (None, OffsetResetPolicy::Latest) => Ok(Offset::Latest),
            (None, OffsetResetPolicy::None) => Err(OffsetError::SourceNotFound(source.to_owned())),
        }
    }

    /// Notes that one more record of `source` is processed, and commits if the strategy says so.
    ///
    /// If that commit fails the offset stays pending, and the next record tries again.
    pub fn record(&self, source: &str, offset: Offset) -> OffsetResult<()> {
        let mut pending = self.pending.lock();
        let records = match pending.get_mut(source) {
            Some(entry) => {
                entry.offset = offset;
                entry.records = entry.records.saturating_add(1);
                entry.records
            }
            None => {
                pending.insert(source.to_owned(), Pending { offset, records: 1 });
                1
            }
        };
        match self.strategy {
            CommitStrategy::Manual => Ok(()),
            CommitStrategy::Periodic(period) if records < period => Ok(()),
            _ => self.commit_pending(&mut pending, source),
        }
    }

    /// Commits the pending offset of `source`, if it has one.
    pub fn commit(&self, source: &str) -> OffsetResult<()> {
        self.commit_pending(&mut self.pending.lock(), source)
    }

    /// Commits all pending offsets, or none.
    pub fn commit_all(&self) -> OffsetResult<()> {
        let mut pending = self.pending.lock();
        let mut batch = OffsetBatch::new();
        for (source, entry) in pending.iter() {
            batch.set(source, entry.offset.clone());
        }
        if !batch.is_empty() {
            self.store.commit_batch(batch)?;
        }
        pending.clear();
        Ok(())
    }

    /// Commits `offset` now, in place of whatever is pending. This is how a consumer rewinds.
    pub fn reset(&self, source: &str, offset: Offset) -> OffsetResult<()> {
        let mut pending = self.pending.lock();
        self.store.commit(source, offset)?;
        pending.remove(source);
        Ok(())
    }

    /// Forgets the committed and the pending offset of `source`.
    pub fn clear(&self, source: &str) -> OffsetResult<()> {
        let mut pending = self.pending.lock();
        self.store.clear(source)?;
        pending.remove(source);
        Ok(())
    }

    /// The committed offset of every source.
    pub fn get_all_committed(&self) -> OffsetResult<HashMap<String, Offset>> {
        self.store.get_all()
    }

    /// The offsets that are recorded and not yet committed.
    pub fn get_all_pending(&self) -> HashMap<String, Offset> {
        let pending = self.pending.lock();
        let entries = pending.iter();
        entries
            .map(|(source, entry)| (source.clone(), entry.offset.clone()))
            .collect()
    }

    fn commit_pending(
        &self,
        pending: &mut HashMap<String, Pending>,
        source: &str,
    ) -> OffsetResult<()> {
        if let Some(entry) = pending.get(source) {
            self.store.commit(source, entry.offset.clone())?;
            pending.remove(source);
        }
        Ok(())
    }
}

impl fmt::Debug for OffsetTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OffsetTracker")
            .field("strategy", &self.strategy)
            .field("reset_policy", &self.reset_policy)
            .finish_non_exhaustive()
    }
}
