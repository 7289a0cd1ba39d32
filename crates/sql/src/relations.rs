//! What statements read and write through.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use sluicedb_catalog::{SYSTEM_NAMESPACE, Table, WATERMARKS};
use sluicedb_rows::{ChangeBatch, Changed, Column, Inserted, KeySpan, OnConflict};

use crate::{BoxError, Query, Result};

/// A table or view that a query can read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    /// Its id in the catalog.
    pub id: u32,
    /// The namespace that it is in.
    pub namespace: String,
    /// Its name in that namespace.
    pub name: String,
    /// Its columns.
    pub columns: Vec<Column>,
    /// The positions of the columns by which a scan can find rows; perhaps none.
    pub key: Vec<usize>,
    /// Whether a part or a range of that key is of no help.
    pub needs_whole_key: bool,
    /// Its definition, if statements can write to it.
    pub table: Option<Arc<Table>>,
    /// Its query, if it is an ordinary view. It then has no rows of its own.
    pub view: Option<Arc<SavedQuery>>,
    /// The position of its watermark column, if it is a table that has one.
    pub watermark: Option<usize>,
    /// The id of the relation that has that watermark, in the columns of `system.watermarks`.
    pub watermark_holder: u32,
    /// Further ways to find its rows.
    pub indexes: Vec<Index>,
    /// Why the user can't name it.
    pub denial: Option<String>,
}

/// Columns by which [`Relations::scan_index`] finds a relation's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index {
    /// Its id in the catalog.
    pub id: u32,
    /// The positions of the columns.
    pub key: Vec<usize>,
}

/// The query of a view, with what its names meant when the view was created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedQuery {
    /// The query as it was written.
    pub text: String,
    /// All that it may name, with the names and columns of that time.
    pub relations: Vec<Relation>,
}

impl SavedQuery {
    /// Its first columns are the view's, whatever it calls them. Positions refer to `text`.
    pub(crate) fn parse(&self) -> Result<Query> {
        crate::syntax::parse_query(&self.text)
    }
}

impl Relation {
    /// One that can only be read, and has no key.
    pub fn new(id: u32, namespace: &str, name: &str, columns: Vec<Column>) -> Self {
        Self {
            id,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            columns,
            key: Vec::new(),
            needs_whole_key: false,
            table: None,
            view: None,
            watermark: None,
            watermark_holder: WATERMARKS,
            indexes: Vec::new(),
            denial: None,
        }
    }

    /// `system.clock`, whose one row has `now`.
    pub fn clock() -> Self {
        Self::built_in(Table::clock())
    }

    /// `system.watermarks`, which has a row for each table with a watermark.
    pub fn watermarks() -> Self {
        Self::built_in(Table::watermarks())
    }

    fn built_in(table: Table) -> Self {
        Self::new(table.id, SYSTEM_NAMESPACE, &table.name, table.columns)
    }

    pub(crate) fn is_archive(&self) -> bool {
        self.table
            .as_ref()
            .is_some_and(|own| own.archived().is_some())
    }
}

/// The tables and views, all at one point of the input.
pub trait Relations: Send + Sync + 'static {
    /// Fails once the statement is to stop. A write that runs long asks now and then.
    fn check_cancelled(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Reads the given columns, perhaps none. All weights are 1.
    ///
    /// `spans` are disjoint and in the order of their keys. They are a hint: at least the rows in
    /// them come. Those of an archive are [crosswise](sluicedb_expr::KeyFilter::crosswise).
    /// For our own tables, `columns` may include
    /// [`ROW_KEY_COLUMN`](sluicedb_catalog::ROW_KEY_COLUMN).
    ///
    /// This and the iterator may block. A query may scan a relation several times.
    fn scan(
        &self,
        id: u32,
        columns: &[Column],
        spans: Option<&[KeySpan]>,
    ) -> Result<Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>, BoxError>;

    /// As [`Self::scan`], with spans of the key of one of the relation's indexes.
    fn scan_index(
        &self,
        id: u32,
        _index: u32,
        columns: &[Column],
        _spans: &[KeySpan],
    ) -> Result<Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>, BoxError> {
        self.scan(id, columns, None)
    }
}

/// The tables that one statement writes to. It checks `NOT NULL`, lengths and keys.
///
/// Batches have all the table's columns, in order and of exactly their types. The rows that
/// `update` and `delete` return must be in the order of the keys that they were given.
pub trait Tables {
    /// The next values of an identity column.
    fn generate(&mut self, table: u32, column: usize, count: usize) -> Result<ArrayRef, BoxError>;

    /// Adds rows. A statement may call it several times.
    fn insert(
        &mut self,
        table: u32,
        rows: &ChangeBatch,
        on_conflict: OnConflict,
        returning: bool,
    ) -> Result<Inserted, BoxError>;

    /// Replaces the rows that have the given row keys. A statement calls it at most once.
    fn update(
        &mut self,
        table: u32,
        changes: &[(ArrayRef, ChangeBatch)],
        returning: bool,
    ) -> Result<Changed, BoxError>;

    /// Removes the rows that have the given row keys. A statement may call it several times.
    fn delete(&mut self, table: u32, keys: &ArrayRef, returning: bool)
    -> Result<Changed, BoxError>;
}
