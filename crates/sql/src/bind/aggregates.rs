//! Calls that compute over several rows, outside subqueries.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident, Query, Spanned, Visit, Visitor, visit_expressions,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::scope::Scope;
use crate::syntax::fold;
use crate::{Error, Result};

const AGGREGATES: [&str; 24] = [
    "array_agg",
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "count",
    "every",
    "first",
    "grouping",
    "last",
    "max",
    "min",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "string_agg",
    "sum",
    "time_weighted_avg",
    "twavg",
    "var_pop",
    "var_samp",
    "variance",
];

const RANKS: [&str; 3] = ["dense_rank", "rank", "row_number"];

enum Found {
    Aggregate(Span),
    Window(Span),
}

/// Whether the first such call is an aggregate.
pub(super) fn has_aggregate(node: &impl Visit) -> bool {
    matches!(find(node), Some(Found::Aggregate(_)))
}

pub(super) fn is_aggregate(expr: &Expr) -> bool {
    matches!(found_at(expr), Some(Found::Aggregate(_)))
}

/// `place` names a clause that is computed row by row.
pub(super) fn refuse_aggregates(node: &impl Visit, place: &str) -> Result<()> {
    let (kind, span) = match find(node) {
        None => return Ok(()),
        Some(Found::Aggregate(span)) => ("aggregate", span),
        Some(Found::Window(span)) => ("window", span),
    };
    Err(Error::invalid(format!("{kind} functions are not allowed in {place}")).at(span))
}

/// PostgreSQL computes such a call in the outer query, and DataFusion in the subquery.
pub(super) fn refuse_outer_aggregate(bound: &Expr, scopes: &[Scope]) -> Result<()> {
    let (Some((own, outer)), Some(Found::Aggregate(span))) = (scopes.split_last(), found_at(bound))
    else {
        return Ok(());
    };
    if outer.iter().any(|scope| scope.is_read_by(bound)) && !own.is_read_by(bound) {
        let feature = "an aggregate of only the outer query's columns";
        return Err(Error::unsupported(feature).at(span));
    }
    Ok(())
}

pub(super) fn is_rank(call: &Function) -> bool {
    let name = call.name.0.last().and_then(|part| part.as_ident());
    call.over.is_some() && name.is_some_and(|name| RANKS.contains(&&*fold(name)))
}

fn found_at(expr: &Expr) -> Option<Found> {
    let Expr::Function(call) = expr else {
        return None;
    };
    let name: &Ident = call.name.0.last()?.as_ident()?;
    match call.over {
        Some(_) => Some(Found::Window(name.span)),
        None => (AGGREGATES.contains(&&*fold(name))).then_some(Found::Aggregate(name.span)),
    }
}

fn find(node: &impl Visit) -> Option<Found> {
    node.visit(&mut Finder { open_queries: 0 }).break_value()
}

struct Finder {
    open_queries: usize,
}

impl Visitor for Finder {
    type Break = Found;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Found> {
        self.open_queries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Found> {
        self.open_queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Found> {
        match found_at(expr) {
            Some(found) if self.open_queries == 0 => ControlFlow::Break(found),
            _ => ControlFlow::Continue(()),
        }
    }
}

/// The order of a `DISTINCT` aggregate must be its argument, which two copies of a subquery no longer
/// are once they are bound. Without an order, the values go up anyway.
pub(super) fn settle_distinct_order(call: &mut Function) -> Result<()> {
    let FunctionArguments::List(list) = &mut call.args else {
        return Ok(());
    };
    let (
        Some(DuplicateTreatment::Distinct),
        [FunctionArgumentClause::OrderBy(keys)],
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))),
    ) = (
        list.duplicate_treatment,
        &list.clauses[..],
        list.args.first(),
    )
    else {
        return Ok(());
    };
    let subquery = visit_expressions(argument, |own| match own {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    if subquery.is_continue() || keys.iter().any(|key| key.expr != *argument) {
        return Ok(());
    } else if keys
        .iter()
        .any(|key| key.options.asc == Some(false) || key.options.nulls_first == Some(true))
    {
        let feature = "a DISTINCT aggregate of a subquery in any order but the default";
        return Err(Error::unsupported(feature).at(argument.span()));
    }
    list.clauses.clear();
    Ok(())
}
