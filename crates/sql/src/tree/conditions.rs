//! Which expressions are safe to compute for rows that the query would not compute them for.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ExprSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

/// Functions that have a value for all arguments, by their names in a typed plan.
const TOTAL_FUNCTIONS: [&str; 10] = [
    "case",
    "coalesce",
    "comparable",
    "greatest",
    "least",
    "length",
    "lower",
    "nullif",
    "upper",
    "btrim",
];

/// These fail only for text that is no JSON, which PostgreSQL would not let them have uncast. They
/// are what guards a function that takes JSON apart. On arrays, the last two never fail.
const JSON_TESTS: [&str; 10] = [
    "json_typeof",
    "->",
    "->>",
    "#>",
    "#>>",
    "?",
    "?|",
    "?&",
    "@>",
    "<@",
];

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
        Expr::InList(test) => any(&[&test.expr]) || test.list.iter().any(|item| any(&[item])),
        Expr::Case(case) => {
            let mut ends = case.expr.iter().chain(&case.else_expr);
            ends.any(|end| any(&[end])) || case.when_then_expr.iter().any(|(a, b)| any(&[a, b]))
        }
        Expr::ScalarFunction(call) => {
            let is_total = match (call.name(), &call.args[..]) {
                (name, _) if TOTAL_FUNCTIONS.contains(&name) || JSON_TESTS.contains(&name) => true,
                ("LIKE" | "ILIKE", [_, pattern, _]) => !pattern.any_column_refs(),
                ("::json" | "::jsonb" | "::json[]" | "::jsonb[]", _) => false,
                (cast, [value]) if cast.starts_with("::") => {
                    matches!((value.get_type(schema), expr.get_type(schema)), (Ok(from), Ok(to)) if widens(&from, &to))
                }
                _ => false,
            };
            !is_total || call.args.iter().any(|argument| any(&[argument]))
        }
        _ => true,
    };
    // A constant fails for every row or for none, and PostgreSQL reports it while planning.
    fails && expr.any_column_refs()
}

fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::{Decimal128, Float32, Float64, Int16, Int32, Int64, UInt64};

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
        (_, Float32 | Float64) if whole_digits(from).is_some() => true,
        (Decimal128(_, from), Decimal128(_, to)) if to < from => false,
        (_, Decimal128(..)) => whole_digits(from).is_some_and(|n| Some(n) <= whole_digits(to)),
        _ => from == to,
    }
}

/// A balanced `AND` of the parts, if there are any. Each part guards all the others.
pub(crate) fn all_of(mut parts: Vec<Expr>) -> Option<Expr> {
    if parts.len() <= 1 {
        return parts.pop();
    }
    let right = parts.split_off(parts.len().div_ceil(2));
    Some(all_of(parts)?.and(all_of(right)?))
}
