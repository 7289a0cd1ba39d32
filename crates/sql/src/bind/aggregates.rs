//! Calls that compute over several rows, outside subqueries.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident, OrderByExpr, Visit, VisitMut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::ordered_set::ORDERED_SETS;
use super::select::has_subquery;
use super::walk::{find_own, visit_own};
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
    matches!(find_own(node, found_at), Some(Found::Aggregate(_)))
}

pub(super) fn is_aggregate(expr: &Expr) -> bool {
    matches!(found_at(expr), Some(Found::Aggregate(_)))
}

/// `place` names a clause that is computed row by row.
pub(super) fn refuse_aggregates(node: &impl Visit, place: &str) -> Result<()> {
    let (kind, span) = match find_own(node, found_at) {
        None => return Ok(()),
        Some(Found::Aggregate(span)) => ("aggregate", span),
        Some(Found::Window(span)) => ("window", span),
    };
    Err(Error::invalid(format!("{kind} functions are not allowed in {place}")).at(span))
}

/// `place` names a clause that is computed before any window function.
pub(super) fn refuse_windows(node: &mut impl VisitMut, place: &str) -> Result<()> {
    let mut outcome = Ok(());
    calls_in(node, |call| {
        if is_window(call) && outcome.is_ok() {
            outcome = refuse_aggregates(call, place);
        }
    });
    outcome
}

pub(super) fn is_window(expr: &Expr) -> bool {
    matches!(found_at(expr), Some(Found::Window(_)))
}

/// Visits each such call, before any that are left in it.
pub(super) fn calls_in(node: &mut impl VisitMut, mut visit: impl FnMut(&mut Expr)) {
    visit_own(node, |expr| {
        if found_at(expr).is_some() {
            visit(expr);
        }
    });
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
    let is_aggregate = |name: &str| AGGREGATES.contains(&name) || ORDERED_SETS.contains(&name);
    match call.over {
        Some(_) => Some(Found::Window(name.span)),
        None => is_aggregate(&fold(name)).then_some(Found::Aggregate(name.span)),
    }
}

/// The order of a `DISTINCT` aggregate must be its argument, which two copies of a subquery no longer
/// are once they are bound. So such a key waits as `*`, until [`restore_distinct_order`].
pub(super) fn hide_distinct_order(call: &mut Function) {
    if let Some((argument, keys)) = distinct_order(call)
        && has_subquery(argument)
    {
        for key in keys.iter_mut().filter(|key| key.expr == *argument) {
            key.expr = Expr::Wildcard(AttachedToken::empty());
        }
    }
}

pub(super) fn restore_distinct_order(call: &mut Function) {
    if let Some((argument, keys)) = distinct_order(call) {
        for key in keys
            .iter_mut()
            .filter(|key| matches!(key.expr, Expr::Wildcard(_)))
        {
            key.expr = argument.clone();
        }
    }
}

fn distinct_order(call: &mut Function) -> Option<(&Expr, &mut [OrderByExpr])> {
    let FunctionArguments::List(list) = &mut call.args else {
        return None;
    };
    match (
        list.duplicate_treatment,
        list.args.first(),
        &mut list.clauses[..],
    ) {
        (
            Some(DuplicateTreatment::Distinct),
            Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))),
            [FunctionArgumentClause::OrderBy(keys)],
        ) => Some((argument, keys)),
        _ => None,
    }
}
