use sluicedb_rows::{ChangeBatch, Column};

use crate::BoxError;

/// The namespace that an unqualified name is in.
pub const DEFAULT_NAMESPACE: &str = "public";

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
}

/// The tables and views, all at one point of the input.
pub trait Relations: Send + Sync + 'static {
    /// Everything that can be read.
    fn list(&self) -> Vec<Relation>;

    /// Reads the given columns, perhaps none, of every row. All weights are 1.
    ///
    /// This and the iterator may block. A query may scan a relation several times.
    fn scan(
        &self,
        id: u32,
        columns: &[Column],
    ) -> Result<Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>, BoxError>;
}
