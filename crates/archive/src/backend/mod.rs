//! What a backend implements. Names are resolved and values are checked before it sees them.
//!
//! Times are microseconds since 1970. Every list of columns has their stored names.

mod plan;
mod table;

use std::ops::Range;

use arrow_array::RecordBatch;
use async_trait::async_trait;

pub use self::plan::{Aggregate, Carry, Measure, MeasureKind, Scan, Select, Selection};
pub use self::table::{
    Change, ENTITY, ENTITY_NAME, Keys, ROW_CHANGED, ROW_CREATED, StoredColumn, TS, Table,
    WAS_UPDATED, WINDOW_END, WINDOW_START, WriteMode,
};
pub use crate::formula::{Formula, Formulas};
use crate::limits::ID_BYTES_MAX;
use crate::{Batches, Error, Result, Stats};

/// The keys and values of [`Change::Record`].
pub type Records = Vec<(String, String)>;

/// One tenant's tables, and the records that describe them.
///
/// Each call reads one snapshot. Dropping its future must leave a commit whole or undone.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// The name of the tenant.
    fn tenant(&self) -> &str;

    /// The language of computed columns.
    fn formulas(&self) -> &dyn Formulas;

    /// Creates the database unless it is there. It never has a revision that an earlier one had.
    async fn create_database(&self) -> Result<()>;

    /// Drops the database if it is there.
    async fn delete_database(&self) -> Result<()>;

    /// A number that each commit raises by one. None without a database.
    async fn revision(&self) -> Result<Option<u64>>;

    /// The revision, with all records.
    async fn records(&self) -> Result<Option<(u64, Records)>>;

    /// Durably makes all changes, in order, or none. It makes none, and returns false, unless the
    /// database is at `revision`.
    async fn commit(&self, revision: u64, changes: Vec<Change>) -> Result<bool>;

    /// Streams rows, in bounded memory.
    async fn scan(&self, scan: Scan) -> Result<Batches<'static>>;

    /// A page of rows, and the number of all that are selected.
    async fn select(&self, select: Select) -> Result<(RecordBatch, u64)>;

    /// A row for each bin and group that has any, in any order.
    async fn aggregate(&self, aggregate: Aggregate) -> Result<RecordBatch>;

    /// The number of distinct times among the rows, or `at_most` if that is less.
    async fn count_times(&self, selection: Selection, at_most: usize) -> Result<usize>;

    /// The earliest time or window start within a range.
    async fn earliest(&self, table: &Table, within: Range<i64>) -> Result<Option<i64>>;

    /// The latest time or window end.
    async fn newest(&self, table: &Table) -> Result<Option<i64>>;

    /// What a table that has been created takes up.
    async fn stats(&self, table: &Table) -> Result<Stats>;

    /// Moves buffered rows to where they stay. With `is_full`, also frees what was overwritten.
    async fn compact(&self, table: &Table, is_full: bool) -> Result<()>;
}

/// Refuses what can't be the name of a tenant or the id of an archive.
pub fn check_id(what: &str, id: &str) -> Result<()> {
    if id.is_empty() || id.len() > ID_BYTES_MAX || id.contains(char::is_control) {
        return Err(Error::InvalidDefinition(format!(
            "{what} must have 1 to {ID_BYTES_MAX} bytes and no control character, unlike {id:?}"
        )));
    }
    Ok(())
}
