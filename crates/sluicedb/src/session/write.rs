//! `INSERT`, `UPDATE`, `DELETE` and appends.

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::TableReference;
use sluicedb_rows::{ChangeBatch, Changed, Inserted, OnConflict};
use sluicedb_runtime::Transaction;
use sluicedb_sql::{BoxError, Name, Tables};

use super::{Reply, Session, Wanted, inputs, not_a_query};
use crate::archives::Points;
use crate::rows::Batches;
use crate::statement::Plan;
use crate::{Done, Error, Result, Statement, Value};

impl Session {
    pub(super) fn write(
        &mut self,
        statement: &Statement,
        values: &[Value],
        wanted: Wanted,
    ) -> Result<Reply> {
        let (is_in_block, settings) = (self.block.is_some(), self.settings().clone());
        let (done, returned) = self.change(|backend, transaction| {
            let plan = statement.plan(&settings, transaction.catalog())?;
            if wanted == Wanted::Rows && plan.prepared.schema().is_none() {
                return Err(not_a_query());
            }
            let inputs = inputs(backend, transaction, &plan, values)?;
            let mut points = Points::new(backend, is_in_block);
            let written = plan
                .planner
                .write(
                    &plan.prepared,
                    inputs,
                    &mut Writer(transaction, &mut points),
                )
                .map_err(Error::of_sql)?;
            points.store()?;
            let returned = Batches::of(&plan, written.returning);
            Ok((counted(written.tag, written.rows), returned))
        })?;
        Ok(match returned {
            Some(mut batches) => {
                batches.done = Some(done);
                Reply::Rows(batches)
            }
            None => Reply::Done(done),
        })
    }

    pub(crate) fn append(&mut self, table: &str, batches: &[RecordBatch]) -> Result<Done> {
        // A server appends for `COPY`.
        let is_copy = self.settings().guest.is_some();
        self.guarded(|session| session.append_to(&table_name(table)?, batches, is_copy))
    }

    /// `COPY` takes values for any identity column.
    pub(crate) fn append_to(
        &mut self,
        name: &Name,
        batches: &[RecordBatch],
        is_copy: bool,
    ) -> Result<Done> {
        let is_in_block = self.block.is_some();
        let (settings, planner) = (self.settings().clone(), self.planner());
        let (done, ()) = self.change(|backend, transaction| {
            let mut rows = 0;
            let mut points = Points::new(backend, is_in_block);
            for alike in batches.chunk_by(|a, b| a.schema_ref() == b.schema_ref()) {
                let plan = Plan::new(&settings, transaction.catalog(), |relations| {
                    planner.prepare_append(name, alike[0].schema_ref(), is_copy, &relations)
                })?;
                for batch in alike {
                    let inputs = inputs(backend, transaction, &plan, &[])?;
                    let mut tables = Writer(transaction, &mut points);
                    let written = planner.append(&plan.prepared, batch, inputs, &mut tables);
                    rows += written.map_err(Error::of_sql)?.rows;
                }
            }
            points.store()?;
            Ok((counted("INSERT", rows), ()))
        })?;
        Ok(done)
    }
}

fn counted(tag: &'static str, rows: u64) -> Done {
    Done {
        row_count: Some(rows),
        ..Done::new(tag, Vec::new())
    }
}

pub(crate) fn table_name(text: &str) -> Result<Name> {
    let reference = TableReference::parse_str(text);
    if reference.catalog().is_some() {
        return Err(Error::invalid(format_args!(
            "\"{text}\" is not a table's name: it has more than two parts"
        )));
    }
    Ok(Name {
        namespace: reference.schema().map(str::to_owned),
        name: reference.table().to_owned(),
    })
}

/// The planner and the runtime know nothing of each other.
struct Writer<'a, 'b>(&'a mut Transaction, &'a mut Points<'b>);

impl Tables for Writer<'_, '_> {
    fn generate(&mut self, table: u32, column: usize, count: usize) -> Result<ArrayRef, BoxError> {
        Ok(self.0.generate(table, column, count)?)
    }

    fn insert(
        &mut self,
        table: u32,
        rows: &ChangeBatch,
        on_conflict: OnConflict,
        returning: bool,
    ) -> Result<Inserted, BoxError> {
        match self.0.catalog().tables.get(&table) {
            Some(own) if own.archived().is_some() => Ok(self.1.add(own, rows)?),
            _ => Ok(self.0.insert(table, rows, on_conflict, returning)?),
        }
    }

    fn update(
        &mut self,
        table: u32,
        changes: &[(ArrayRef, ChangeBatch)],
        returning: bool,
    ) -> Result<Changed, BoxError> {
        Ok(self.0.update(table, changes, returning)?)
    }

    fn delete(
        &mut self,
        table: u32,
        keys: &ArrayRef,
        returning: bool,
    ) -> Result<Changed, BoxError> {
        Ok(self.0.delete(table, keys, returning)?)
    }
}
