//! The subqueries of a recursive query are left to DataFusion. This refuses those that it would answer
//! wrongly, or fail on without naming the cause.

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan, Projection};

use super::subqueries::subqueries;
use crate::{Error, Result};

pub(super) fn is_in(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|plan| match plan {
        LogicalPlan::RecursiveQuery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    });
    Ok(walk? == TreeNodeRecursion::Stop)
}

pub(super) fn prepare(plan: LogicalPlan) -> Result<LogicalPlan> {
    check_before_optimizing(&plan)?;
    without_correlated_aliases(plan)
}

fn check_before_optimizing(plan: &LogicalPlan) -> Result<()> {
    for (subquery, is_scalar) in subqueries(plan)? {
        let is_correlated = check_correlation(&subquery, is_scalar)?;
        if is_correlated
            && matches!(
                plan,
                LogicalPlan::Join(_) | LogicalPlan::Sort(_) | LogicalPlan::Window(_)
            )
        {
            return Err(Error::unsupported(
                "a correlated subquery, or IN with a subquery, in ON, ORDER BY or OVER of a recursive query",
            ));
        }
        check_before_optimizing(&subquery)?;
    }
    plan.inputs()
        .into_iter()
        .try_for_each(check_before_optimizing)
}

/// DataFusion can't lift a condition on the outer row past a table alias, but can past a projection.
fn without_correlated_aliases(plan: LogicalPlan) -> Result<LogicalPlan> {
    let replaced = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::SubqueryAlias(alias) if !alias.input.all_out_ref_exprs().is_empty() => {
            let columns = alias
                .input
                .schema()
                .columns()
                .into_iter()
                .zip(alias.schema.columns());
            let renamed =
                columns.map(|(old, new)| Expr::Column(old).alias_qualified(new.relation, new.name));
            let projection = Projection::try_new(renamed.collect(), alias.input)?;
            Ok(Transformed::yes(LogicalPlan::Projection(projection)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(replaced?.data)
}

/// What is left of subqueries must be what DataFusion can run: a scalar that stands alone.
pub(super) fn check_after_optimizing(plan: &LogicalPlan) -> Result<()> {
    if plan.contains_outer_reference() {
        return Err(Error::unsupported("a correlated subquery of this form"));
    }
    for (subquery, is_scalar) in subqueries(plan)? {
        if !is_scalar {
            return Err(Error::unsupported(
                "EXISTS or IN with a subquery in this place of a recursive query",
            ));
        }
        check_after_optimizing(&subquery)?;
    }
    plan.inputs()
        .into_iter()
        .try_for_each(check_after_optimizing)
}

/// DataFusion lifts a condition on the outer row up to a join, which keeps its meaning only past
/// some operators. Returns whether there is such a condition in `plan`.
fn check_correlation(plan: &LogicalPlan, may_aggregate: bool) -> Result<bool> {
    let refuse = |what: &str| {
        Err(Error::unsupported(format_args!(
            "{what} in a correlated subquery of a recursive query"
        )))
    };
    if plan.contains_outer_reference() && !matches!(plan, LogicalPlan::Filter(_)) {
        return refuse("a column of the outer query outside WHERE");
    }
    let may_aggregate_below = may_aggregate && matches!(plan, LogicalPlan::Projection(_));
    let correlated = (plan.inputs().into_iter())
        .map(|input| check_correlation(input, may_aggregate_below))
        .collect::<Result<Vec<_>>>()?;
    if !correlated.contains(&true) {
        return Ok(plan.contains_outer_reference());
    }
    match plan {
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Sort(_) => Ok(true),
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => Ok(true),
        LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.is_empty() => refuse("GROUP BY"),
        LogicalPlan::Aggregate(_) if may_aggregate => Ok(true),
        LogicalPlan::Aggregate(_) => refuse("an aggregate under HAVING, EXISTS, IN or FROM"),
        LogicalPlan::Limit(_) => refuse("LIMIT or OFFSET"),
        LogicalPlan::Window(_) => refuse("a window function"),
        LogicalPlan::Distinct(Distinct::All(_)) => refuse("DISTINCT"),
        LogicalPlan::Distinct(Distinct::On(_)) => refuse("DISTINCT ON"),
        _ => refuse("an outer join or a set operation"),
    }
}
