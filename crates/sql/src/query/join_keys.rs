//! DataFusion computes a join's keys as columns, whose names leave out casts and so may clash.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub(super) fn name_apart(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut count = 0;
    let mut named = |key: Expr| match key {
        Expr::Column(_) => key,
        _ => {
            count += 1;
            key.alias(format!("join key {count}"))
        }
    };
    let renamed = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::Join(mut join) if join.on.len() > 1 => {
            join.on = (join.on.into_iter())
                .map(|(a, b)| (named(a), named(b)))
                .collect();
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(renamed?.data)
}
