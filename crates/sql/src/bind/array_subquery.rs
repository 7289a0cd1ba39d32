//! `ARRAY(subquery)`, whose elements are in the subquery's order.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, SetExpr, visit_expressions};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::{Binder, names, refuse_any, rewrite};
use crate::Result;

impl Binder<'_> {
    /// Binds the subquery, and gives what stands for the whole.
    pub(super) fn array_subquery(&mut self, query: &mut Query, span: Span) -> Result<Expr> {
        let feature =
            "without ORDER BY, ARRAY of VALUES or of a select list with unnest or generate_series";
        refuse_any([(would_lose_order(query), feature)], span)?;
        self.open_arrays += 1;
        let column = self.single_column(query);
        self.open_arrays -= 1;
        let (column, names) = (column?.unique, [(); 3].map(|()| self.unique("element")));
        self.add_parts(2)?;
        Ok(rewrite::array_of(span, query, &column, names))
    }
}

/// PostgreSQL gives these rows in the order in which they are made.
fn would_lose_order(query: &Query) -> bool {
    let makes_rows = |expr: &Expr| match expr {
        Expr::Function(_) if matches!(&*names::column_name(expr), "unnest" | "generate_series") => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    query.order_by.is_none()
        && match &*query.body {
            SetExpr::Values(_) => true,
            SetExpr::Query(inner) => would_lose_order(inner),
            SetExpr::Select(select) => {
                select.distinct.is_none()
                    && visit_expressions(&select.projection, makes_rows).is_break()
            }
            _ => false,
        }
}
