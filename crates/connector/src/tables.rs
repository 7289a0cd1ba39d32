use sluicedb_rows::Column;

use crate::Result;

/// A source's own number for one of its tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceTableId(pub u64);

/// A key and the row stored under it.
pub type KeyedRow = (Vec<u8>, Vec<u8>);

/// The engine's copy of a source's tables: rows of opaque bytes under opaque keys.
///
/// Keys match by their bytes, and reads see earlier writes. Every table starts empty and private to
/// the source, which can keep its own bookkeeping there; [`declare`](Self::declare) shows it in SQL.
/// A transaction may be larger than memory.
pub trait SourceTables: Send {
    /// The row under a key.
    fn get(&mut self, table: SourceTableId, key: &[u8]) -> Result<Option<&[u8]>>;

    /// Sets the row under a key, whether or not there was one.
    fn put(&mut self, table: SourceTableId, key: &[u8], row: &[u8]) -> Result<()>;

    /// Removes the row under a key, if there is one.
    fn remove(&mut self, table: SourceTableId, key: &[u8]) -> Result<()>;

    /// Removes all rows of a table.
    fn clear(&mut self, table: SourceTableId) -> Result<()>;

    /// One of the parts, counted from 0, that together hold a table's rows; `None` past the last.
    /// A part may be empty. A key always belongs to the same part, and there is no order.
    fn part(&mut self, table: SourceTableId, part: usize) -> Result<Option<Vec<KeyedRow>>>;

    /// Shows a table in SQL, or changes its name or columns, or ends its [`stop`](Self::stop).
    /// Declaring it again as it is does nothing. A view stops if a column that it uses, found by
    /// id, is gone or has another type; so does a view over a table that is stopped or dropped.
    fn declare(&mut self, table: SourceTableId, name: &str, columns: Vec<Column>);

    /// Makes reads of a declared table fail with `message`, which names the cause and the way out.
    fn stop(&mut self, table: SourceTableId, message: String);

    /// Removes a table's rows and takes it out of SQL. Its id may be used again.
    fn drop_table(&mut self, table: SourceTableId) -> Result<()>;

    /// Whether there is enough to hand over at the end of the current transaction.
    fn is_full(&self) -> bool;
}
