//! The last changes before a one-off query runs, made once the optimizer has no more to see.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::Utc;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use sluicedb_rows::ColumnType;

use super::bind::{Binder, as_bound, fold};
use super::translate::translate;
use super::udf::Bound;
use super::udwf::framed;
use crate::TimeZone;
use crate::function::Function;
use crate::typing::signature;

/// Reads the clock, so that no view can get a time folded in, and makes guards work row by row.
#[derive(Debug)]
pub(super) struct OneOffPlanner;

#[async_trait]
impl QueryPlanner for OneOffPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let start = session.execution_props().query_execution_start_time;
        let micros = start.unwrap_or_else(Utc::now).timestamp_micros();
        let now = ScalarValue::TimestampMicrosecond(Some(micros), Some(ColumnType::UTC.into()));
        let zone = TimeZone::of_options(session.config_options());
        let plan = plan
            .clone()
            .transform_up_with_subqueries(|plan| finish(plan, &now, zone))?;
        let planner = DefaultPhysicalPlanner::default();
        planner.create_physical_plan(&plan.data, session).await
    }
}

fn finish(
    plan: LogicalPlan,
    now: &ScalarValue,
    zone: TimeZone,
) -> Result<Transformed<LogicalPlan>> {
    // Its filters are only hints, which the table must be able to look into.
    if let LogicalPlan::TableScan(_) = plan {
        return Ok(Transformed::no(plan));
    }
    let schema = merge_schema(&plan.inputs());
    let names = NamePreserver::new(&plan);
    let filter = match &plan {
        LogicalPlan::Filter(filter) => Some(filter.predicate.clone()),
        LogicalPlan::Join(join) => join.filter.clone(),
        _ => None,
    };
    let is_window = matches!(plan, LogicalPlan::Window(_));
    plan.map_expressions(|expr| {
        let (name, is_filter) = (names.save(&expr), filter.as_ref() == Some(&expr));
        let expr = with_time(expr, now, &schema)?;
        let expr = expr.transform_up(|expr| behind_filter(expr, &schema))?.data;
        let expr = if is_filter && needs_guard(&expr) {
            guarded(&expr, &schema, true)?
        } else {
            let guard = |expr| {
                Ok(match needs_guard(&expr) {
                    true => Transformed::yes(guarded(&expr, &schema, false)?),
                    false => Transformed::no(expr),
                })
            };
            expr.transform_down(guard)?.data
        };
        let frame = |expr| {
            Ok(framed(&expr, &schema, zone)?.map_or(Transformed::no(expr), Transformed::yes))
        };
        let expr = match is_window {
            true => expr.transform_up(frame)?.data,
            false => expr,
        };
        Ok(Transformed::yes(match expr {
            Expr::GroupingSet(_) => expr,
            _ => name.restore(expr),
        }))
    })
}

fn with_time(expr: Expr, now: &ScalarValue, schema: &DFSchema) -> Result<Expr> {
    let timed = expr.transform_up(|expr| {
        Ok(
            match as_bound(&expr).and_then(|(bound, _)| bound.function) {
                Some(Function::Now(to)) => Transformed::yes(
                    Binder(schema, TimeZone::of_call(&expr)).cast(lit(now.clone()), to)?,
                ),
                _ => Transformed::no(expr),
            },
        )
    })?;
    Ok(if timed.transformed {
        fold(timed.data)?
    } else {
        timed.data
    })
}

/// DataFusion computes an aggregate's arguments for all rows, even those that `FILTER` drops.
fn behind_filter(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (filter, arguments, order) = match &mut expr {
        Expr::AggregateFunction(AggregateFunction { params, .. }) => {
            (&params.filter, &mut params.args, &mut params.order_by[..])
        }
        Expr::WindowFunction(call) => (&call.params.filter, &mut call.params.args, &mut [][..]),
        _ => return Ok(Transformed::no(expr)),
    };
    let Some(filter) = filter else {
        return Ok(Transformed::no(expr));
    };
    for operand in arguments
        .iter_mut()
        .chain(order.iter_mut().map(|sort| &mut sort.expr))
    {
        if operand.exists(|part| Ok(as_bound(part).is_some()))? {
            let own = Binder::in_utc(schema).type_of(operand)?;
            let case = Bound::function(
                Function::Case,
                signature([ColumnType::Boolean, own, own], own),
            );
            let null = lit(ScalarValue::try_new_null(&own.to_arrow())?);
            *operand = case.call(vec![(**filter).clone(), operand.clone(), null]);
        }
    }
    Ok(Transformed::yes(expr))
}

/// Whether this is a guard with something beneath it that may fail.
fn needs_guard(expr: &Expr) -> bool {
    let is_guard = match expr {
        Expr::BinaryExpr(binary) => matches!(binary.op, Operator::And | Operator::Or),
        _ => as_bound(expr)
            .and_then(|(bound, _)| bound.function)
            .is_some_and(Function::is_guard),
    };
    let has_call = |operand: &Expr| {
        let found = operand.exists(|expr| Ok(as_bound(expr).is_some()))?;
        Ok(if found {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    is_guard && matches!(expr.apply_children(has_call), Ok(TreeNodeRecursion::Stop))
}

fn guarded(expr: &Expr, schema: &DFSchema, is_filter: bool) -> Result<Expr> {
    let (mut inputs, mut types) = (Vec::<Expr>::new(), Vec::new());
    let (ours, _) = translate(expr, &mut |input| {
        let position = inputs
            .iter()
            .position(|other| other == input)
            .unwrap_or(inputs.len());
        if position == inputs.len() {
            types.push(Binder::in_utc(schema).type_of(input)?);
            inputs.push(input.clone());
        }
        Ok((position, types[position]))
    })?;
    Ok(Bound::expression(ours, types, is_filter, expr.nullable(schema)?)?.call(inputs))
}
