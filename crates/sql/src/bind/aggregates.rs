//! Finds calls that compute over several rows, outside subqueries.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, Visit, Visitor};
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::syntax::fold;
use crate::{Error, Result};

const AGGREGATES: [&str; 13] = [
    "avg",
    "bool_and",
    "bool_or",
    "count",
    "first",
    "first_value",
    "grouping",
    "last",
    "max",
    "min",
    "sum",
    "time_weighted_avg",
    "twavg",
];

enum Found {
    Aggregate(Span),
    Window(Span),
}

/// Whether the first such call is an aggregate.
pub(super) fn has_aggregate(node: &impl Visit) -> bool {
    matches!(find(node), Some(Found::Aggregate(_)))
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
        let (0, Expr::Function(call)) = (self.open_queries, expr) else {
            return ControlFlow::Continue(());
        };
        let is_aggregate = |name: &Ident| AGGREGATES.contains(&&*fold(name));
        match call.name.0.last().and_then(|part| part.as_ident()) {
            Some(name) if call.over.is_some() => ControlFlow::Break(Found::Window(name.span)),
            Some(name) if is_aggregate(name) => ControlFlow::Break(Found::Aggregate(name.span)),
            _ => ControlFlow::Continue(()),
        }
    }
}
