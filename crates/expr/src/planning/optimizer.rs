//! DataFusion's optimizer, less what would change an answer or make a sound row fail.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use super::bind::as_bound;
use super::comparisons::normalize;
use super::dependencies::forget;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewrite = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

pub(super) fn rules() -> Vec<Rule> {
    let correct = |rule: Rule| -> Option<Rule> {
        let rewrite: Rewrite = match rule.name() {
            // It merges IN lists without regard to NULL, and takes the guards out of CASE.
            "simplify_expressions" => return None,
            // It computes the first operand of AND for all rows, though a later one may guard it.
            "common_sub_expression_eliminate" => return None,
            // Where it leaves one input of a union, the names that the plan above uses are lost.
            "propagate_empty_relation" => return None,
            "single_distinct_aggregation_to_group_by" => group_by_distinct,
            "push_down_filter" => push_down_filter,
            "optimize_unions" => flatten_unions,
            "eliminate_cross_join" => reorder_joins,
            "eliminate_duplicated_expr"
            | "eliminate_join"
            | "optimize_projections"
            | "replace_distinct_aggregate" => without_dependencies,
            _ => return Some(rule),
        };
        Some(Arc::new(Corrected { rule, rewrite }))
    };
    Optimizer::new()
        .rules
        .into_iter()
        .filter_map(correct)
        .collect()
}

pub(super) fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    // The first gives a grand total with `FILTER` the values of another that is beneath it. The
    // second moves a limit past a window, which then sees only some of the groups.
    rules.retain(|rule| !matches!(rule.name(), "aggregate_statistics" | "LimitAggregation"));
    rules
}

#[derive(Debug)]
struct Corrected {
    rule: Rule,
    rewrite: Rewrite,
}

impl OptimizerRule for Corrected {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        (self.rewrite)(&self.rule, plan, config)
    }
}

/// A rule that is given one node at a time asks for them only at a sort or a `DISTINCT`.
fn without_dependencies(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let asks = rule.apply_order().is_none()
        || matches!(plan, LogicalPlan::Sort(_) | LogicalPlan::Distinct(_));
    rule.rewrite(if asks { forget(plan)? } else { plan }, config)
}

/// Beside a distinct aggregate, `sum` would become a sum of sums: of another type, and rounded twice.
/// `array_agg` would get intervals that are distinct only in form.
fn group_by_distinct(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let is_safe = |call: &Expr| match call {
        Expr::AggregateFunction(call) if call.params.distinct => call.func.name() != "array_agg",
        Expr::AggregateFunction(call) => call.func.name() != "sum",
        _ => false,
    };
    match &plan {
        LogicalPlan::Aggregate(aggregate) if aggregate.aggr_expr.iter().all(is_safe) => {
            rule.rewrite(plan, config)
        }
        _ => Ok(Transformed::no(plan)),
    }
}

/// The rule takes nested joins apart, and forgets a key that it finds no join for: one such as
/// `a.x = b.y + c.z`, if it joins `a` before one of the others.
fn reorder_joins(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let is_inner = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Join(own) if own.join_type == JoinType::Inner);
    let spans_inputs =
        |key: &Expr, side: &LogicalPlan| is_inner(side) && key.column_refs().len() > 1;
    let mut may_forget = false;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Join(join) = node
            && is_inner(node)
        {
            may_forget |= join.on.iter().any(|(left, right)| {
                spans_inputs(left, &join.left) || spans_inputs(right, &join.right)
            });
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    match may_forget {
        true => Ok(Transformed::no(plan)),
        false => rule.rewrite(plan, config),
    }
}

/// The rule moves a projection of a union onto each of its inputs, whose columns have other names.
fn flatten_unions(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    fn bare(plan: &LogicalPlan) -> &LogicalPlan {
        match plan {
            LogicalPlan::Distinct(Distinct::All(input)) => input,
            other => other,
        }
    }
    let projects_union = |input: &Arc<LogicalPlan>| matches!(bare(input), LogicalPlan::Projection(own) if matches!(*own.input, LogicalPlan::Union(_)));
    match bare(&plan) {
        LogicalPlan::Union(union) if union.inputs.iter().any(projects_union) => {
            Ok(Transformed::no(plan))
        }
        _ => rule.rewrite(plan, config),
    }
}

/// The rule copies a condition on one join key to the other, where it could fail for rows that the
/// query never applies it to. It does so only for bare columns, so aliases hide the keys from it.
fn push_down_filter(
    rule: &Rule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let plan = normalize(plan);
    let (mut node, mut conditions) = (&plan, Vec::new());
    while let LogicalPlan::Filter(filter) = node {
        conditions.push(&filter.predicate);
        node = &filter.input;
    }
    let may_fail = |condition: &Expr| {
        matches!(
            condition.exists(|expr| Ok(as_bound(expr).is_some())),
            Ok(true)
        )
    };
    match node {
        LogicalPlan::Join(join) if conditions.into_iter().chain(&join.filter).any(may_fail) => {
            let hidden = map_join_keys(plan, |key| key.alias("key"));
            Ok(rule
                .rewrite(hidden, config)?
                .update_data(|plan| map_join_keys(plan, Expr::unalias)))
        }
        _ => rule.rewrite(plan, config),
    }
}

/// Changes the keys of the join that is at the top of a plan, or beneath its filters.
fn map_join_keys(plan: LogicalPlan, change: fn(Expr) -> Expr) -> LogicalPlan {
    match plan {
        LogicalPlan::Filter(mut filter) => {
            filter.input = Arc::new(map_join_keys(Arc::unwrap_or_clone(filter.input), change));
            LogicalPlan::Filter(filter)
        }
        LogicalPlan::Join(mut join) => {
            join.on = join
                .on
                .into_iter()
                .map(|(a, b)| (change(a), change(b)))
                .collect();
            LogicalPlan::Join(join)
        }
        other => other,
    }
}
