//! Gives comparisons with constants the form in which DataFusion can merge them.
//!
//! It counts on its simplifier, which is left out, to have put each constant on the right and to have
//! removed those that are NULL. It would take `x = 1 AND 1 = x` for false, `x >= 1 AND 1 < x` for
//! `x >= 1`, and `x > NULL AND x > 1` for `x > 1`.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator::{And, Eq, Gt, GtEq, Lt, LtEq};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, binary_expr, lit};

/// Changes the filters at the top of a plan, which are about to become one.
pub(super) fn normalize(plan: LogicalPlan) -> LogicalPlan {
    let LogicalPlan::Filter(mut filter) = plan else {
        return plan;
    };
    filter.predicate = normal_form(filter.predicate);
    if let LogicalPlan::Filter(_) = *filter.input {
        filter.input = Arc::new(normalize(Arc::unwrap_or_clone(filter.input)));
    }
    LogicalPlan::Filter(filter)
}

fn normal_form(condition: Expr) -> Expr {
    let BinaryExpr { left, op, right } = match condition {
        Expr::Alias(alias) => return normal_form(*alias.expr),
        Expr::BinaryExpr(binary) => binary,
        other => return other,
    };
    let (column, op, constant) = match (*left, op, *right) {
        (left, And, right) => return normal_form(left).and(normal_form(right)),
        (column @ Expr::Column(_), Eq | Gt | GtEq | Lt | LtEq, Expr::Literal(constant, _)) => {
            (column, op, constant)
        }
        (Expr::Literal(constant, _), Eq | Gt | GtEq | Lt | LtEq, column @ Expr::Column(_)) => (
            column,
            op.swap().expect("a comparison has a mirror"),
            constant,
        ),
        (left, op, right) => return binary_expr(left, op, right),
    };
    match constant.is_null() {
        true => lit(ScalarValue::Boolean(None)),
        false => binary_expr(column, op, lit(constant)),
    }
}
