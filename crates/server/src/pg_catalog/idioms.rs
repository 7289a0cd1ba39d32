//! Forms that clients use on the catalog, and that would not be right for every other table.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, OrderByKind, Query, SetExpr,
    Subscript, TableFactor,
};
use sluicedb_sql::{expression, fold};

use super::spelling::{arguments_of, literal, parts, vector_as_array};

const EXPAND_ARRAY: &str = "_pg_expandarray";

/// Changes an expression, or gives what takes its place.
pub(super) fn respell(expr: &mut Expr) -> Option<Expr> {
    let as_array = |own: &mut Expr| {
        if let Some(array) = vector_as_array(own) {
            *own = array;
        }
    };
    let expanded = |expr: &Expr| match expr {
        Expr::Function(call) if parts(&call.name).pop()? == EXPAND_ARRAY => {
            let array = *arguments_of(call)?.first()?;
            Some(vector_as_array(array).unwrap_or_else(|| array.clone()))
        }
        _ => None,
    };
    match expr {
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => as_array(right),
        Expr::Cast {
            expr, data_type, ..
        } if data_type.to_string().ends_with(']') => as_array(expr),
        Expr::CompoundFieldAccess { root, access_chain } => {
            return match (&**root, &access_chain[..]) {
                (Expr::Nested(row), [AccessExpr::Dot(Expr::Identifier(field))]) => {
                    match (expanded(row), &fold(field)[..]) {
                        (Some(array), "n") => {
                            Some(expression("generate_series(1, cardinality($1))", &[&array]))
                        }
                        // Of its pair, only the element is kept.
                        (_, "x") => Some(
                            expanded(row)
                                .map_or((**row).clone(), |own| expression("unnest($1)", &[&own])),
                        ),
                        _ => None,
                    }
                }
                (_, [path @ .., AccessExpr::Subscript(Subscript::Index { index })]) => {
                    let column = match (&**root, path) {
                        (Expr::Identifier(table), [AccessExpr::Dot(Expr::Identifier(name))]) => {
                            Expr::CompoundIdentifier(vec![table.clone(), name.clone()])
                        }
                        (root, []) => root.clone(),
                        _ => return None,
                    };
                    Some(expression(
                        "($1)[$2 + 1]",
                        &[&vector_as_array(&column)?, index],
                    ))
                }
                _ => None,
            };
        }
        Expr::Function(_) if let Some(array) = expanded(expr) => {
            return Some(expression("unnest($1)", &[&array]));
        }
        Expr::Function(call) => match (&parts(&call.name).pop()?[..], &mut call.args) {
            ("array", FunctionArguments::Subquery(query)) => return collected(query),
            ("unnest" | "array_length" | "cardinality", FunctionArguments::List(list)) => {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(array)) = list.args.first_mut()? {
                    as_array(array);
                }
            }
            _ => {}
        },
        _ => {}
    }
    None
}

/// `ARRAY(query)`, whose elements go by value.
fn collected(query: &Query) -> Option<Expr> {
    let is_by_value = query.order_by.as_ref().is_none_or(|order| {
        matches!(&order.kind, OrderByKind::Expressions(keys)
            if keys.iter().all(|key| literal(&key.expr) == Some("1") && key.options.asc != Some(false)))
    });
    let mut total = expression(
        "(SELECT coalesce(array_agg(element), '{}') FROM (SELECT 1) AS elements (element))",
        &[],
    );
    if let Expr::Subquery(outer) = &mut total
        && let SetExpr::Select(select) = &mut *outer.body
        && let TableFactor::Derived { subquery, .. } = &mut select.from.first_mut()?.relation
    {
        **subquery = query.clone();
    }
    is_by_value.then_some(total)
}
