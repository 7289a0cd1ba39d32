//! Walks over expressions that leave out what is in subqueries, which is bound by itself.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Visit, VisitMut, Visitor, VisitorMut};

/// The first thing that `look` finds. An expression comes before its parts.
pub(super) fn find_own<T>(node: &impl Visit, look: impl FnMut(&Expr) -> Option<T>) -> Option<T> {
    node.visit(&mut OutsideSubqueries::new(look)).break_value()
}

/// Visits each expression, before the parts that are left in it.
pub(super) fn visit_own(node: &mut impl VisitMut, visit: impl FnMut(&mut Expr)) {
    let ControlFlow::Continue(()) = node.visit(&mut OutsideSubqueries::new(visit));
}

struct OutsideSubqueries<F> {
    visit: F,
    open_queries: usize,
}

impl<F> OutsideSubqueries<F> {
    fn new(visit: F) -> Self {
        Self {
            visit,
            open_queries: 0,
        }
    }
}

impl<T, F: FnMut(&Expr) -> Option<T>> Visitor for OutsideSubqueries<F> {
    type Break = T;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<T> {
        self.open_queries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<T> {
        self.open_queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<T> {
        let found = (self.open_queries == 0).then(|| (self.visit)(expr));
        (found.flatten()).map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

impl<F: FnMut(&mut Expr)> VisitorMut for OutsideSubqueries<F> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.open_queries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.open_queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if self.open_queries == 0 {
            (self.visit)(expr);
        }
        ControlFlow::Continue(())
    }
}
