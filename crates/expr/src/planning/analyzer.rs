//! Binds every expression of a plan, and gives its keys and set operations PostgreSQL's types.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinConstraint, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Projection, Subquery, Union,
};
use datafusion::optimizer::AnalyzerRule;
use sluicedb_rows::ColumnType;

use super::bind::{Binder, comparison_of};
use super::groups::bind_groups;
use super::over_rows::{bind_aggregate, bind_window};
use crate::TimeZone;
use crate::coercion::{common_type, comparison_type};
use crate::function::{Comparison, Function};
use crate::typing::resolve;

/// It runs before DataFusion's own coercion, and leaves that nothing to decide.
#[derive(Debug)]
pub(super) struct BindTypes;

impl AnalyzerRule for BindTypes {
    fn name(&self) -> &str {
        "bind_types"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = TimeZone::of_options(options);
        let bound =
            plan.transform_up_with_subqueries(|plan| bind_plan(plan, zone).map(Transformed::yes));
        Ok(bound?.data)
    }
}

fn bind_plan(plan: LogicalPlan, zone: TimeZone) -> Result<LogicalPlan> {
    let schema = match &plan {
        LogicalPlan::Values(values) => return bind_values(&values.values, zone),
        LogicalPlan::Union(union) => return bind_union(union, zone),
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        _ => merge_schema(&plan.inputs()),
    };
    let binder = Binder(&schema, zone);
    let names = NamePreserver::new(&plan);
    let bind = |expr: Expr| {
        let name = names.save(&expr);
        let expr = binder
            .bind(expr)?
            .transform_up(|expr| bind_over_rows(expr, binder))?;
        Ok(Transformed::yes(name.restore(expr.data)))
    };
    let is_sort = matches!(plan, LogicalPlan::Sort(_));
    let plan = plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(bind),
        _ if is_sort => Ok(Transformed::yes(binder.key(bind(expr)?.data.unalias())?)),
        _ => bind(expr),
    })?;
    match plan.data {
        LogicalPlan::Filter(mut filter) => {
            filter.predicate = binder.boolean("WHERE", filter.predicate)?;
            Ok(LogicalPlan::Filter(filter))
        }
        LogicalPlan::Limit(mut limit) => {
            for count in [&mut limit.skip, &mut limit.fetch].into_iter().flatten() {
                **count = binder.cast((**count).clone(), ColumnType::BigInt)?;
            }
            Ok(LogicalPlan::Limit(limit))
        }
        LogicalPlan::Join(mut join) => {
            for (left, right) in &mut join.on {
                // The sides of a set operation may use one name for different columns.
                let (a, b) = (
                    Binder(join.left.schema(), zone),
                    Binder(join.right.schema(), zone),
                );
                let [a, b] =
                    compared_keys(Comparison::Equal, [(a, left.clone()), (b, right.clone())])?;
                if (&a, &b) != (left, right) {
                    join.join_constraint = JoinConstraint::On;
                    (*left, *right) = (a, b);
                }
            }
            join.filter = join
                .filter
                .map(|on| binder.boolean("JOIN/ON", on))
                .transpose()?;
            LogicalPlan::Join(join).recompute_schema()
        }
        LogicalPlan::Aggregate(aggregate) => {
            bind_groups(aggregate.input, aggregate.group_expr, aggregate.aggr_expr)
        }
        LogicalPlan::Distinct(Distinct::All(input))
            if has_type(&input, ColumnType::has_equal_forms) =>
        {
            let keys = input.schema().columns().into_iter().map(Expr::Column);
            bind_groups(input.clone(), keys.collect(), Vec::new())
        }
        other => other.recompute_schema(),
    }
}

fn has_type(plan: &LogicalPlan, test: fn(ColumnType) -> bool) -> bool {
    let mut fields = plan.schema().fields().iter();
    fields.any(|field| ColumnType::from_arrow(field.data_type()).is_some_and(test))
}

/// Two expressions of different inputs, in the form in which they can be compared.
fn compared_keys(
    comparison: Comparison,
    [(a, left), (b, right)]: [(Binder, Expr); 2],
) -> Result<[Expr; 2]> {
    let operands = [a.operand(&left)?, b.operand(&right)?];
    let types = resolve(Function::Compare(comparison), &operands)?.arguments;
    let common = comparison_type(types[0], types[1]).expect("the comparison was resolved");
    Ok([
        a.comparable(a.cast(left, types[0])?, common)?,
        b.comparable(b.cast(right, types[1])?, common)?,
    ])
}

