//! `INSERT`, `UPDATE` and `DELETE`: their plans, and how those run.

mod append;
mod defaults;
mod fill;
mod plan;
mod run;
mod values;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use sluicedb_catalog::Table;

pub(crate) use self::append::Append;
pub(crate) use self::defaults::Defaults;
use self::fill::Fill;
use self::values::ValuesColumn;
use crate::query::Selection;

/// What a statement wrote.
#[derive(Clone, Debug)]
pub struct Written {
    /// `INSERT`, `UPDATE` or `DELETE`.
    pub tag: &'static str,
    /// How many rows.
    pub rows: u64,
    /// The result of `RETURNING`. No batch is empty.
    pub returning: Vec<RecordBatch>,
}

pub(crate) struct WritePlan {
    table: Arc<Table>,
    action: Action,
    /// It reads the rows written, followed by the columns that a [`Rewrite`] carries.
    returning: Option<Selection>,
}

enum Action {
    Insert(NewRows, Conflict),
    Update(Rewrite),
    Delete(Rewrite),
}

enum NewRows {
    Values {
        columns: Vec<ValuesColumn>,
        rows: usize,
        /// One row with all that must be computed.
        computed: Option<Selection>,
    },
    Query(Selection, Vec<Fill>),
}

enum Conflict {
    Fail,
    Skip,
    /// Its query reads each row key, the existing row and the proposed one.
    Update(Rewrite),
}

/// Rows that exist, and what they become.
struct Rewrite {
    /// Its first column is the row key.
    selection: Selection,
    /// One for each column of the table; none for a `DELETE`.
    fills: Vec<Fill>,
    /// Whether the query may give a row several times.
    is_joined: bool,
    /// How many of its last columns are of other tables, for `RETURNING`.
    carried: usize,
}

impl WritePlan {
    pub(crate) fn schema(&self) -> Option<SchemaRef> {
        Some(self.returning.as_ref()?.schema.clone())
    }
}
