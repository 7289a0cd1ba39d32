//! Tells apart expressions to which DataFusion would give one name.
//!
//! It names an aggregate, a window function or a key by its text, less parentheses and what is in its
//! subqueries, and refuses two of one name. So those parts are put in a `CASE` with a number of their
//! own. That hides them from optimizers, and is done only where it is needed.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::ast::{
    Expr, Query, Select, VisitMut, VisitorMut, visit_expressions_mut,
};

use crate::bind::{column_name, expression};
use crate::lists::position_in;

/// Two of these with one name are not refused, but taken for the same.
pub(crate) fn tell_unnests_apart(query: &mut Query) {
    let mut numbering = Numbering::default();
    let ControlFlow::Continue(()) = visit_expressions_mut(query, |expr| match expr {
        Expr::Function(_) if column_name(expr) == "unnest" => expr.visit(&mut numbering),
        _ => ControlFlow::Continue(()),
    });
}

pub(crate) fn are_the_cause(error: &DataFusionError) -> bool {
    match error.find_root() {
        DataFusionError::SchemaError(cause, _) => {
            matches!(**cause, SchemaError::DuplicateUnqualifiedField { .. })
        }
        DataFusionError::Plan(message) => message.contains("require unique expression names"),
        _ => false,
    }
}

pub(crate) fn told_apart(query: &Query) -> Query {
    let mut query = query.clone();
    let ControlFlow::Continue(()) = query.visit(&mut Clauses(Numbering::default()));
    query
}

/// Finds the clauses whose expressions get names.
struct Clauses(Numbering);

impl VisitorMut for Clauses {
    type Break = Infallible;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        select.projection.visit(&mut self.0)?;
        select.distinct.visit(&mut self.0)?;
        select.group_by.visit(&mut self.0)?;
        select.having.visit(&mut self.0)
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        query.order_by.visit(&mut self.0)
    }
}

/// Equal parts get one number, so that a key is still known where it is used.
#[derive(Default)]
struct Numbering {
    parts: Vec<Expr>,
    open_queries: usize,
    /// The subqueries after an `ANY` or `ALL` that is still open. They are no values.
    quantified: Vec<*const Expr>,
}

impl VisitorMut for Numbering {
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
        if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expr {
            self.quantified.push(&raw const **right);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        let is_value = (self.quantified.pop_if(|own| std::ptr::eq(*own, expr))).is_none();
        if is_value && self.open_queries == 0 && is_left_out_of_names(expr) {
            let number = position_in(&mut self.parts, expr.clone());
            *expr = expression(&format!("CASE WHEN {number} >= 0 THEN $1 END"), &[expr]);
        }
        ControlFlow::Continue(())
    }
}

fn is_left_out_of_names(expr: &Expr) -> bool {
    use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Eq, NotEq, Or};
    use datafusion::sql::sqlparser::ast::UnaryOperator::Not;
    match expr {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => true,
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
            matches!(**right, Expr::Subquery(_))
        }
        Expr::Nested(inner) => matches!(
            **inner,
            Expr::BinaryOp {
                op: And | Or | Eq | NotEq,
                ..
            } | Expr::UnaryOp { op: Not, .. }
                | Expr::IsNull(_)
                | Expr::IsNotNull(_)
        ),
        _ => false,
    }
}
