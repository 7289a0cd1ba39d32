//! Queries that only filter, project and limit one table. They keep its order, and need no
//! DataFusion to run.

use std::iter;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{self, LogicalPlan};
use sluicedb_expr::{Evaluator, Expr, KeySpans};
use sluicedb_rows::{ChangeBatch, Column, ColumnType, KeySpan};

use crate::inputs::Context;

use crate::table::{Batches, Lookup, Lookups, Table, one_row};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Direct {
    /// None without `FROM`.
    table: Option<Arc<Table>>,
    columns: Vec<Column>,
    lookups: Lookups,
    filter: Option<Evaluator>,
    offset: Option<Evaluator>,
    limit: Option<Evaluator>,
    outputs: Evaluator,
}

impl Direct {
    /// None unless the plan, which must have its types, is of this kind.
    pub(super) fn of(plan: &LogicalPlan, arguments: &[ColumnType]) -> Option<Self> {
        let (offset, limit, plan) = match plan {
            LogicalPlan::Limit(cut) => (cut.skip.as_deref(), cut.fetch.as_deref(), &*cut.input),
            other => (None, None, other),
        };
        let LogicalPlan::Projection(projection) = plan else {
            return None;
        };
        let (condition, input) = match &*projection.input {
            LogicalPlan::Filter(filter) => (Some(&filter.predicate), &*filter.input),
            other => (None, other),
        };
        let table = match without_aliases(input) {
            LogicalPlan::TableScan(scan) => Some(Table::of(scan)?),
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => None,
            _ => return None,
        };

        let mut places = Vec::new();
        let mut translate = |expr: &logical_expr::Expr| {
            let mut position_of = |place| {
                let known = places.iter().position(|&other| other == place);
                arguments.len()
                    + known.unwrap_or_else(|| {
                        places.push(place);
                        places.len() - 1
                    })
            };
            Expr::with_arguments(expr, input.schema(), &mut position_of).ok()
        };
        let outputs: Vec<_> = projection
            .expr
            .iter()
            .map(&mut translate)
            .collect::<Option<_>>()?;
        let condition = if_present(condition, translate)?;

        let all_columns = table.as_ref().map_or(&[][..], |table| &table.columns);
        let columns: Vec<_> = places.iter().map(|&i| all_columns[i].clone()).collect();
        let column_types = columns.iter().map(|column| column.column_type);
        let types: Vec<_> = arguments.iter().copied().chain(column_types).collect();
        let compile = |expr: &Expr| Evaluator::new(slice::from_ref(expr), &types).ok();
        let count =
            |expr| compile(&Expr::with_arguments(expr, &DFSchema::empty(), &mut |i| i).ok()?);
        let lookups = match &table {
            Some(table) => table
                .lookups(condition.as_slice(), arguments, &places)
                .ok()?,
            None => Lookups::default(),
        };
        Some(Self {
            filter: if_present(condition.as_ref(), compile)?,
            offset: if_present(offset, count)?,
            limit: if_present(limit, count)?,
            outputs: Evaluator::new(&outputs, &types).ok()?,
            table,
            columns,
            lookups,
        })
    }

    /// Of the table's own key. None if that does not help.
    pub(super) fn spans(&self, arguments: &[ArrayRef]) -> Option<KeySpans> {
        self.lookups.by_key.as_ref()?.spans(arguments)
    }

    /// Blocks, and so does the iterator.
    pub(super) fn rows(self: &Arc<Self>, context: &Context) -> Result<DirectRows> {
        self.rows_of(self.lookups.narrowest(&context.arguments), context)
    }

    pub(super) fn rows_in(
        self: &Arc<Self>,
        spans: Option<&[KeySpan]>,
        context: &Context,
    ) -> Result<DirectRows> {
        self.rows_of(
            spans.map(|spans| Lookup {
                index: None,
                spans: spans.to_vec(),
            }),
            context,
        )
    }

    fn rows_of(self: &Arc<Self>, lookup: Option<Lookup>, context: &Context) -> Result<DirectRows> {
        let arguments = context.arguments.clone();
        Ok(DirectRows {
            to_skip: count("OFFSET", &self.offset, &arguments)?.unwrap_or(0),
            to_give: count("LIMIT", &self.limit, &arguments)?.unwrap_or(usize::MAX),
            batches: match &self.table {
                Some(table) => table.open(&self.columns, lookup.as_ref(), context)?,
                None => Box::new(iter::once(Ok(one_row()))),
            },
            direct: self.clone(),
            arguments,
        })
    }

    /// The row of a query that is nothing but a select list.
    pub(crate) fn only_row(&self, arguments: &[ArrayRef]) -> Result<ChangeBatch> {
        Ok(self.outputs.compute(arguments, &one_row())?)
    }
}

/// `Some(None)` for nothing, and None if `convert` fails.
fn if_present<T, U>(item: Option<T>, convert: impl FnOnce(T) -> Option<U>) -> Option<Option<U>> {
    item.map_or(Some(None), |item| convert(item).map(Some))
}

/// Looks past what only renames columns.
fn without_aliases(plan: &LogicalPlan) -> &LogicalPlan {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => without_aliases(&alias.input),
        LogicalPlan::Projection(projection) => {
            let column = |expr: &logical_expr::Expr| expr.clone().unalias().try_as_col().cloned();
            let inputs = projection.input.schema().columns().into_iter().map(Some);
            match projection.expr.iter().map(column).eq(inputs) {
                true => without_aliases(&projection.input),
                false => plan,
            }
        }
        _ => plan,
    }
}

fn count(clause: &str, count: &Option<Evaluator>, arguments: &[ArrayRef]) -> Result<Option<usize>> {
    let Some(count) = count else {
        return Ok(None);
    };
    let computed = count.compute(arguments, &one_row())?;
    let value = computed.columns()[0].as_primitive::<Int64Type>();
    let negative = |_| Error::Execution(format!("{clause} must not be negative"));
    (value
        .is_valid(0)
        .then(|| usize::try_from(value.value(0)).map_err(negative)))
    .transpose()
}

/// A batch, perhaps empty, for each one that is read.
pub(crate) struct DirectRows {
    direct: Arc<Direct>,
    arguments: Arc<[ArrayRef]>,
    batches: Batches,
    to_skip: usize,
    to_give: usize,
}

impl DirectRows {
    fn select(&mut self, mut batch: ChangeBatch) -> Result<ChangeBatch> {
        if let Some(filter) = &self.direct.filter {
            batch = filter.keep(&self.arguments, batch)?;
        }
        let skipped = self.to_skip.min(batch.len());
        let given = self.to_give.min(batch.len() - skipped);
        (self.to_skip, self.to_give) = (self.to_skip - skipped, self.to_give - given);
        if given < batch.len() {
            batch = batch.slice(skipped, given);
        }
        Ok(self.direct.outputs.compute(&self.arguments, &batch)?)
    }
}

impl Iterator for DirectRows {
    type Item = Result<ChangeBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.to_give == 0 {
            return None;
        }
        let batch = self.batches.next()?.map_err(Error::Scan);
        Some(batch.and_then(|batch| self.select(batch)))
    }
}
