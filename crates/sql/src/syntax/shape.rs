//! Makes a parsed tree shallow, and refuses writes inside it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArguments, Select, SetExpr, Statement, Value, VisitMut,
    VisitorMut,
};

use crate::limits::EXPRESSION_DEPTH_MAX;
use crate::{Error, Result};

pub(super) fn settle(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Shape { depth: 0 })
        .break_value()
        .map_or(Ok(()), Err)
}

/// Settles the parts of a statement that writes, which may come after a `WITH`.
pub(super) fn settle_write(statement: &mut Statement) -> Result<()> {
    match statement {
        Statement::Insert(insert) => settle(insert),
        Statement::Update(update) => settle(update),
        Statement::Delete(delete) => settle(delete),
        Statement::Query(query) => match &mut *query.body {
            SetExpr::Insert(inner) | SetExpr::Update(inner) | SetExpr::Delete(inner) => {
                settle_write(inner)?;
                settle(&mut query.with)
            }
            _ => settle(query),
        },
        other => settle(other),
    }
}

struct Shape {
    depth: usize,
}

impl VisitorMut for Shape {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth += 1;
        if self.depth > EXPRESSION_DEPTH_MAX {
            return ControlFlow::Break(Error::TooLarge(format!(
                "an expression is more than {EXPRESSION_DEPTH_MAX} operators deep"
            )));
        }
        balance(expr);
        read_as_path(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        match select.into {
            Some(_) => {
                ControlFlow::Break(Error::unsupported("SELECT INTO").at(select.select_token.0.span))
            }
            None => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        ControlFlow::Break(Error::unsupported(match statement {
            Statement::Insert(_) => "INSERT inside another statement",
            Statement::Update(_) => "UPDATE inside another statement",
            Statement::Delete(_) => "DELETE inside another statement",
            _ => "MERGE",
        }))
    }
}

/// The parser takes the column of `t.user` for a function.
fn read_as_path(expr: &mut Expr) {
    if let Expr::Function(call) = expr
        && call.args == FunctionArguments::None
        && call.name.0.len() > 1
        && let Some(path) = call
            .name
            .0
            .iter()
            .map(|own| own.as_ident().cloned())
            .collect()
    {
        *expr = Expr::CompoundIdentifier(path);
    }
}

/// Turns a chain of `AND` or of `OR` into a balanced tree with its operands in the same order.
fn balance(expr: &mut Expr) {
    let Expr::BinaryOp { op, .. } = expr else {
        return;
    };
    if !matches!(op, BinaryOperator::And | BinaryOperator::Or) {
        return;
    }
    let chained = op.clone();
    let mut operands = Vec::new();
    let mut pending = vec![std::mem::replace(expr, Expr::value(Value::Null))];
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryOp { left, op, right } if op == chained => pending.extend([*right, *left]),
            operand => operands.push(operand),
        }
    }
    *expr = balanced(operands, &chained);
}

/// Joins one or more operands with an associative operator.
pub(crate) fn balanced(mut operands: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if operands.len() == 1 {
        return operands.remove(0);
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    Expr::BinaryOp {
        left: Box::new(balanced(operands, op)),
        op: op.clone(),
        right: Box::new(balanced(right, op)),
    }
}
