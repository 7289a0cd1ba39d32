//! Aggregates `WITHIN GROUP`, each of which becomes a function of its group's `array_agg`.

use datafusion::sql::sqlparser::ast::{Expr, Function, FunctionArguments, Ident};

use super::rewrite;
use super::table_functions::plain_arguments;
use crate::syntax::fold;
use crate::{Error, Result};

pub(super) const ORDERED_SETS: [&str; 3] = ["mode", "percentile_cont", "percentile_disc"];

/// What stands for a call that has yet to be bound, if it is one of these.
pub(super) fn over_array(call: &Function) -> Result<Option<Expr>> {
    let written: Option<&Ident> = match &call.name.0[..] {
        [only] => only.as_ident(),
        _ => None,
    };
    let Some((name, span)) = written
        .map(|own| (fold(own), own.span))
        .filter(|(name, _)| ORDERED_SETS.contains(&name.as_str()))
    else {
        return Ok(None);
    };
    let fraction = if name == "mode" { "" } else { "fraction" };
    let misspelled = || {
        let usage = format!("{name}({fraction}) WITHIN GROUP (ORDER BY value)");
        Error::invalid(format!("{name} is written as {usage}, without OVER")).at(span)
    };
    let (FunctionArguments::List(list), [key], None) =
        (&call.args, &call.within_group[..], &call.over)
    else {
        return Err(misspelled());
    };
    let arguments = plain_arguments(&list.args, span)?;
    if arguments.len() != usize::from(!fraction.is_empty())
        || list.duplicate_treatment.is_some()
        || !list.clauses.is_empty()
        || call.null_treatment.is_some()
    {
        return Err(misspelled());
    }
    let mut group = rewrite::expression_at(span, "array_agg($1)", &[&key.expr]);
    if let Expr::Function(collecting) = &mut group {
        collecting.filter.clone_from(&call.filter);
    }
    let is_descending = key.options.asc == Some(false);
    let rest = if arguments.is_empty() { "" } else { ", $2" };
    let template = format!("\"{name} within group\"($1, {is_descending}{rest})");
    let values: Vec<_> = [&group].into_iter().chain(&arguments).collect();
    Ok(Some(rewrite::expression_at(span, &template, &values)))
}
