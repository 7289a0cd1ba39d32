//! Conditions, and the order in which their parts may be tested.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ExprSchema;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Operator, lit};

/// Whether an expression may give an error for some row. When in doubt, it may.
pub(crate) fn can_fail(expr: &Expr, schema: &dyn ExprSchema) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};

    let any = |parts: &[&Expr]| parts.iter().any(|part| can_fail(part, schema));
    let fails = match expr {
        Expr::Column(_) | Expr::Literal(..) => false,
        Expr::Alias(alias) => any(&[&alias.expr]),
        Expr::Not(inner)
        | Expr::IsNull(inner)
        | Expr::IsNotNull(inner)
        | Expr::IsTrue(inner)
        | Expr::IsNotTrue(inner)
        | Expr::IsFalse(inner)
        | Expr::IsNotFalse(inner)
        | Expr::IsUnknown(inner)
        | Expr::IsNotUnknown(inner) => any(&[inner]),
        Expr::BinaryExpr(binary) => {
            let compares = matches!(
                binary.op,
                And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            );
            !compares || any(&[&binary.left, &binary.right])
        }
        Expr::Between(between) => any(&[&between.expr, &between.low, &between.high]),
        Expr::InList(test) => any(&[&test.expr]) || test.list.iter().any(|item| any(&[item])),
        Expr::Like(like) => like.pattern.any_column_refs() || any(&[&like.expr]),
        Expr::Case(case) => {
            let mut ends = case.expr.iter().chain(&case.else_expr);
            ends.any(|end| any(&[end])) || case.when_then_expr.iter().any(|(a, b)| any(&[a, b]))
        }
        Expr::Cast(cast) => {
            let from = cast.expr.get_type(schema);
            any(&[&cast.expr]) || !from.is_ok_and(|from| widens(&from, cast.field.data_type()))
        }
        _ => true,
    };
    // A constant fails for every row or for none, and PostgreSQL reports it while planning.
    fails && expr.any_column_refs()
}

fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::{Decimal128, Float32, Float64, Int16, Int32, Int64, UInt64, Utf8, Utf8View};

    let whole_digits = |data_type: &DataType| match data_type {
        Int16 => Some(5),
        Int32 => Some(10),
        Int64 => Some(19),
        UInt64 => Some(20),
        Decimal128(precision, scale) => Some(i16::from(*precision) - i16::from(*scale)),
        _ => None,
    };
    match (from, to) {
        (Int16, Int32 | Int64) | (Int32, Int64) | (Float32, Float64) => true,
        (Utf8 | Utf8View, Utf8 | Utf8View) => true,
        (_, Float32 | Float64) if whole_digits(from).is_some() => true,
        (Decimal128(_, from), Decimal128(_, to)) if to < from => false,
        (_, Decimal128(..)) => whole_digits(from).is_some_and(|n| Some(n) <= whole_digits(to)),
        _ => from == to,
    }
}

/// A condition that is true when all of `parts` are; none if there are no parts.
///
/// Parts that can't fail are tested first. Each of the others is tested only on the rows that
/// passed all before it, which `AND` does not promise.
pub(crate) fn all_of(parts: Vec<Expr>, schema: &dyn ExprSchema) -> Option<Expr> {
    let (risky, safe): (Vec<_>, _) = parts.into_iter().partition(|part| can_fail(part, schema));
    let mut steps: Vec<_> = conjunction(safe).into_iter().chain(risky).collect();
    let last = steps.pop()?;
    if steps.is_empty() {
        return Some(last);
    }
    let reject = |step: Expr| (Box::new(step.is_not_true()), Box::new(lit(false)));
    let rejections = steps.into_iter().map(reject).collect();
    Some(Expr::Case(Case::new(
        None,
        rejections,
        Some(Box::new(last)),
    )))
}

fn conjunction(mut parts: Vec<Expr>) -> Option<Expr> {
    if parts.len() <= 1 {
        return parts.pop();
    }
    let right = parts.split_off(parts.len().div_ceil(2));
    Some(conjunction(parts)?.and(conjunction(right)?))
}
