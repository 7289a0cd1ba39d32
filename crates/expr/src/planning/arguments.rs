//! Gives `now()` and parameters their values, or a place among an expression's inputs.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use sluicedb_rows::ColumnType;

use super::bind::{Binder, as_bound, fold};
use super::translate::translate;
use super::udf::Bound;
use crate::function::Function;
use crate::typing::signature;
use crate::value::column_type_of;
use crate::{Error, Result, TimeZone};

/// Puts the arguments into a plan that has been analysed, so that the optimizer sees constants.
pub fn with_arguments(plan: LogicalPlan, arguments: &[ArrayRef]) -> Result<LogicalPlan> {
    let value = |number: usize| Ok(lit(ScalarValue::try_from_array(&arguments[number], 0)?));
    let filled = plan.transform_up_with_subqueries(|plan| {
        let names = NamePreserver::new(&plan);
        let has_names = !matches!(plan, LogicalPlan::Sort(_) | LogicalPlan::Values(_));
        let fill = |expr: Expr| {
            if !expr.exists(|part| Ok(function_of(part).is_some_and(Function::is_argument)))? {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            let expr = fold(replace(expr, &value)?)?;
            Ok(Transformed::yes(match has_names {
                true => name.restore(expr),
                false => expr,
            }))
        };
        plan.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(fill),
            _ => fill(expr),
        })
    });
    Ok(filled?.data)
}

pub(crate) fn for_statement(
    expr: &Expr,
    schema: &DFSchema,
    position_of: &mut dyn FnMut(usize) -> usize,
) -> Result<crate::Expr> {
    let numbered = Binder::in_utc(schema)
        .bind(expr.clone())?
        .transform_up(|expr| {
            let Some(Function::Now(to)) = function_of(&expr) else {
                return Ok(Transformed::no(expr));
            };
            let own = ColumnType::TimestampTz;
            let now = Bound::function(Function::Parameter(0, Some(own)), signature([], own));
            let binder = Binder(schema, TimeZone::of_call(&expr));
            Ok(Transformed::yes(binder.cast(now.call(Vec::new()), to)?))
        })?;
    let translated = translate(
        &numbered.data,
        &mut |input| match (input, function_of(input)) {
            (_, Some(Function::Parameter(number, Some(own)))) => Ok((number.into(), own)),
            (Expr::Column(column), _) => {
                let place = schema.index_of_column(column)?;
                let own = column_type_of(schema.field(place).data_type())?;
                Ok((position_of(place), own))
            }
            _ => Err(Error::unsupported(
                "a subquery or an aggregate in this place",
            )),
        },
    );
    Ok(translated?.0)
}

fn function_of(expr: &Expr) -> Option<Function> {
    as_bound(expr)?.0.function
}

fn replace(expr: Expr, value: &impl Fn(usize) -> Result<Expr>) -> Result<Expr> {
    let replaced = expr.transform_up(|expr| {
        Ok(match function_of(&expr) {
            Some(Function::Parameter(number, _)) => Transformed::yes(value(number.into())?),
            Some(Function::Now(to)) => Transformed::yes(
                Binder(&DFSchema::empty(), TimeZone::of_call(&expr)).cast(value(0)?, to)?,
            ),
            _ => Transformed::no(expr),
        })
    });
    Ok(replaced?.data)
}
