use std::sync::Arc;

use async_trait::async_trait;
use sluicedb_rows::{Column, RowFormat};

use crate::{Offset, Options, Result, SourceTables};

/// A kind of source, named by the `connector` option.
pub trait Connector: Send + Sync {
    /// The value of the `connector` option that selects it.
    fn name(&self) -> &'static str;

    /// The options that hold a path. The engine makes them absolute, and they are the only ones
    /// that can be changed later.
    fn path_options(&self) -> &'static [&'static str];

    /// Checks the options and makes a source that goes on from `offset`. Does no I/O.
    ///
    /// The tables that the source then gets hold just what it had written at that offset.
    fn source(&self, options: &Options, offset: Option<Offset>) -> Result<Box<dyn Source>>;

    /// Reads `columns` from the rows that this connector's sources store. The result may depend on
    /// the ids and types of the columns; their names, and the table's, are for messages.
    fn row_format(&self, table: &str, columns: &[Column]) -> Arc<dyn RowFormat>;
}

/// How far [`Source::read`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It stopped short of the mark.
    Behind,
    /// All that the input held at the last [`Source::mark`] has been read.
    Reached,
    /// The source will never have more.
    Finished,
}

/// One running source. It has a thread and a tokio runtime to itself, so it may block on files.
///
/// The engine calls [`mark`](Self::mark), then [`read`](Self::read) until the mark is reached, then
/// [`wait`](Self::wait), and starts over. After an error it drops the source and later makes another.
#[async_trait]
pub trait Source: Send {
    /// Notes where the input ends at this moment.
    async fn mark(&mut self) -> Result<()>;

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
    fn lag_bytes(&self) -> u64;

    /// What looks like a mistake as of the last `read`, but need not be one. Whoever creates or
    /// alters the source is told.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
