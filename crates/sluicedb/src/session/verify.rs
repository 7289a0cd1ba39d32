//! `VERIFY`: computes a view from scratch, and compares that with its rows at the same point.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::TimestampMicrosecondType;
use sluicedb_catalog::{CLOCK, Catalog, Holder, Table, View};
use sluicedb_runtime::{Reader, Transaction};
use sluicedb_sql::Name;

use super::{Session, inputs};
use crate::backend::Backend;
use crate::comparison::differences;
use crate::rows::Batches;
use crate::saved::{Resolver, planner_of};
use crate::settings::Settings;
use crate::statement::Plan;
use crate::{Done, Error, ErrorKind, Result};

impl Session {
    pub(super) fn verify(&mut self, name: &Name) -> Result<Done> {
        let warden = self.warden();
        let rows = self.inspect(|backend, transaction| {
            let catalog = transaction.catalog();
            let view = Vec::from_iter(catalog.relation_named(name).map(|own| own.id));
            warden.check_reads(backend, &catalog, &view)?;
            verify(backend, transaction, name)
        })?;
        Ok(Done {
            row_count: Some(rows),
            ..Done::new("VERIFY", Vec::new())
        })
    }
}

/// Returns the number of the view's rows.
fn verify(backend: &Arc<Backend>, transaction: &mut Transaction, name: &Name) -> Result<u64> {
    let catalog = transaction.catalog();
    let view = find(&catalog, name)?;
    let planner = Arc::new(planner_of(backend, view)?);
    // It reads as the view does, not as the user.
    let settings = Arc::new(Settings::new(planner.clone()));
    let plan = Arc::new(Plan::new(&settings, catalog.clone(), |relations| {
        planner.prepare_verification(&Resolver::new(&catalog, &relations).query(&view.query))
    })?);
    // All readers of one transaction read the same point.
    let reader = transaction
        .reader(&[view.id, CLOCK])
        .map_err(Error::of_engine)?;
    let mut inputs = inputs(backend, transaction, &plan, &[])?;
    if view.reads.contains_key(&CLOCK) {
        inputs.now_micros = clock(&reader)?;
    }
    let mut rows = 0;
    let found = differences(|visit| {
        rows = 0;
        for batch in reader
            .scan(view.id, &view.columns, None)
            .map_err(Error::of_engine)?
        {
            let batch = batch.map_err(Error::of_engine)?;
            rows += batch.len() as u64;
            visit(batch.columns(), 1)?;
        }
        let mut computed = Batches::spawn(backend, plan.clone(), inputs.clone(), None);
        while let Some(batch) = computed.next() {
            let batch = batch?;
            let typed = (batch.columns().iter().zip(&view.columns))
                .map(|(values, column)| sluicedb_expr::assign(values, column.column_type));
            let typed: std::result::Result<Vec<_>, _> = typed.collect();
            visit(
                &typed.map_err(|cause| Error::new(ErrorKind::Execution, cause))?,
                -1,
            )?;
        }
        Ok(())
    })?;
    found.map_or(Ok(rows), |found| Err(differs(view, &found)))
}

fn find<'a>(catalog: &'a Catalog, name: &Name) -> Result<&'a View> {
    let Some(relation) = catalog.relation_named(name) else {
        return Err(Error::invalid(format_args!(
            "materialized view \"{name}\" does not exist"
        )));
    };
    match (relation.holder, relation.stopped) {
        (Holder::View(view), None) => Ok(view),
        (Holder::View(_), Some(message)) => Err(Error::new(ErrorKind::Stopped, message)),
        _ => Err(Error::invalid(format_args!(
            "\"{name}\" is not a materialized view"
        ))),
    }
}

fn clock(reader: &Reader) -> Result<i64> {
    let mut scan = reader
        .scan(CLOCK, &Table::clock().columns, None)
        .map_err(Error::of_engine)?;
    let row = scan.next().transpose().map_err(Error::of_engine)?;
    let row = row.ok_or_else(|| Error::new(ErrorKind::Storage, "system.clock has lost its row"))?;
    Ok(row.columns()[0]
        .as_primitive::<TimestampMicrosecondType>()
        .value(0))
}

fn differs(view: &View, rows: &[(String, i64)]) -> Error {
    let mut message = format!(
        "view \"{}\" differs from its query, in rows such as these:",
        view.full_name()
    );
    for (row, copies) in rows {
        let side = if *copies > 0 { "too many" } else { "too few" };
        message.push_str(&format!("\n  {} {side} of ({row})", copies.abs()));
    }
    Error::new(ErrorKind::Execution, message)
}
