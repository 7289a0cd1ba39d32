//! Keeps DataFusion from acting on which columns it believes to determine others.
//!
//! It takes the key of one side of a join for that of any group that includes it, and a key to
//! outlast `unnest`. On such grounds it adds keys to `GROUP BY` while it plans, and later drops keys
//! of groups and sorts, `DISTINCT` and whole joins.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{DFSchema, FunctionalDependencies, Result};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Distinct, LogicalPlan};
use datafusion::sql::sqlparser::ast::TableFactor;

/// They come back in any node that is built anew, so this must come right before each use.
pub(super) fn forget(plan: LogicalPlan) -> Result<LogicalPlan> {
    let has_any = |node: &LogicalPlan| !node.schema().functional_dependencies().is_empty();
    let search = plan.apply_with_subqueries(|node| match has_any(node) {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    });
    if search? != TreeNodeRecursion::Stop {
        return Ok(plan);
    }
    let forgotten = plan.transform_up_with_subqueries(|mut node| {
        if !has_any(&node) {
            return Ok(Transformed::no(node));
        }
        let schema = match &mut node {
            LogicalPlan::Aggregate(own) => &mut own.schema,
            LogicalPlan::Distinct(Distinct::On(own)) => &mut own.schema,
            LogicalPlan::EmptyRelation(own) => &mut own.schema,
            LogicalPlan::Join(own) => &mut own.schema,
            LogicalPlan::Projection(own) => &mut own.schema,
            LogicalPlan::RecursiveQuery(own) => &mut own.schema,
            LogicalPlan::SubqueryAlias(own) => &mut own.schema,
            LogicalPlan::Union(own) => &mut own.schema,
            LogicalPlan::Unnest(own) => &mut own.schema,
            LogicalPlan::Window(own) => &mut own.schema,
            // The others have the schema of their input, or of a table.
            _ => return Ok(Transformed::no(node)),
        };
        let none = FunctionalDependencies::empty();
        *schema = Arc::new(DFSchema::clone(schema).with_functional_dependencies(none)?);
        Ok(Transformed::yes(node))
    });
    Ok(forgotten?.data)
}

/// Does so for each subquery and `WITH` query in `FROM`. They must have an alias.
#[derive(Debug)]
pub(super) struct ForgetInFrom;

impl RelationPlanner for ForgetInFrom {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        // Planning comes here again, and then finds the alias gone.
        let alias = match &mut relation {
            TableFactor::Derived { alias, .. } | TableFactor::Table { alias, .. } => alias.take(),
            _ => None,
        };
        if alias.is_none() {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        let planned = PlannedRelation::new(forget(context.plan(relation)?)?, alias);
        Ok(RelationPlanning::Planned(Box::new(planned)))
    }
}
