use serde::{Deserialize, Serialize};
use sluicedb_rows::{Column, Decoded};

use crate::{Error, Result};

/// A source's own number for one of its tables. Those from 2^63 on are the engine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceTableId(pub u64);

/// A key and the row stored under it.
pub type KeyedRow = (Vec<u8>, Vec<u8>);

/// The engine's copy of a source's tables: rows of opaque bytes under opaque keys.
///
/// Keys match by their bytes, and reads see earlier writes. Every table starts empty and private to
/// the source, which can keep its own bookkeeping there; [`declare`](Self::declare) shows it in SQL.
/// The rows of a declared table come from [`encode_row`](crate::encode_row). A transaction may be
/// larger than memory. Only the engine implements this trait, so it may gain methods.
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
    /// Declare it in the `read` that writes its first rows, before them, or else in one after the last.
    /// Declaring it again as it is does nothing. A view stops if a column that it uses, found by
    /// id, is gone or has another type; so does a view over a table that is stopped or dropped.
    fn declare(&mut self, table: SourceTableId, name: &str, columns: Vec<Column>);

    /// Makes reads of a declared table fail with `message`, which names the cause and the way out.
    fn stop(&mut self, table: SourceTableId, message: String);

    /// Removes a table's rows and takes it out of SQL. Its id may be used again.
    fn drop_table(&mut self, table: SourceTableId) -> Result<()>;

    /// Whether there is enough to hand over at the end of the current transaction.
    fn is_full(&self) -> bool;

    /// Begins again with no tables, for a source that can't go on from its offset. Once `read` has
    /// reached its mark, views get what differs between the old tables and the new of the same names.
    /// It must come before any write of a `read`.
    fn start_afresh(&mut self) -> Result<()> {
        Err(Error::Engine("these tables can't start afresh".to_owned()))
    }

    /// Not promised. Follows a [`declare`](Self::declare), and names by id the columns from whose values
    /// [`Connector::stored_keys`](crate::Connector::stored_keys) can make a row's key, given `form`.
    #[doc(hidden)]
    fn declare_key(&mut self, table: SourceTableId, columns: &[u32], form: String) {
        let _ = (table, columns, form);
    }

    /// Not promised.
    #[doc(hidden)]
    fn batches(&mut self) -> Option<&mut dyn BatchTables> {
        None
    }
}

/// For a source whose rows are only ever added, many at a time. One stored row stands for a batch.
pub trait BatchTables: SourceTables {
    /// The ids of a table's columns that somebody follows at this moment.
    fn columns_in_use(&self, table: SourceTableId) -> Vec<u32>;

    /// Stores what the connector's row format makes a batch of. `decoded` saves views that work.
    fn put_batch(
        &mut self,
        table: SourceTableId,
        key: &[u8],
        stored: &[u8],
        decoded: Decoded,
    ) -> Result<()>;

    /// Says that no row of the table will come below `watermark`, and how many have been left out.
    fn set_watermark(
        &mut self,
        table: SourceTableId,
        watermark: Option<i64>,
        late_rows: u64,
    ) -> Result<()>;

    /// Puts a row that was skipped in `system.rejected_rows`.
    fn reject(&mut self, rejection: &Rejection) -> Result<()>;
}

/// A row that can't be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// The file that has it.
    pub file: String,
    /// Its first line, or its number in a file without lines, from 1.
    pub line: u64,
    /// The column at fault, unless that is the whole row.
    pub column: Option<String>,
    /// What is wrong.
    pub cause: String,
    /// Its start.
    pub text: String,
}

impl std::fmt::Display for Rejection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)?;
        if let Some(column) = &self.column {
            write!(f, ", column \"{column}\"")?;
        }
        write!(f, ": {}", self.cause)
    }
}
