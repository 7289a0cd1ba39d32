//! Joins on `IS NOT DISTINCT FROM`.
//!
//! A join of DataFusion's has one rule for the NULLs of all its keys, and its optimizer mixes the keys of
//! joins that have different rules. So it is not shown these conditions, which become keys afterwards.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::utils::{
    can_hash, find_valid_equijoin_key_pair, split_conjunction_owned,
};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, Operator};

use crate::tree::all_of;

pub(super) fn hide(plan: LogicalPlan) -> Result<LogicalPlan> {
    let negated = |expr: Expr| match expr {
        Expr::BinaryExpr(mut test) if test.op == Operator::IsNotDistinctFrom => {
            test.op = Operator::IsDistinctFrom;
            Ok(Transformed::yes(!Expr::BinaryExpr(test)))
        }
        other => Ok(Transformed::no(other)),
    };
    let hidden = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
            plan.map_expressions(|expr| expr.transform_up(negated))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(hidden?.data)
}

/// Only a join that has no other keys gets them.
pub(super) fn reveal(plan: LogicalPlan) -> Result<LogicalPlan> {
    let revealed = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::Join(mut join) if join.on.is_empty() => {
            let mut rest = Vec::new();
            for condition in join
                .filter
                .take()
                .into_iter()
                .flat_map(split_conjunction_owned)
            {
                match key(&condition, &join)? {
                    Some(key) => join.on.push(key),
                    None => rest.push(condition),
                }
            }
            if !join.on.is_empty() {
                join.null_equality = NullEquality::NullEqualsNull;
            }
            join.filter = all_of(rest);
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(revealed?.data)
}

fn key(condition: &Expr, join: &Join) -> Result<Option<(Expr, Expr)>> {
    let (left, right) = (join.left.schema(), join.right.schema());
    if let Expr::Not(test) = condition
        && let Expr::BinaryExpr(test) = &**test
        && test.op == Operator::IsDistinctFrom
        && let Some((a, b)) = find_valid_equijoin_key_pair(&test.left, &test.right, left, right)?
    {
        let data_type = a.get_type(left)?;
        let fits =
            can_hash(&data_type) && !data_type.is_null() && data_type == b.get_type(right)?;
        return Ok(fits.then_some((a, b)));
    }
    Ok(None)
}
