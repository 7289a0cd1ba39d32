//! Protects the row that an aggregate without groups has even over no input.

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use crate::Result;

/// DataFusion moves a condition that reads no column below any aggregate, where it no longer
/// removes that row. It moves nothing past a `LIMIT`, so each gets one that cuts nothing off.
pub(super) fn fence_grand_totals(plan: LogicalPlan) -> Result<LogicalPlan> {
    let fenced = plan.transform_up_with_subqueries(|plan| {
        let LogicalPlan::Aggregate(aggregate) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let most_rows = match aggregate.group_expr[..] {
            // A correlated one has no condition above it, and must be free to become a join.
            [] if plan.all_out_ref_exprs().is_empty() => 1,
            [Expr::GroupingSet(_)] => isize::MAX as usize,
            _ => return Ok(Transformed::no(plan)),
        };
        let limited = LogicalPlanBuilder::from(plan).limit(0, Some(most_rows))?;
        limited.build().map(Transformed::yes)
    });
    Ok(fenced?.data)
}
