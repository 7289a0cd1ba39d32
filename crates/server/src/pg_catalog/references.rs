//! A `regclass` and its kin are numbers, except where they are shown or used as text: there they
//! are names.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem, SetExpr,
};
use sluicedb_sql::expression;

use super::casts;
use super::spelling::{arguments_of, parts};

/// Ends the name of the call that stands for a reference that is shown.
pub(super) const SHOWN: &str = " as a name";

pub(super) fn show_as_name(expr: &mut Expr) {
    let (name, value) = match expr {
        Expr::Nested(inner) => return show_as_name(inner),
        Expr::Cast {
            expr, data_type, ..
        } => (casts::special_name(data_type), Some(&**expr)),
        Expr::Function(call) => {
            let name = parts(&call.name).pop().filter(|own| own.starts_with("to_"));
            (
                name,
                arguments_of(call)
                    .filter(|own| own.len() == 1)
                    .map(|own| own[0]),
            )
        }
        _ => return,
    };
    if let Some((name, value)) = name.zip(value)
        && casts::is_reference(name.trim_start_matches("to_"))
    {
        *expr = expression(&format!("\"{name}{SHOWN}\"($1)"), &[value]);
    }
}

/// Decides for those of an expression's operands that are references.
pub(super) fn settle_operands(expr: &mut Expr) {
    match expr {
        Expr::Cast {
            expr: inner,
            data_type,
            ..
        } if matches!(
            **inner,
            Expr::Cast { .. } | Expr::Nested(_) | Expr::Function(_)
        ) =>
        {
            let name = data_type.to_string().to_lowercase();
            if ["text", "varchar", "name"]
                .iter()
                .any(|own| name.ends_with(own))
            {
                show_as_name(inner);
            }
        }
        Expr::BinaryOp {
            left,
            op: BinaryOperator::StringConcat,
            right,
        } => [left, right].into_iter().for_each(|own| show_as_name(own)),
        Expr::Function(call) => {
            let name = parts(&call.name).pop().unwrap_or_default();
            if let (
                "concat" | "concat_ws" | "format" | "quote_literal",
                FunctionArguments::List(list),
            ) = (&name[..], &mut call.args)
            {
                for argument in &mut list.args {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(own)) = argument {
                        show_as_name(own);
                    }
                }
            }
        }
        Expr::InSubquery { subquery, .. } => {
            if let SetExpr::Select(select) = &mut *subquery.body
                && let [SelectItem::UnnamedExpr(item)] = &mut select.projection[..]
                && let Expr::Cast { data_type, .. } = item
                && casts::special_name(data_type).is_some_and(|own| casts::is_reference(&own))
            {
                *item = expression("CAST($1 AS INTEGER)", &[item]);
            }
        }
        _ => {}
    }
}
