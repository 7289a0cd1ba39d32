//! Tables, and the changes to them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{RecordBatch, StringArray};
use arrow_schema::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{ColumnType, Error, Result};

/// The time of a raw row.
pub const TS: &str = "ts";
/// The start of a window.
pub const WINDOW_START: &str = "window_start";
/// The end of a window.
pub const WINDOW_END: &str = "window_end";
/// The id of a row's entity.
pub const ENTITY: &str = "entity";
/// The well-known name of a row's entity.
pub const ENTITY_NAME: &str = "entity_name";
/// When a row was first written.
pub const ROW_CREATED: &str = "row_created";
/// When a row was last written.
pub const ROW_CHANGED: &str = "row_changed";
/// Whether a window, or one that went into it, has been written more than once.
pub const WAS_UPDATED: &str = "was_updated";

/// The storage of an archive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Table {
    /// The id of the archive.
    pub name: String,
    /// Whether its key has a window, not a time.
    pub is_windowed: bool,
    /// Its columns, those of the key first.
    pub columns: Vec<StoredColumn>,
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoredColumn {
    /// Its name.
    pub name: String,
    /// Its type.
    pub column_type: ColumnType,
    /// Whether an index is wanted.
    pub is_indexed: bool,
}

impl StoredColumn {
    pub(crate) fn new(name: impl Into<String>, column_type: ColumnType) -> Self {
        Self {
            name: name.into(),
            column_type,
            is_indexed: false,
        }
    }

    /// Its field in every batch.
    pub fn to_arrow(&self) -> Field {
        Field::new(&self.name, self.column_type.to_arrow(), true)
    }
}

impl Table {
    /// The names of its key's columns. The first is the time by which rows are found.
    pub fn key(&self) -> &'static [&'static str] {
        match self.is_windowed {
            true => &[WINDOW_START, WINDOW_END, ENTITY],
            false => &[TS, ENTITY],
        }
    }

    /// The column of a name.
    pub fn column(&self, name: &str) -> Result<&StoredColumn> {
        let found = self.columns.iter().find(|column| column.name == name);
        found.ok_or_else(|| Error::UnknownColumn(name.to_owned()))
    }

    /// The names of all its columns.
    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|own| own.name.clone()).collect()
    }

    /// The schema of a batch with these columns.
    pub fn schema_of(&self, names: &[impl AsRef<str>]) -> Result<SchemaRef> {
        let fields = names
            .iter()
            .map(|name| Ok(self.column(name.as_ref())?.to_arrow()));
        Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
    }
}

/// The keys of a batch whose first columns are those of a table's key.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Keys<'a> {
    /// Each row's time or window start.
    pub starts: &'a [i64],
    /// Each row's time or window end.
    pub ends: &'a [i64],
    /// Each row's entity.
    pub entities: &'a StringArray,
}

impl<'a> Keys<'a> {
    /// # Panics
    /// If the batch does not begin with a key.
    pub fn of(rows: &'a RecordBatch) -> Self {
        let times = |place: usize| {
            let column = rows.column(place);
            &column.as_primitive::<TimestampMicrosecondType>().values()[..]
        };
        let last = usize::from(rows.schema_ref().field(0).name() == WINDOW_START);
        Self {
            starts: times(0),
            ends: times(last),
            entities: rows.column(last + 1).as_string(),
        }
    }
}

/// What a write does with a row whose key is taken, also by an earlier row of the same write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    /// The new row wins, but keeps the old one's [`ROW_CREATED`] and gets [`WAS_UPDATED`] set.
    Upsert,
    /// The new row wins as it is.
    Replace,
    /// The old row stays.
    InsertOnly,
}

/// A part of a commit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Change {
    /// Sets or removes the record with this key.
    Record(String, Option<String>),
    /// Creates a table.
    CreateTable(Arc<Table>),
    /// Drops the table of this name.
    DropTable(String),
    /// Adds a column, which is NULL in all rows, to the table of this name.
    AddColumn(String, StoredColumn),
    /// Drops from the table of the first name the column of the second.
    DropColumn(String, String),
    /// Writes rows that have all of the table's columns, those of the key first.
    Write(Arc<Table>, RecordBatch, WriteMode),
    /// Removes the rows whose time or window start lies in a range: all, or those of one entity.
    Erase(Arc<Table>, Range<i64>, Option<String>),
}
