//! Binds the calls of aggregates and window functions.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use datafusion::logical_expr::expr::{self, WindowFunctionDefinition};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, WindowFrameUnits};
use sluicedb_rows::ColumnType;

use super::bind::Binder;
use super::udwf::Planned;
use super::{extreme, frames};
use crate::coercion::needs_comparable_form;
use crate::{AggregateFunction, Error, Result, type_name};

pub(super) fn bind_aggregate(call: &mut expr::AggregateFunction, binder: Binder) -> Result<()> {
    let params = &mut call.params;
    bind_arguments(&mut call.func, &mut params.args, params.distinct, binder)?;
    bind_filter(&mut params.filter, binder)?;
    for sort in &mut params.order_by {
        sort.expr = binder.key(sort.expr.clone())?;
        let is_it = |argument: &Expr| binder.key(argument.clone()).as_ref() == Ok(&sort.expr);
        if params.distinct && !params.args.iter().any(is_it) {
            return Err(Error::invalid(
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list",
            ));
        }
    }
    Ok(())
}

pub(super) fn bind_window(call: &mut expr::WindowFunction, binder: Binder) -> Result<()> {
    let (name, params) = (call.fun.name().to_owned(), &mut call.params);
    if params.distinct || params.null_treatment.is_some() {
        let what = "DISTINCT, IGNORE NULLS or RESPECT NULLS in a window function";
        return Err(Error::unsupported(what));
    }
    if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun {
        bind_arguments(function, &mut params.args, false, binder)?;
        bind_filter(&mut params.filter, binder)?;
    } else if params.filter.is_some() {
        return Err(Error::unsupported(format_args!("FILTER on {name}")));
    }
    if let Some(planned) = Planned::of(&call.fun) {
        let types = params.args.iter().map(|own| own.get_type(binder.0));
        let types = planned.resolve(&types.collect::<Result<Vec<_>, _>>()?)?;
        for (argument, wanted) in params.args.iter_mut().zip(types.arguments) {
            if binder.operand(argument)?.column_type == Some(ColumnType::Text)
                && wanted != ColumnType::Text
            {
                let message = format!("function {name} takes {} here, not text", type_name(wanted));
                return Err(Error::invalid(message));
            }
            *argument = binder.cast(argument.clone(), wanted)?;
        }
    }
    let first_key = params.order_by.first().map(|key| binder.type_of(&key.expr));
    let frame = &mut params.window_frame;
    frames::bind(frame, first_key.transpose()?)?;
    let is_timed = matches!(&*name, "first" | "last" | "twavg" | "time_weighted_avg");
    if is_timed && frame.units == WindowFrameUnits::Range && frames::has_offset(frame) {
        return Err(Error::unsupported(format_args!(
            "{name} over a RANGE with an offset"
        )));
    }
    let order = params.order_by.iter_mut().map(|sort| &mut sort.expr);
    for key in params.partition_by.iter_mut().chain(order) {
        *key = binder.key(key.clone())?;
    }
    drop_repeated_keys(params);
    Ok(())
}

/// They change nothing, and DataFusion fails to sort by them. A frame may need the first key.
fn drop_repeated_keys(params: &mut expr::WindowFunctionParams) {
    let mut seen = HashSet::new();
    params.partition_by.retain(|key| seen.insert(key.clone()));
    let mut is_first = true;
    (params.order_by).retain(|key| seen.insert(key.expr.clone()) | mem::take(&mut is_first));
}

fn bind_filter(filter: &mut Option<Box<Expr>>, binder: Binder) -> Result<()> {
    if let Some(condition) = filter {
        **condition = binder.boolean("FILTER", (**condition).clone())?;
    }
    Ok(())
}

fn bind_arguments(
    function: &mut Arc<AggregateUDF>,
    arguments: &mut [Expr],
    is_distinct: bool,
    binder: Binder,
) -> Result<()> {
    use AggregateFunction::{ArrayAgg, Avg, Count, Max, Min, StringAgg, Sum};
    match (AggregateFunction::from_name(function.name()), arguments) {
        (Some(known @ (Min | Max)), [argument])
            if needs_comparable_form(binder.type_of(argument)?) =>
        {
            *function = extreme::extreme(known);
        }
        (Some(known @ (Sum | Avg)), [argument])
            if is_distinct && binder.type_of(argument)? == ColumnType::Interval =>
        {
            return Err(Error::unsupported(format_args!(
                "{known}(DISTINCT) with an interval"
            )));
        }
        (Some(Count), [argument]) if is_distinct => *argument = binder.key(argument.clone())?,
        (Some(Count), [_, _, ..]) => return Err(Error::invalid("count takes one argument")),
        (Some(StringAgg | ArrayAgg), arguments) => {
            // A plain NULL becomes text.
            for argument in arguments {
                *argument = binder.cast(argument.clone(), binder.type_of(argument)?)?;
            }
        }
        _ => {}
    }
    Ok(())
}
