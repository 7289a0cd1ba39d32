//! Turns subqueries into joins, in the same way as for a view.
//!
//! DataFusion is left only the scalar ones that have one row and read no outer column, and those in a recursive query,
//! whose working table can't be read twice. `grouping()` and `DISTINCT ON` go our way too, since
//! DataFusion's own plans for them can panic.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use super::raise::Raiser;
use super::recursive;
use crate::bind::Purpose;
use crate::tree::{
    self, Columns, follows_input, is_grouping, is_lateral, outer_names, subquery_of, window_call,
};
use crate::{Error, Result};

/// The plan has its types and its arguments. What has changed must be analysed again.
pub(super) fn as_joins(
    plan: LogicalPlan,
    session: &SessionState,
) -> Result<Transformed<LogicalPlan>> {
    let mut failure = None;
    let joined = plan.transform_down_with_subqueries(|plan| {
        let outcome = match &plan {
            LogicalPlan::RecursiveQuery(_) => recursive::prepare(plan.clone()),
            _ if needs_tree(&plan)? => through_tree(&plan, session),
            _ => return Ok(Transformed::no(plan)),
        };
        let plan = outcome.unwrap_or_else(|error| {
            failure = Some(error);
            plan
        });
        Ok(Transformed::new(plan, true, TreeNodeRecursion::Jump))
    })?;
    failure.map_or(Ok(joined), Err::<_, Error>)
}

/// The whole plan in the form that a view gives it, where rows that tie go by their other columns.
pub(super) fn through_tree(plan: &LogicalPlan, session: &SessionState) -> Result<LogicalPlan> {
    let mut columns = Columns::new(Purpose::OneOff);
    let (node, outputs, order) = tree::build(plan, &mut columns)?;
    Raiser { session, columns }.finish((&node, outputs), order, plan)
}

fn needs_tree(plan: &LogicalPlan) -> datafusion::common::Result<bool> {
    let mut found = match plan {
        LogicalPlan::Join(join) => is_lateral(join)? || is_written_lateral(&join.right),
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.iter().any(is_grouping),
        LogicalPlan::Distinct(Distinct::On(_)) => true,
        // DataFusion computes these rows while it plans.
        LogicalPlan::Values(_) => !subqueries(plan)?.is_empty(),
        // DataFusion sorts by partition, and loses the order that the rows had.
        LogicalPlan::Window(window) => {
            let follows =
                |call: &Expr| window_call(&call.clone().unalias()).is_ok_and(follows_input);
            window.window_expr.iter().any(follows)
                && window.input.exists(|own| {
                    Ok(matches!(
                        own,
                        LogicalPlan::Sort(_) | LogicalPlan::Distinct(Distinct::On(_))
                    ))
                })?
        }
        // DataFusion may drop the sort beneath an `OFFSET` that has no count.
        LogicalPlan::Limit(limit) => {
            let is_given = |count: &Option<Box<Expr>>| {
                (count.as_deref())
                    .is_some_and(|own| !own.as_literal().is_some_and(ScalarValue::is_null))
            };
            is_given(&limit.skip) && !is_given(&limit.fetch)
        }
        _ => false,
    };
    for (subquery, is_scalar) in subqueries(plan)? {
        found |=
            !is_scalar || !outer_names(&subquery)?.is_empty() || checks_its_row_count(&subquery)?;
    }
    plan.apply_expressions(|expr| {
        found |= expr.exists(|part| Ok(is_written_correlated(part)))?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// It may read no outer column any more, once its constants have been folded.
fn is_written_correlated(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(own) if !own.outer_ref_columns.is_empty())
}

/// The same for a side of a join.
fn is_written_lateral(side: &LogicalPlan) -> bool {
    match side {
        LogicalPlan::SubqueryAlias(alias) => is_written_lateral(&alias.input),
        other => matches!(other, LogicalPlan::Subquery(_)),
    }
}

/// It may have no row, or several. DataFusion would compute it first, and fail although no row may
/// need its value.
fn checks_its_row_count(subquery: &LogicalPlan) -> datafusion::common::Result<bool> {
    let is_check =
        |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(call) if call.name() == "only row"));
    (subquery.expressions().iter())
        .try_fold(false, |found, expr| Ok(found || expr.exists(is_check)?))
}

/// The subqueries in the expressions of one node, and whether each is a scalar.
pub(super) fn subqueries(
    plan: &LogicalPlan,
) -> datafusion::common::Result<Vec<(Arc<LogicalPlan>, bool)>> {
    let mut found = Vec::new();
    plan.apply_expressions(|expr| {
        expr.apply(|expr| {
            let is_scalar = matches!(expr, Expr::ScalarSubquery(_));
            found.extend(subquery_of(expr).map(|own| (own.clone(), is_scalar)));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(found)
}