/// Binds the expressions that compare values of different rows.
pub(super) fn bind_over_rows(mut expr: Expr, binder: Binder) -> Result<Transformed<Expr>> {
    match &mut expr {
        Expr::AggregateFunction(call) => bind_aggregate(call, binder)?,
        Expr::WindowFunction(call) => bind_window(call, binder)?,
        Expr::InSubquery(test) => {
            bind_subquery(
                Comparison::Equal,
                &mut test.expr,
                &mut test.subquery,
                binder,
            )?;
        }
        Expr::SetComparison(test) => {
            let comparison = comparison_of(test.op).unwrap_or(Comparison::Equal);
            bind_subquery(comparison, &mut test.expr, &mut test.subquery, binder)?;
        }
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}

fn bind_subquery(
    comparison: Comparison,
    operand: &mut Expr,
    subquery: &mut Subquery,
    binder: Binder,
) -> Result<()> {
    let plan = subquery.subquery.clone();
    let column = Expr::from(plan.schema().qualified_field(0));
    let sides = [
        (binder, operand.clone()),
        (Binder(plan.schema(), binder.1), column.clone()),
    ];
    let key;
    [*operand, key] = compared_keys(comparison, sides)?;
    if key != column {
        let projection = Projection::try_new(vec![named_as(key, &column)], plan)?;
        subquery.subquery = Arc::new(LogicalPlan::Projection(projection));
    }
    Ok(())
}

pub(super) fn named_as(expr: Expr, original: &Expr) -> Expr {
    NamePreserver::new_for_projection()
        .save(original)
        .restore(expr)
}

/// The type that some expressions have in common, or none if they are all NULL.
fn column_type(construct: &str, column: &[(Binder, &Expr)]) -> Result<Option<ColumnType>> {
    let operands = column.iter().map(|(binder, expr)| binder.operand(expr));
    let operands = operands.collect::<crate::Result<Vec<_>>>()?;
    if operands
        .iter()
        .all(|operand| operand.column_type.is_none() && operand.text().is_none())
    {
        return Ok(None);
    }
    Ok(Some(common_type(construct, &operands)?))
}

fn bind_values(rows: &[Vec<Expr>], zone: TimeZone) -> Result<LogicalPlan> {
    let schema = DFSchema::empty();
    let binder = Binder(&schema, zone);
    // Written casts are calls by now, so these are DataFusion's choice of a common type.
    let as_written = |mut value: &Expr| {
        while let Expr::Cast(cast) = value {
            value = &cast.expr;
        }
        value.clone()
    };
    let mut rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(as_written).collect())
        .collect();
    for place in 0..rows.first().map_or(0, Vec::len) {
        let column: Vec<_> = rows.iter().map(|row| (binder, &row[place])).collect();
        if let Some(common) = column_type("VALUES", &column)? {
            for row in &mut rows {
                let value = binder.bind(row[place].clone())?;
                row[place] = binder.cast(value, common)?;
            }
        }
    }
    LogicalPlanBuilder::values(rows)?.build()
}

fn bind_union(union: &Union, zone: TimeZone) -> Result<LogicalPlan> {
    let columns = |input: &Arc<LogicalPlan>| {
        input
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column)
            .collect()
    };
    let mut outputs: Vec<Vec<Expr>> = union.inputs.iter().map(columns).collect();
    let binders: Vec<_> = union
        .inputs
        .iter()
        .map(|input| Binder(input.schema(), zone))
        .collect();
    for place in 0..union.schema.fields().len() {
        let values: Vec<Expr> = (union.inputs.iter().zip(&outputs))
            .map(|(input, row)| string_at(input, place).unwrap_or_else(|| row[place].clone()))
            .collect();
        let column: Vec<_> = binders.iter().copied().zip(&values).collect();
        if let Some(common) = column_type("UNION", &column)? {
            for ((binder, value), row) in column.into_iter().zip(&mut outputs) {
                if binder.type_of(&row[place]).ok() != Some(common) {
                    row[place] = named_as(binder.cast(value.clone(), common)?, &row[place]);
                }
            }
        }
    }
    let project = |(input, outputs): (&Arc<LogicalPlan>, Vec<Expr>)| {
        if outputs
            .iter()
            .all(|output| matches!(output, Expr::Column(_)))
        {
            return Ok(input.clone());
        }
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(
            outputs,
            input.clone(),
        )?)))
    };
    let inputs = union
        .inputs
        .iter()
        .zip(outputs)
        .map(project)
        .collect::<Result<_>>()?;
    Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union)
}

/// A string that is selected, which takes the type of the other side.
fn string_at(input: &LogicalPlan, place: usize) -> Option<Expr> {
    let LogicalPlan::Projection(projection) = input else {
        return None;
    };
    let value = projection.expr[place].clone().unalias();
    matches!(value, Expr::Literal(ScalarValue::Utf8(Some(_)), _)).then_some(value)
}
