//! The plain values that the manager takes and gives.

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Names a transaction within its manager. Ids count from 1 and print as `tx:1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TransactionId(u64);

impl TransactionId {
    /// The id with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number of this id.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for TransactionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tx:{}", self.0)
    }
}

/// Where a transaction is in its life. It prints in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TransactionState {
    /// It takes offsets, writes and savepoints.
    Active,
    /// It has been handed to the store, and can no longer change or time out.
    Committing,
    /// The store has all of it.
    Committed,
    /// The store has none of it.
    RolledBack,
    /// Its deadline passed, and the store has none of it.
    TimedOut,
    /// The store failed halfway and has all or none of it. Reopening the store shows which.
    InDoubt,
}

impl fmt::Display for TransactionState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Active => "active",
            Self::Committing => "committing",
            Self::Committed => "committed",
            Self::RolledBack => "rolled_back",
            Self::TimedOut => "timed_out",
            Self::InDoubt => "in_doubt",
        })
    }
}

/// How a manager treats its transactions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionConfig {
    /// How long a transaction may take from its begin: 60 seconds by default, and for ever with
    /// [`Duration::MAX`].
    pub timeout: Duration,
    /// How many savepoints a transaction may have at once: 10 by default.
    pub max_nesting_level: usize,
    /// Whether a timeout discards the buffer, as it does by default. If not, the buffer stays
    /// visible until a rollback or cleanup. The transaction cannot commit in either case.
    pub auto_rollback_on_timeout: bool,
}

impl Default for TransactionConfig {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(60),
            max_nesting_level: 10,
            auto_rollback_on_timeout: true,
        }
    }
}

impl TransactionConfig {
    /// Sets [`timeout`](Self::timeout).
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets [`max_nesting_level`](Self::max_nesting_level).
    #[must_use]
    pub fn with_max_nesting_level(mut self, savepoints: usize) -> Self {
        self.max_nesting_level = savepoints;
        self
    }

    /// Sets [`auto_rollback_on_timeout`](Self::auto_rollback_on_timeout).
    #[must_use]
    pub fn with_auto_rollback_on_timeout(mut self, enabled: bool) -> Self {
        self.auto_rollback_on_timeout = enabled;
        self
    }
}

/// A point in a transaction that it can roll back to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Savepoint {
    /// The name it was given.
    pub name: String,
    /// How many offsets, clears and batches of writes were buffered before it.
    pub buffer_index: usize,
    /// When it was made.
    pub created_at: Instant,
}

/// A transaction as it was at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionInfo {
    /// Its id.
    pub id: TransactionId,
    /// Its state.
    pub state: TransactionState,
    /// The offsets and clears in its buffer, repeats of a source included.
    pub buffered_offset_count: usize,
    /// The operations in its buffered batches of writes.
    pub buffered_write_count: usize,
    /// Its live savepoints.
    pub savepoint_count: usize,
    /// The time since it began.
    pub elapsed: Duration,
    /// The time until its deadline; `None` once that has passed.
    pub remaining_time: Option<Duration>,
    /// Whether it was still active when its deadline passed.
    pub is_timed_out: bool,
}
