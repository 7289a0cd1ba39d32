//! Follows JSON through bound expressions. To DataFusion it is text, and only with a cast does it
//! compare as JSON.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, SetExpr,
    Spanned,
};
use sluicedb_expr::cast_type;
use sluicedb_rows::ColumnType::{self, Json, Jsonb};

use super::scope::Scope;
use super::select::unparenthesized;
use super::{Output, names, rewrite};
use crate::{Error, Result};

/// `JSON` or `JSONB`, if it is either.
pub(super) fn json_type(bound: &Expr, scopes: &[Scope]) -> Option<ColumnType> {
    let of = |part: &Expr| json_type(part, scopes);
    let found = match bound {
        Expr::Nested(inner) => of(inner),
        Expr::Identifier(_) => scopes.iter().find_map(|scope| scope.type_of(bound)),
        Expr::Cast { data_type, .. } => cast_type(data_type),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Arrow | BinaryOperator::HashArrow,
            ..
        } => of(left).or(Some(Jsonb)),
        Expr::Case {
            conditions,
            else_result,
            ..
        } => {
            let results = conditions.iter().map(|branch| &branch.result);
            results.chain(else_result.as_deref()).find_map(of)
        }
        Expr::Function(Function {
            args: FunctionArguments::List(list),
            ..
        }) => {
            let is_result = results_of(bound)?;
            (list.args.iter().enumerate()).find_map(|(place, argument)| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(own)) if is_result(place) => of(own),
                _ => None,
            })
        }
        _ => None,
    };
    found.filter(|own| matches!(own, Json | Jsonb))
}

/// If a call gives one of its arguments, a test of which those can be.
fn results_of(call: &Expr) -> Option<fn(usize) -> bool> {
    Some(match &*names::column_name(call) {
        "coalesce" | "nullif" | "greatest" | "least" => |_| true,
        "lag" | "lead" | "first_value" | "last_value" | "nth_value" => |place| place != 1,
        _ => return None,
    })
}

/// A value that is known to be JSON only by where it comes from.
pub(super) fn with_type(value: Expr, column_type: Option<ColumnType>) -> Expr {
    match column_type {
        Some(own @ (Json | Jsonb)) => rewrite::expression(&format!("CAST($1 AS {own})"), &[&value]),
        _ => value,
    }
}

/// Casts what is compared with `JSONB`, and literals that stand in for it. Refuses what would
/// still order it as text. The parts are bound.
pub(super) fn mark_jsonb(expr: &mut Expr, scopes: &[Scope]) -> Result<()> {
    use BinaryOperator as Op;
    let is_jsonb = |own: &Expr| json_type(own, scopes) == Some(Jsonb);
    let gives_jsonb = matches!(expr, Expr::Case { .. } | Expr::Function(_)) && is_jsonb(expr);
    let call = gives_jsonb.then(|| (names::column_name(expr), results_of(expr)));
    let mut marked: Vec<&mut Expr> = match expr {
        Expr::BinaryOp {
            op:
                Op::Arrow
                | Op::LongArrow
                | Op::HashArrow
                | Op::HashLongArrow
                | Op::AtArrow
                | Op::ArrowAt
                | Op::Question
                | Op::QuestionPipe
                | Op::QuestionAnd,
            ..
        } => Vec::new(),
        Expr::BinaryOp { left, right, .. }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => vec![left, right],
        Expr::InList { expr, list, .. } => list.iter_mut().chain([&mut **expr]).collect(),
        Expr::Between { expr, .. } => vec![expr],
        Expr::Tuple(row) => row.iter_mut().collect(),
        Expr::AnyOp {
            left,
            compare_op,
            right,
            ..
        }
        | Expr::AllOp {
            left,
            compare_op,
            right,
        } if is_jsonb(left) => {
            if !matches!(compare_op, Op::Eq | Op::NotEq) || matches!(**right, Expr::Subquery(_)) {
                return Err(quantified_json().at(left.span()));
            }
            **right = rewrite::expression("CAST($1 AS JSONB[])", &[right]);
            vec![left]
        }
        Expr::Case {
            operand,
            conditions,
            else_result,
            ..
        } => {
            let operand = operand.as_deref_mut().filter(|own| is_jsonb(own));
            for branch in conditions {
                cast_if(operand.is_some(), &mut branch.condition);
                cast_if(
                    gives_jsonb && is_literal(&branch.result),
                    &mut branch.result,
                );
            }
            if let Some(result) = else_result {
                cast_if(gives_jsonb && is_literal(result), result);
            }
            Vec::from_iter(operand)
        }
        Expr::Function(Function {
            name: written,
            args: FunctionArguments::List(list),
            ..
        }) if let Some((name, Some(is_result))) = call => {
            if matches!(&*name, "greatest" | "least") {
                return Err(Error::unsupported(format_args!("{name} of JSON")).at(written.span()));
            }
            for (place, argument) in list.args.iter_mut().enumerate() {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(own)) = argument {
                    cast_if(name == "nullif" || is_result(place) && is_literal(own), own);
                }
            }
            Vec::new()
        }
        _ => Vec::new(),
    };
    marked
        .iter_mut()
        .for_each(|own| cast_if(is_jsonb(own), own));
    Ok(())
}

pub(super) fn quantified_json() -> Error {
    Error::unsupported("this operator with ANY or ALL on JSON")
}

/// Casts the other values of a column of `VALUES` that has JSON, and gives its type.
pub(super) fn mark_column(mut column: Vec<&mut Expr>, scopes: &[Scope]) -> Option<ColumnType> {
    let found = column.iter().find_map(|value| json_type(value, scopes));
    for value in &mut column {
        cast_if(found == Some(Jsonb), value);
    }
    found
}

/// Casts the columns of one side of a set operation that are `JSONB` only on the other.
pub(super) fn mark_side(side: &mut SetExpr, outputs: &mut [Output], others: &[Output]) {
    let mut casts = Vec::new();
    for (place, output) in outputs.iter_mut().enumerate() {
        let to = (others.get(place).and_then(|other| other.column_type))
            .filter(|&own| own == Jsonb && output.column_type.is_none());
        output.column_type = output.column_type.or(to);
        casts.push((output.unique.clone(), to));
    }
    if casts.iter().any(|(_, to)| to.is_some()) {
        *side = rewrite::with_casts(side, &casts);
    }
}

fn is_literal(expr: &Expr) -> bool {
    matches!(unparenthesized(expr), Expr::Value(_))
}

fn cast_if(is_wanted: bool, value: &mut Expr) {
    let is_cast = matches!(unparenthesized(value), Expr::Cast { data_type, .. } if cast_type(data_type) == Some(Jsonb));
    if is_wanted && !is_cast {
        *value = with_type(value.clone(), Some(Jsonb));
    }
}
