use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, new_null_array,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::de::DeserializeOwned;
use sluicedb_expr::TimeZone;
use sluicedb_rows::Column;

use crate::{Error, ErrorKind, Result, from_batch, zoned};

/// Changes to the result of a [`Subscription`](crate::Subscription), all of one version.
///
/// A large version comes as several updates. The result is whole after the one that
/// [`is_last`](Self::is_last).
#[derive(Clone, Debug)]
pub struct Update {
    version: u64,
    rows: RecordBatch,
    diffs: Int64Array,
    is_initial: bool,
    is_last: bool,
    shown: SchemaRef,
}

/// The columns of a subscription's query, and the same after `sluice_version` and `sluice_diff`.
#[derive(Clone)]
pub(crate) struct Schemas {
    pub(crate) rows: SchemaRef,
    pub(crate) shown: SchemaRef,
    zone: TimeZone,
}

impl Schemas {
    pub(crate) fn new(columns: &[Column], zone: TimeZone) -> Self {
        let fields = || columns.iter().map(Column::to_arrow);
        let own = ["sluice_version", "sluice_diff"];
        let own = own.map(|name| Field::new(name, DataType::Int64, false));
        let shown: Vec<_> = own.into_iter().chain(fields()).collect();
        Self {
            rows: zoned::schema(&Arc::new(Schema::new(fields().collect::<Vec<_>>())), zone),
            shown: zoned::schema(&Arc::new(Schema::new(shown)), zone),
            zone,
        }
    }
}

impl Update {
    pub(crate) fn new(update: sluicedb_runtime::Update, schemas: &Schemas) -> Result<Self> {
        let changes = update.changes;
        let options = RecordBatchOptions::new().with_row_count(Some(changes.len()));
        let schema = schemas.rows.clone();
        let rows = match changes.is_empty() {
            true => Ok(RecordBatch::new_empty(schema)),
            false => {
                let columns = changes.columns().iter().map(|own| schemas.zone.label(own));
                RecordBatch::try_new_with_options(schema, columns.collect(), &options)
            }
        };
        Ok(Self {
            version: update.version,
            rows: rows.map_err(|cause| {
                Error::new(ErrorKind::Execution, format!("internal error: {cause}"))
            })?,
            diffs: Int64Array::new(changes.weights().clone(), None),
            is_initial: update.is_initial,
            is_last: update.is_last,
            shown: schemas.shown.clone(),
        })
    }

    /// The version that these changes lead to. `SUBSCRIBE … AFTER` it goes on with the next.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether this is part of the result as it was when the subscription began.
    pub fn is_initial(&self) -> bool {
        self.is_initial
    }

    /// Whether this ends its version: all changes of the commit have now come.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// The rows that come or go, with the columns of the query. There may be none.
    pub fn rows(&self) -> &RecordBatch {
        &self.rows
    }

    /// For each row, the copies that are added, or removed if it is negative. A row that changes
    /// goes in its old form and comes in its new one.
    pub fn diffs(&self) -> &[i64] {
        self.diffs.values()
    }

    /// Each row as a Rust value, by the rules of [`from_batch`], with its diff.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<Vec<(T, i64)>> {
        let rows = from_batch(&self.rows)?.into_iter();
        Ok(rows.zip(self.diffs().iter().copied()).collect())
    }

    /// The rows, after the columns `sluice_version` and `sluice_diff`.
    pub fn to_batch(&self) -> RecordBatch {
        self.show(self.diffs.clone(), self.rows.columns().iter().cloned())
    }

    /// If this ends its version, a row that says so among those of [`to_batch`](Self::to_batch).
    /// Its `sluice_diff` is 0, and the columns of the query are NULL.
    pub fn end_mark(&self) -> Option<RecordBatch> {
        let fields = self.rows.schema_ref().fields().iter();
        let nulls = fields.map(|field| new_null_array(field.data_type(), 1));
        self.is_last.then(|| self.show(vec![0].into(), nulls))
    }

    fn show(&self, diffs: Int64Array, columns: impl Iterator<Item = ArrayRef>) -> RecordBatch {
        let versions = Int64Array::from_value(self.version.cast_signed(), diffs.len());
        let own: [ArrayRef; 2] = [Arc::new(versions), Arc::new(diffs)];
        RecordBatch::try_new(self.shown.clone(), own.into_iter().chain(columns).collect())
            .expect("both schemas were made from the same columns")
    }
}
