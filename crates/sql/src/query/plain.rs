//! A physical plan without DataFusion's optimizer, for a query on which that fails.
//!
//! It leaves out a sort on what it holds to be constant, forgets why in a later rule, and then
//! refuses its own plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Window};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use super::padding::{ForgetBeforePadding, Opaque};

pub(super) fn session(base: SessionState) -> SessionState {
    let mut session = SessionStateBuilder::new_from_existing(base)
        .with_physical_optimizer_rules(vec![
            Arc::new(ForgetBeforePadding),
            Arc::new(OneSortedStream),
            Arc::new(EnsureCooperative::new()),
            Arc::new(SanityCheckPlan::new()),
        ])
        .build();
    session
        .config_mut()
        .options_mut()
        .execution
        .target_partitions = 1;
    session
}

/// Computes the keys of windows beneath them, since DataFusion misjudges the order of expressions.
pub(super) fn with_plain_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let changed = plan.transform_up_with_subqueries(|plan| {
        let LogicalPlan::Window(window) = plan else {
            return Ok(Transformed::no(plan));
        };
        let mut keys: Vec<Expr> = Vec::new();
        let name = |place: usize| format!("window key {place}");
        let mut as_column = |key: &mut Expr| {
            if key.try_as_col().is_none() {
                let place = keys.iter().position(|own| own == key).unwrap_or(keys.len());
                keys.extend((place == keys.len()).then(|| key.clone()));
                *key = Expr::Column(Column::from_name(name(place)));
            }
        };
        let mut calls = Vec::new();
        for call in &window.window_expr {
            let mut bare = call.clone().unalias();
            if let Expr::WindowFunction(own) = &mut bare {
                own.params.partition_by.iter_mut().for_each(&mut as_column);
                own.params
                    .order_by
                    .iter_mut()
                    .for_each(|key| as_column(&mut key.expr));
            }
            calls.push(bare.alias(call.schema_name().to_string()));
        }
        let inputs = window
            .input
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column);
        let keys = keys
            .into_iter()
            .enumerate()
            .map(|(place, key)| key.alias(name(place)));
        let input = LogicalPlanBuilder::from(window.input.clone()).project(inputs.chain(keys))?;
        let widened = LogicalPlan::Window(Window::try_new(calls, Arc::new(input.build()?))?);
        let outputs = window.schema.columns().into_iter().map(Expr::Column);
        LogicalPlanBuilder::from(widened)
            .project(outputs)?
            .build()
            .map(Transformed::yes)
    });
    Ok(changed?.data)
}

/// Fails now for a window that would fail once it runs.
pub(super) fn checked(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.apply(|node| {
        let (sorted, calls) = if let Some(window) = node.downcast_ref::<WindowAggExec>() {
            (window.partition_by_sort_keys()?, window.window_expr())
        } else if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
            let sorted = window.partition_by_sort_keys()?;
            if window.input_order_mode != InputOrderMode::Sorted {
                return Ok(TreeNodeRecursion::Continue);
            }
            (sorted, window.window_expr())
        } else {
            return Ok(TreeNodeRecursion::Continue);
        };
        if sorted.len() < calls[0].partition_by().len() {
            return internal_err!("a window's input is not sorted by its partition");
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(plan)
}

/// Gives each operator its inputs as one partition, in the order that it asks for.
#[derive(Debug)]
struct OneSortedStream;

impl PhysicalOptimizerRule for OneSortedStream {
    fn name(&self) -> &str {
        "one_sorted_stream"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let fed = plan.transform_up(|plan| {
            let mut inputs = Vec::new();
            for (input, order) in plan
                .children()
                .into_iter()
                .zip(plan.required_input_ordering())
            {
                let mut input = input.clone();
                if input.output_partitioning().partition_count() > 1 {
                    input = Arc::new(CoalescePartitionsExec::new(input));
                }
                if let Some(order) = order {
                    input = Arc::new(SortExec::new(
                        order.into_single().into(),
                        Opaque::over(input),
                    ));
                }
                inputs.push(input);
            }
            replace_children_if_necessary(plan, inputs).map(Transformed::yes)
        });
        Ok(fed?.data)
    }
}
