use async_trait::async_trait;

use crate::{Offset, Result, SourceTables};

/// How far [`Source::read`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// It stopped short of the mark.
    Behind,
    /// All that the input held at the last [`Source::mark`] has been read.
    Reached,
    /// The source will never have more.
    Finished,
}

/// One running source. It has a thread and a tokio runtime to itself, so it may block. If it blocks
/// for long, it should look at [`Setup::check_open`](crate::Setup::check_open).
///
/// The engine calls [`mark`](Self::mark), then [`read`](Self::read) until the mark is reached, then
/// [`wait`](Self::wait), and starts over. After an error it drops the source and later makes another.
#[async_trait]
pub trait Source: Send {
    /// Notes where the input ends at this moment. `FLUSH` returns once that is reached.
    async fn mark(&mut self) -> Result<()>;

    /// Called in place of `mark` while nobody waits. It may leave out what is still on its way.
    async fn mark_arrived(&mut self) -> Result<()> {
        self.mark().await
    }

    /// Applies whole transactions until the mark is reached or [`SourceTables::is_full`].
    ///
    /// What one call writes becomes visible at once, with [`Self::offset`]; an error undoes all of
    /// it. So a source that meets damage returns the transactions before it first, and fails on the
    /// next call. It also returns before a transaction that changes or stops a declared table, so
    /// that a view which can't follow the change has everything up to it.
    async fn read(&mut self, tables: &mut dyn SourceTables) -> Result<Progress>;

    /// Returns when there may be more input. The engine may cancel it.
    async fn wait(&mut self);

    /// Where to go on from after the last `read`; `None` if nothing has been read.
    fn offset(&self) -> Option<Offset>;

    /// The bytes of input that lie between the last `read` and the mark.
    fn lag_bytes(&self) -> u64 {
        0
    }

    /// What looks like a mistake as of the last `read`, but need not be one. Whoever creates or
    /// alters the source is told, and `system.sources` shows it.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
