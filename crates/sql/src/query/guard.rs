use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::conditions::all_of;

/// Keeps `WHERE b <> 0 AND a / b > 1` from failing. It runs once, after the other rules.
#[derive(Debug)]
pub(super) struct GuardConditions;

impl OptimizerRule for GuardConditions {
    fn name(&self) -> &str {
        "guard_conditions"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match &mut plan {
            LogicalPlan::Filter(filter) => {
                let schema = Arc::clone(filter.input.schema());
                guard(&mut filter.predicate, &schema);
            }
            LogicalPlan::Join(join) => {
                let schema = join.left.schema().join(join.right.schema());
                if let (Some(condition), Ok(schema)) = (&mut join.filter, schema) {
                    guard(condition, &schema);
                }
            }
            _ => return Ok(Transformed::no(plan)),
        }
        Ok(Transformed::yes(plan))
    }
}

fn guard(condition: &mut Expr, schema: &DFSchema) {
    let parts = split_conjunction_owned(std::mem::take(condition));
    *condition = all_of(parts, schema).expect("a condition has a part");
}
