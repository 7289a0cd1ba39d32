//! Joins whose first side does not fit in memory.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

/// One that keeps the second side of each join in memory, and streams the first.
pub(super) fn with_sides_swapped(session: SessionState) -> SessionState {
    let mut builder = SessionStateBuilder::new_from_existing(session);
    let physical = builder.physical_optimizers().get_or_insert_default();
    physical.rules.insert(0, Arc::new(SwapSides));
    builder.build()
}

/// One that sorts both sides of a join with an equality, and merges them.
pub(super) fn with_sorted_sides(mut session: SessionState) -> SessionState {
    let options = session.config_mut().options_mut();
    options.optimizer.prefer_hash_join = false;
    // DataFusion sorts and merges only where it has several partitions.
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    let mut builder = SessionStateBuilder::new_from_existing(session);
    let physical = builder.physical_optimizers().get_or_insert_default();
    // It drops columns beneath such a join, whose condition then reads others in their place.
    physical
        .rules
        .retain(|rule| rule.name() != "ProjectionPushdown");
    builder.build()
}

#[derive(Debug)]
struct SwapSides;

impl PhysicalOptimizerRule for SwapSides {
    fn name(&self) -> &str {
        "swap_sides"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let swapped = plan.transform_up(|plan| {
            let other = if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
                (!join.null_aware).then(|| join.swap_inputs(*join.partition_mode()))
            } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
                Some(join.swap_inputs())
            } else {
                plan.downcast_ref().map(CrossJoinExec::swap_inputs)
            };
            Ok(other
                .transpose()?
                .map_or(Transformed::no(plan), Transformed::yes))
        });
        Ok(swapped?.data)
    }
}

/// Has a join without an equality fail for lack of memory. Given a disk, it would run its first side
/// a second time, which panics, and repeat unmatched rows for each partition of the other.
pub(super) fn without_spilling_loops(
    plan: Arc<dyn ExecutionPlan>,
    session: &SessionState,
) -> Result<Arc<dyn ExecutionPlan>> {
    let guarded = plan.transform_up(|plan| {
        if !plan.is::<NestedLoopJoinExec>() {
            return Ok(Transformed::no(plan));
        }
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnv {
            disk_manager: Arc::new(no_disk.build()?),
            ..RuntimeEnv::clone(session.runtime_env())
        };
        let sides = plan.children().into_iter().cloned();
        let sides = sides
            .map(|side| InContext::over(side, session.task_ctx()))
            .collect();
        let context = TaskContext::from(session).with_runtime(Arc::new(runtime));
        let join = replace_children_if_necessary(plan, sides)?;
        Ok(Transformed::yes(InContext::over(join, Arc::new(context))))
    });
    Ok(guarded?.data)
}

/// Runs its input in a context of its own.
#[derive(Debug)]
struct InContext {
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
}

impl InContext {
    fn over(input: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { input, context })
    }
}

impl DisplayAs for InContext {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for InContext {
    fn name(&self) -> &str {
        "InContext"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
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
        Ok(Self::over(children.remove(0), self.context.clone()))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, self.context.clone())
    }
}
