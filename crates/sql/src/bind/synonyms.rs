//! Forms that are another spelling of a value, an operator or a call with plain arguments.

use datafusion::sql::sqlparser::ast::{
    Array, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName,
    ObjectNamePart, Spanned,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::table_functions::plain_arguments;
use super::{names, rewrite};
use crate::syntax::fold;
use crate::{Error, Result};

const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

/// Whether a call has a list of arguments, and none of the clauses of an aggregate.
pub(super) fn is_plain(call: &Function) -> bool {
    matches!(&call.args, FunctionArguments::List(list)
        if list.duplicate_treatment.is_none() && list.clauses.is_empty())
        && call.over.is_none()
        && call.filter.is_none()
        && call.within_group.is_empty()
}

/// All text is in one collation, which these stand for.
pub(super) fn collated(text: &Expr, collation: &ObjectName) -> Result<Expr> {
    match names::dotted(&names::parts(collation)?).trim_start_matches("pg_catalog.") {
        "default" | "C" | "POSIX" | "ucs_basic" => Ok(Expr::Nested(Box::new(text.clone()))),
        other => {
            Err(Error::unsupported(format_args!("the collation {other}")).at(collation.span()))
        }
    }
}

fn is_named(part: &ObjectNamePart, name: &str) -> bool {
    part.as_ident().is_some_and(|own| fold(own) == name)
}

pub(super) fn drop_schema(call: &mut Function) {
    if matches!(&call.name.0[..], [schema, _] if is_named(schema, "pg_catalog")) {
        call.name.0.remove(0);
    }
}

/// Gives `count(DISTINCT (a, b))` one value for its row.
pub(super) fn count_row_as_key(call: &mut Function) {
    if matches!(&call.name.0[..], [name] if is_named(name, "count"))
        && let FunctionArguments::List(list) = &mut call.args
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &mut list.args[..]
        && let Expr::Tuple(row) = argument
    {
        let places: Vec<_> = (1..=row.len()).map(|number| format!("${number}")).collect();
        let template = format!("\"row key\"({})", places.join(", "));
        *argument = rewrite::expression(&template, &Vec::from_iter(&*row));
    }
}

/// What stands for a call that has yet to be bound, if it is one of these.
pub(super) fn spelled_out(call: &Function) -> Result<Option<Expr>> {
    let (FunctionArguments::List(list), true) = (&call.args, is_plain(call)) else {
        return Ok(None);
    };
    let path = names::parts(&call.name)?;
    let span = path[0].span;
    let template = match &*names::dotted(&path) {
        "make_interval" => return make_interval(&list.args, span).map(Some),
        "json_extract_path" => "CAST($1 AS JSON) #> $2",
        "json_extract_path_text" => "CAST($1 AS JSON) #>> $2",
        "jsonb_extract_path" => "CAST($1 AS JSONB) #> $2",
        "jsonb_extract_path_text" => "CAST($1 AS JSONB) #>> $2",
        _ => return Ok(None),
    };
    let [json, steps @ ..] = &plain_arguments(&list.args, span)?[..] else {
        return Ok(None);
    };
    let steps = Expr::Array(Array {
        elem: steps.to_vec(),
        named: true,
    });
    Ok(Some(rewrite::expression_at(
        span,
        template,
        &[json, &steps],
    )))
}

fn make_interval(arguments: &[FunctionArg], span: Span) -> Result<Expr> {
    let (mut parts, mut has_names) = ([None; INTERVAL_PARTS.len()], false);
    for (position, argument) in arguments.iter().enumerate() {
        let (place, value) = match argument {
            FunctionArg::Unnamed(value) if !has_names => (Some(position), Some(value)),
            FunctionArg::Named { name, arg, .. } => {
                has_names = true;
                (
                    INTERVAL_PARTS.iter().position(|own| *own == fold(name)),
                    Some(arg),
                )
            }
            _ => (None, None),
        };
        match (place.and_then(|place| parts.get_mut(place)), value) {
            (Some(part @ None), Some(FunctionArgExpr::Expr(value))) => *part = Some(value),
            _ => {
                let names = INTERVAL_PARTS.join(", ");
                let message = format!("make_interval() takes each of {names} at most once");
                return Err(Error::invalid(message).at(span));
            }
        }
    }
    let zero = rewrite::number(0);
    let template = "make_interval($1, $2, $3, $4, $5, $6, $7)";
    Ok(rewrite::expression_at(
        span,
        template,
        &parts.map(|part| part.unwrap_or(&zero)),
    ))
}
