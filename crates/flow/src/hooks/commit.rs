//! The events that happen to a whole transaction.

use std::sync::Arc;

use sluicedb_store::Bytes;

use super::{Object, Row, Value};

/// A row that a transaction inserted, updated or deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct RowChange {
    before: Option<Row>,
    after: Option<Row>,
}

impl RowChange {
    /// An insert has only `new`, a delete only `old`, and an update both.
    pub fn new(old: Option<Row>, new: Option<Row>) -> Self {
        Self {
            before: old,
            after: new,
        }
    }

    /// The row as it was, unless it was inserted.
    pub fn old(&self) -> Option<&Row> {
        self.before.as_ref()
    }

    /// The row as it is now, unless it was deleted.
    pub fn row(&self) -> Option<&Row> {
        self.after.as_ref()
    }

    /// Whether it is a row of the given object.
    pub fn is_in(&self, namespace: &str, name: &str) -> bool {
        (self.row().or(self.old()).map(Row::object))
            .is_some_and(|object| object.namespace() == namespace && object.name() == name)
    }
}

/// An object that a transaction created, altered or dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogChange {
    before: Option<Object>,
    after: Option<Object>,
}

impl CatalogChange {
    /// A creation has only `new`, a drop only `old`, and an alteration both.
    pub fn new(old: Option<Object>, new: Option<Object>) -> Self {
        Self {
            before: old,
            after: new,
        }
    }

    /// The definition as it was, unless the object was created.
    pub fn old(&self) -> Option<&Object> {
        self.before.as_ref()
    }

    /// The definition as it is now, unless the object was dropped.
    pub fn object(&self) -> Option<&Object> {
        self.after.as_ref()
    }
}

/// A write that a [`PreCommit`] hook asked for. A table is given as `namespace.name` or `name`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AddedWrite {
    /// See [`PreCommit::insert`].
    Insert {
        /// Where the row goes.
        table: String,
        /// One value for each column.
        values: Vec<Value>,
    },
    /// See [`PreCommit::upsert`].
    Upsert {
        /// Where the row goes.
        table: String,
        /// One value for each column.
        values: Vec<Value>,
    },
    /// See [`PreCommit::delete`].
    Delete {
        /// Where the row is.
        table: String,
        /// One value for each column of the primary key.
        key: Vec<Value>,
    },
}

/// A transaction is about to commit. A hook may add writes, which commit with it or not at all.
#[derive(Debug)]
#[non_exhaustive]
pub struct PreCommit {
    transaction_id: u64,
    catalog_changes: Arc<[CatalogChange]>,
    row_changes: Arc<[RowChange]>,
    raw_writes: Vec<(Bytes, Option<Bytes>)>,
    added: Vec<AddedWrite>,
}

impl PreCommit {
    /// The event, ready to be fired.
    pub fn new(
        transaction_id: u64,
        catalog_changes: Arc<[CatalogChange]>,
        row_changes: Arc<[RowChange]>,
        raw_writes: Vec<(Bytes, Option<Bytes>)>,
    ) -> Self {
        Self {
            transaction_id,
            catalog_changes,
            row_changes,
            raw_writes,
            added: Vec::new(),
        }
    }

    /// The number of the transaction, which its [`PostCommit`] has too.
    pub fn transaction_id(&self) -> u64 {
        self.transaction_id
    }

    /// What it does to definitions.
    pub fn catalog_changes(&self) -> &[CatalogChange] {
        &self.catalog_changes
    }

    /// What it does to rows.
    pub fn row_changes(&self) -> &[RowChange] {
        &self.row_changes
    }

    /// The keys that it writes, each with its value or with `None` for a removal. Their form is not
    /// promised.
    pub fn raw_writes(&self) -> &[(Bytes, Option<Bytes>)] {
        &self.raw_writes
    }

    /// Adds a row to a table, given as `namespace.name` or `name`.
    pub fn insert(&mut self, table: &str, values: Vec<Value>) {
        let table = table.to_owned();
        self.added.push(AddedWrite::Insert { table, values });
    }

    /// Like [`Self::insert`], but replaces the row that has the same primary key.
    pub fn upsert(&mut self, table: &str, values: Vec<Value>) {
        let table = table.to_owned();
        self.added.push(AddedWrite::Upsert { table, values });
    }

    /// Deletes the row that has the given primary key.
    pub fn delete(&mut self, table: &str, key: Vec<Value>) {
        let table = table.to_owned();
        self.added.push(AddedWrite::Delete { table, key });
    }

    /// The writes that hooks have added so far, in order.
    pub fn added(&self) -> &[AddedWrite] {
        &self.added
    }

    /// Takes the writes that hooks have added.
    pub fn into_added(self) -> Vec<AddedWrite> {
        self.added
    }
}

/// A transaction has committed. No hook can undo that.
#[derive(Debug)]
#[non_exhaustive]
pub struct PostCommit {
    transaction_id: u64,
    version: u64,
    catalog_changes: Arc<[CatalogChange]>,
    row_changes: Arc<[RowChange]>,
}

impl PostCommit {
    /// The event, ready to be fired.
    pub fn new(
        transaction_id: u64,
        version: u64,
        catalog_changes: Arc<[CatalogChange]>,
        row_changes: Arc<[RowChange]>,
    ) -> Self {
        Self {
            transaction_id,
            version,
            catalog_changes,
            row_changes,
        }
    }

    /// The number of the transaction, which its [`PreCommit`] had too.
    pub fn transaction_id(&self) -> u64 {
        self.transaction_id
    }

    /// The version that the commit got.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// What it did to definitions.
    pub fn catalog_changes(&self) -> &[CatalogChange] {
        &self.catalog_changes
    }

    /// What it did to rows.
    pub fn row_changes(&self) -> &[RowChange] {
        &self.row_changes
    }
}
