//! Inserts of Arrow batches.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{FieldRef, Fields, Schema};
use datafusion::execution::SessionState;
use sluicedb_catalog::Table;
use sluicedb_expr::{TimeZone, assigned_type};
use sluicedb_rows::{BATCH_ROWS, ChangeBatch, OnConflict};

use super::fill::{Fill, FillPlanner, Filler};
use super::{Defaults, Written};
use crate::bind::Cell;
use crate::{Error, Result, Tables};

pub(crate) struct Append {
    table: Arc<Table>,
    fields: Fields,
    fills: Vec<Fill>,
}

impl Append {
    pub(crate) fn new(
        session: &SessionState,
        defaults: &Defaults,
        table: Arc<Table>,
        cells: &[Cell],
        schema: &Schema,
    ) -> Result<Self> {
        let mut outputs = Vec::new();
        for field in schema.fields() {
            let own = assigned_type(field.data_type())?;
            outputs.push((!field.data_type().is_null()).then_some(own));
        }
        let planner = FillPlanner {
            session,
            defaults,
            table: &table,
            parameters: &[],
            outputs: &outputs,
        };
        Ok(Self {
            fills: planner.row(cells)?,
            fields: schema.fields().clone(),
            table,
        })
    }

    pub(crate) fn run(
        &self,
        batch: &RecordBatch,
        arguments: &[ArrayRef],
        zone: TimeZone,
        tables: &mut dyn Tables,
    ) -> Result<Written> {
        let given = batch.schema_ref().fields();
        let is_same =
            |(a, b): (&FieldRef, &FieldRef)| a.name() == b.name() && a.data_type() == b.data_type();
        if given.len() != self.fields.len() || !given.iter().zip(&self.fields).all(is_same) {
            return Err(Error::invalid(
                "the batch's columns are not those that the append was prepared for",
            ));
        }
        let mut filler = Filler {
            table: &self.table,
            arguments,
            zone,
            tables,
        };
        let mut count = 0;
        for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
            let part = batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start));
            let (_, columns, length) = part.into_parts();
            let rows = filler.rows(&self.fills, &ChangeBatch::new(columns, vec![1; length]))?;
            let inserted = filler
                .tables
                .insert(self.table.id, &rows, OnConflict::Fail, false);
            count += inserted.map_err(Error::Scan)?.changed.count;
        }
        Ok(Written {
            tag: "INSERT",
            rows: count,
            returning: Vec::new(),
        })
    }
}
