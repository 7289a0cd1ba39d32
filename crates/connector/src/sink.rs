use std::time::Duration;

use arrow_array::RecordBatch;
use async_trait::async_trait;

use crate::Result;

/// One running sink. It has a thread and a tokio runtime to itself, so it may block.
///
/// It gets *versions*, which count up from 1. The first has the rows that there were when the sink
/// was created, and each later one the net changes of some whole transactions. All are durable
/// before the sink sees them, and are kept until it has committed them.
///
/// The engine calls [`open`](Self::open) once, and then [`write`](Self::write) any number of times
/// before each [`commit`](Self::commit). After an error it drops the sink and later makes another.
#[async_trait]
pub trait Sink: Send {
    /// Discards what was written and not committed. Returns the last version that this sink has
    /// committed, or 0. The output then has each change exactly once.
    ///
    /// A sink that can't tell returns `None`, and after a crash may get some versions again.
    async fn open(&mut self) -> Result<Option<u64>>;

    /// Takes some changes of a version. Each row has its number of copies in `diffs`, which is
    /// negative if they are removed. A version's removals come before its additions.
    async fn write(&mut self, version: u64, rows: &RecordBatch, diffs: &[i64]) -> Result<()>;

    /// Publishes what was written, and the number of the last version, in one durable step.
    async fn commit(&mut self, version: u64) -> Result<()>;

    /// Whether only the outcome matters to it. It then gets the versions of a commit as one.
    fn merges_versions(&self) -> bool {
        false
    }

    /// How long changes gather after a commit, unless `FLUSH` waits for them.
    fn interval(&self) -> Duration {
        Duration::ZERO
    }
}
