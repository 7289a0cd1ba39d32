//! `LIMIT`, `OFFSET` and `DISTINCT ON`: all keep the first rows of each group.

use std::{iter, slice};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast as cast_array;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, Limit, LogicalPlan, Operator, SortExpr,
};
use sluicedb_expr::Evaluator;
use sluicedb_rows::{ChangeBatch, Failures};

use super::lower::{Lowered, lower};
use super::subqueries::{Outer, Over, has_subquery};
use super::windows::lower_window;
use super::{Columns, Id, Node, Top, read_by};
use crate::{Error, Result};

/// Rows, and the order that they would have in a one-off query.
pub(super) type Ordered = (Lowered, Vec<SortExpr>);

/// Lowers the plans through which an order can reach a `LIMIT`, a `DISTINCT ON` or a window.
pub(super) fn lower_ordered(
    plan: &LogicalPlan,
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Ordered> {
    let over = |input, columns: &mut Columns| -> Result<_> {
        let (rows, order) = lower_ordered(input, outer, columns)?;
        Ok((Over::lowered(input, outer, rows), order))
    };
    match plan {
        LogicalPlan::Sort(sort) => {
            let mut input = Over::new(&sort.input, outer, columns)?;
            let order = inline_order(&mut input, &sort.expr, columns)?;
            Ok((input.rows, order))
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let (rows, order) = lower_ordered(&alias.input, outer, columns)?;
            Ok((rows.kept_small(columns)?, order))
        }
        LogicalPlan::Projection(projection) => {
            let (mut input, order) = over(&projection.input, columns)?;
            input.rows.outputs = input.inline_all(&projection.expr, columns)?;
            Ok((input.rows, order))
        }
        LogicalPlan::Filter(filter) => {
            let (mut input, order) = over(&filter.input, columns)?;
            input.filter(split_conjunction(&filter.predicate), columns)?;
            Ok((input.rows, order))
        }
        LogicalPlan::Limit(limit) => lower_limit(limit, outer, columns),
        LogicalPlan::Distinct(Distinct::On(on)) => lower_distinct_on(on, outer, columns),
        LogicalPlan::Window(window) => lower_window(window, outer, columns),
        other => Ok((lower(other, outer, columns)?, Vec::new())),
    }
}

fn inline_order(
    input: &mut Over<'_>,
    order: &[SortExpr],
    columns: &mut Columns,
) -> Result<Vec<SortExpr>> {
    let values = input.inline_all(order.iter().map(|key| &key.expr), columns)?;
    let keys = iter::zip(order, values).map(|(key, value)| key.with_expr(value));
    Ok(keys.collect())
}

fn lower_limit(limit: &Limit, outer: Outer<'_>, columns: &mut Columns) -> Result<Ordered> {
    let offset = count("OFFSET", limit.skip.as_deref(), columns)?.unwrap_or(0);
    let count = count("LIMIT", limit.fetch.as_deref(), columns)?;
    let (mut rows, order) = lower_ordered(&limit.input, outer, columns)?;
    if offset > 0 || count.is_some() {
        rows.keep_first(Vec::new(), order.clone(), (offset, count));
    }
    Ok((rows, order))
}

fn count(clause: &str, written: Option<&Expr>, columns: &Columns) -> Result<Option<i64>> {
    match written
        .map(|own| constant_count(clause, own, columns))
        .transpose()?
        .flatten()
    {
        Some(..0) => Err(Error::invalid(format!("{clause} must not be negative"))),
        count => Ok(count),
    }
}

pub(crate) fn constant_count(
    clause: &str,
    written: &Expr,
    columns: &Columns,
) -> Result<Option<i64>> {
    if !is_constant(written) {
        return Err(Error::unsupported(format_args!(
            "{clause} with a count that is not a constant"
        )));
    }
    let value = constant(written, &DataType::Int64, columns)?;
    Ok(value.as_primitive::<Int64Type>().iter().next().flatten())
}

fn is_constant(expr: &Expr) -> bool {
    !expr.any_column_refs() && !expr.contains_outer() && !has_subquery(expr)
}

fn constant(expr: &Expr, wanted: &DataType, columns: &Columns) -> Result<ArrayRef> {
    let (compiled, mut failures) = (columns.compile(expr, &[])?.0, Failures::default());
    let one_row = ChangeBatch::new(Vec::new(), vec![1]);
    let value = Evaluator::new(slice::from_ref(&compiled), &[])?.evaluate(&one_row, &mut failures);
    if let Some((message, _)) = failures.iter().next() {
        return Err(Error::invalid(message));
    }
    cast_array(&value.columns()[0], wanted).map_err(|cause| Error::invalid(cause.to_string()))
}

fn lower_distinct_on(on: &DistinctOn, outer: Outer<'_>, columns: &mut Columns) -> Result<Ordered> {
    let (rows, inherited) = lower_ordered(&on.input, outer, columns)?;
    let mut input = Over::lowered(&on.input, outer, rows);
    let groups = input.inline_all(&on.on_expr, columns)?;
    let order = match &on.sort_expr {
        Some(own) => inline_order(&mut input, own, columns)?,
        None => inherited,
    };
    input.rows.outputs = input.inline_all(&on.select_expr, columns)?;
    input.rows.keep_first(groups, order.clone(), (0, Some(1)));
    Ok((input.rows, order))
}

/// DataFusion's ranks are unsigned, and the binder casts them back. Without the two casts, a condition
/// on a rank can't fail, and so can move down to it.
pub(super) fn plain_rank(expr: Expr) -> Expr {
    if let Expr::ScalarFunction(call) = &expr
        && let [Expr::Cast(unsigned)] = &call.args[..]
        && call.name().eq_ignore_ascii_case("::bigint")
        && matches!(*unsigned.expr, Expr::Column(_))
        && unsigned.field.data_type() == &DataType::UInt64
    {
        return (*unsigned.expr).clone();
    }
    expr
}

/// The greatest rank that can meet `condition`, if it is a comparison with a constant.
pub(super) fn last_rank(rank: Id, condition: &Expr, columns: &Columns) -> Option<i64> {
    let Expr::BinaryExpr(binary) = condition else {
        return None;
    };
    let (op, bound) = match (&*binary.left, &*binary.right) {
        (left, right) if *left == rank.expr() => (binary.op, right),
        (left, right) if *right == rank.expr() => (binary.op.swap()?, left),
        _ => return None,
    };
    let bound = constant(
        Some(bound).filter(|own| is_constant(own))?,
        &DataType::Float64,
        columns,
    );
    let bound = bound.ok()?.as_primitive::<Float64Type>().iter().next()?;
    let last = match (op, bound) {
        (Operator::Lt, Some(bound)) => bound.ceil() - 1.0,
        (Operator::LtEq | Operator::Eq, Some(bound)) => bound,
        _ => return None,
    };
    // NaN is greater than every number.
    (!last.is_nan()).then_some((last as i64).max(0))
}

impl Lowered {
    /// A subquery may be in a tree several times, and ties must go the same way in each. So all that
    /// the outputs read is carried, whether or not it is used.
    fn keep_first(
        &mut self,
        groups: Vec<Expr>,
        order: Vec<SortExpr>,
        (offset, limit): (i64, Option<i64>),
    ) {
        let keys = order.iter().map(|key| &key.expr);
        let top = Top {
            carried: read_by(self.outputs.iter().chain(&self.domain).chain(keys)),
            groups: [self.domain.clone(), groups].concat(),
            order,
            offset,
            limit,
            rank: None,
        };
        let input = Box::new(std::mem::take(&mut self.node));
        self.node = Node::Top { input, top };
    }
}
