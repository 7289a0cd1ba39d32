//! Keeps DataFusion from trusting what it knew of a column before other values joined it.
//!
//! It takes a column that is constant below an outer join or a grouping set for constant above it
//! too, and so skips sorting and grouping by it. Across a `UNION` it plans sorts that its own
//! checks then reject.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

/// It must run before all other rules.
#[derive(Debug)]
pub(crate) struct ForgetBeforePadding;

impl PhysicalOptimizerRule for ForgetBeforePadding {
    fn name(&self) -> &str {
        "forget_before_padding"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let covered = plan.transform_up(|plan| {
            Ok(if pads(&*plan) || plan.is::<UnionExec>() {
                Transformed::yes(Opaque::over(plan))
            } else {
                Transformed::no(plan)
            })
        });
        Ok(covered?.data)
    }
}

fn pads(plan: &dyn ExecutionPlan) -> bool {
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        return aggregate.group_expr().has_grouping_set();
    }
    let kind = (plan
        .downcast_ref()
        .map(|join: &HashJoinExec| *join.join_type()))
    .or_else(|| {
        plan.downcast_ref()
            .map(|join: &NestedLoopJoinExec| *join.join_type())
    })
    .or_else(|| plan.downcast_ref().map(SortMergeJoinExec::join_type));
    matches!(
        kind,
        Some(JoinType::Left | JoinType::Right | JoinType::Full)
    )
}

/// The rows of its input, with nothing known about them.
#[derive(Debug)]
pub(super) struct Opaque {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl Opaque {
    pub(super) fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let known = input.properties();
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(known.partitioning.partition_count()),
            known.emission_type,
            known.boundedness,
        ));
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for Opaque {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Opaque {
    fn name(&self) -> &str {
        "Opaque"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.remove(0)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
