//! What the layer that plans a write and the layer that makes it tell each other.

use arrow_array::ArrayRef;

use crate::ChangeBatch;

/// What an insert does with a row whose key is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    /// The statement fails.
    Fail,
    /// The row is left out.
    Skip,
    /// The row is left out and comes back in [`Inserted::conflicts`]. The statement fails if it
    /// has already written or reported the row that holds the key.
    Report,
}

/// The outcome of a write.
#[derive(Clone, Debug, Default)]
pub struct Changed {
    /// The number of rows inserted, updated or deleted.
    pub count: u64,
    /// If they were asked for: the rows as written or, for a delete, as they were.
    pub rows: Vec<ChangeBatch>,
}

/// The outcome of an insert.
#[derive(Clone, Debug, Default)]
pub struct Inserted {
    /// The rows that went in.
    pub changed: Changed,
    /// The rows that did not, under [`OnConflict::Report`].
    pub conflicts: Vec<Conflicts>,
}

/// Rows whose keys were taken. The three fields line up row by row.
#[derive(Clone, Debug)]
pub struct Conflicts {
    /// The stored keys of the existing rows.
    pub keys: ArrayRef,
    /// The rows that hold the keys.
    pub existing: ChangeBatch,
    /// The rows that were to be inserted.
    pub proposed: ChangeBatch,
}
