//! The operators of arrays and JSON.

use datafusion::sql::sqlparser::ast::{AccessExpr, BinaryOperator, Expr, Subscript, Value};
use sluicedb_rows::ColumnType;

use super::nodes::{as_cast, binary, call, cast_to, custom, number};
use crate::{Error, Result};

/// Whether it is JSON by its form. The type that the planner knows for it is text.
fn is_json(expr: &Expr) -> bool {
    use BinaryOperator::{Arrow, HashArrow};
    match expr {
        Expr::Nested(inner) => is_json(inner),
        Expr::BinaryOp {
            op: Arrow | HashArrow,
            ..
        } => true,
        _ => matches!(
            as_cast(expr),
            Some((_, ColumnType::Json | ColumnType::Jsonb))
        ),
    }
}

/// Makes JSON be compared in its normal form, and refuses what would take it for text.
pub(super) fn with_normal_json(mut expr: Expr) -> Result<Expr> {
    use BinaryOperator as Op;
    let compared: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryOp {
            left,
            op: Op::Eq | Op::NotEq,
            right,
        }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => vec![left, right],
        Expr::InList { expr, list, .. } => list.iter_mut().chain([&mut **expr]).collect(),
        Expr::BinaryOp {
            left,
            op: op @ (Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::StringConcat),
            right,
        } if is_json(left) || is_json(right) => {
            return Err(Error::unsupported(format_args!(
                "the operator {op} on JSON"
            )));
        }
        Expr::Between { expr, .. } if is_json(expr) => {
            return Err(Error::unsupported("BETWEEN on JSON"));
        }
        _ => Vec::new(),
    };
    if compared.iter().any(|operand| is_json(operand)) {
        for operand in compared {
            if !matches!(as_cast(operand), Some((_, ColumnType::Jsonb))) {
                *operand = cast_to(super::take(operand), ColumnType::Jsonb);
            }
        }
    }
    Ok(expr)
}

pub(super) fn quantified(value: Expr, op: BinaryOperator, quantifier: &str, array: Expr) -> Expr {
    custom(
        binary(value, op, Expr::value(Value::Null)),
        quantifier,
        array,
    )
}

pub(super) fn subscripted(root: Expr, mut chain: Vec<AccessExpr>) -> Result<Expr> {
    // The parser reads `t.a[1]` as a field of `t`.
    let array = match (root, &chain[..]) {
        (Expr::Identifier(table), [AccessExpr::Dot(Expr::Identifier(column)), _]) => {
            let path = vec![table, column.clone()];
            chain.remove(0);
            Expr::CompoundIdentifier(path)
        }
        (root, _) => root,
    };
    match <[AccessExpr; 1]>::try_from(chain) {
        Ok([AccessExpr::Subscript(Subscript::Index { index })]) => {
            Ok(call("array element", vec![array, index]))
        }
        Ok(
            [
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }),
            ],
        ) => {
            let first = lower_bound.unwrap_or_else(|| number(1.to_string()));
            let last = upper_bound.unwrap_or_else(|| number(i32::MAX.to_string()));
            Ok(call("array slice", vec![array, first, last]))
        }
        _ => Err(Error::unsupported("a field access or a second subscript")),
    }
}
