//! What a write asks of its table.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, SetExpr, Statement, visit_expressions};
use sluicedb_catalog::Privilege::{self, Delete, Insert, Select, Update};

use super::expression::is_default;
use super::{BoundAction, BoundConflict, BoundWrite};

/// A write that can show the table's rows needs `SELECT` too.
pub(crate) fn privileges(statement: &Statement, bound: &BoundWrite<'_>) -> Vec<Privilege> {
    let mut needed = match &bound.action {
        BoundAction::Insert(_, BoundConflict::Update(_)) => vec![Insert, Update, Select],
        BoundAction::Insert(..) => vec![Insert],
        BoundAction::Update(_) => vec![Update],
        BoundAction::Delete(_) => vec![Delete],
    };
    if bound.returning.is_some() || may_read_rows(statement) {
        needed.push(Select);
    }
    needed
}

fn may_read_rows(statement: &Statement) -> bool {
    match statement {
        Statement::Update(update) => update.from.is_some() || names_a_column(update),
        Statement::Delete(delete) => delete.using.is_some() || names_a_column(delete),
        Statement::Query(query) => !matches!(*query.body, SetExpr::Insert(_)),
        _ => false,
    }
}

/// A subquery counts, since it may hold a `*`.
fn names_a_column(node: &impl ast::Visit) -> bool {
    let found = visit_expressions(node, |expr| match expr {
        _ if is_default(expr) => ControlFlow::Continue(()),
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Subquery(_)
        | Expr::Exists { .. }
        | Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}
