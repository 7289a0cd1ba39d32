//! A result's `TIMESTAMPTZ` columns carry the connection's time zone, in which they are printed.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use sluicedb_expr::TimeZone;

pub(crate) fn schema(schema: &SchemaRef, zone: TimeZone) -> SchemaRef {
    if zone == TimeZone::UTC {
        return schema.clone();
    }
    let field = |field: &FieldRef| {
        (**field)
            .clone()
            .with_data_type(zone.label_type(field.data_type()))
    };
    Arc::new(Schema::new(
        schema.fields().iter().map(field).collect::<Vec<_>>(),
    ))
}

pub(crate) fn batch(batch: RecordBatch, zone: TimeZone) -> RecordBatch {
    if zone == TimeZone::UTC || batch.num_columns() == 0 {
        return batch;
    }
    let columns = batch.columns().iter().map(|column| zone.label(column));
    RecordBatch::try_new(schema(batch.schema_ref(), zone), columns.collect())
        .expect("both are labelled alike")
}
