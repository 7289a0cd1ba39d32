//! Binds every expression of a plan, and gives its keys and set operations PostgreSQL's types.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinConstraint, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder,
    Projection, Subquery, Union, WindowFrameUnits,
};
use datafusion::optimizer::AnalyzerRule;
use sluicedb_rows::ColumnType;

use super::bind::{Binder, comparison_of};
use super::extreme;
use crate::coercion::{common_type, comparison_type, has_equal_forms};
use crate::function::{Comparison, Function};
use crate::typing::resolve;
use crate::{AggregateFunction, Error};

/// It runs before DataFusion's own coercion, and leaves that nothing to decide.
#[derive(Debug)]
pub(super) struct BindTypes;

impl AnalyzerRule for BindTypes {
    fn name(&self) -> &str {
        "bind_types"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let bound = plan.transform_up_with_subqueries(|plan| bind_plan(plan).map(Transformed::yes));
        Ok(bound?.data)
    }
}

fn bind_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    let schema = match &plan {
        LogicalPlan::Values(values) => return bind_values(&values.values),
        LogicalPlan::Union(union) => return bind_union(union),
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        _ => merge_schema(&plan.inputs()),
    };
    let binder = Binder(&schema);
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
                let (a, b) = (Binder(join.left.schema()), Binder(join.right.schema()));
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
        LogicalPlan::Distinct(Distinct::All(input)) if has_type(&input, has_equal_forms) => {
            let keys = input.schema().columns().into_iter().map(Expr::Column);
            bind_groups(input.clone(), keys.collect(), Vec::new())
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let order = distinct.sort_expr.iter().flatten().map(|sort| &sort.expr);
            refuse_intervals("DISTINCT ON", distinct.on_expr.iter().chain(order), binder)?;
            LogicalPlan::Distinct(Distinct::On(distinct)).recompute_schema()
        }
        other => other.recompute_schema(),
    }
}

fn has_type(plan: &LogicalPlan, test: fn(ColumnType) -> bool) -> bool {
    let mut fields = plan.schema().fields().iter();
    fields.any(|field| ColumnType::from_arrow(field.data_type()).is_some_and(test))
}

fn is_interval(expr: &Expr, binder: Binder) -> Result<bool> {
    Ok(matches!(expr.get_type(binder.0)?, DataType::Interval(_)))
}

fn refuse_intervals<'a>(
    construct: &str,
    keys: impl IntoIterator<Item = &'a Expr>,
    binder: Binder,
) -> Result<()> {
    for key in keys {
        if is_interval(key, binder)? {
            return Err(Error::unsupported(format_args!("{construct} with an interval")).into());
        }
    }
    Ok(())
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
fn bind_over_rows(mut expr: Expr, binder: Binder) -> Result<Transformed<Expr>> {
    let to_key = |key: &mut Expr| binder.key(key.clone()).map(|bound| *key = bound);
    match &mut expr {
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            bind_aggregate(&mut call.func, &mut params.args, params.distinct, binder)?;
            params
                .order_by
                .iter_mut()
                .try_for_each(|sort| to_key(&mut sort.expr))?;
        }
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun {
                bind_aggregate(function, &mut params.args, params.distinct, binder)?;
            }
            if params.window_frame.units == WindowFrameUnits::Range {
                let order = params.order_by.iter().map(|sort| &sort.expr);
                refuse_intervals("a window's ORDER BY", order, binder)?;
            }
            params.partition_by.iter_mut().try_for_each(to_key)?;
            params
                .order_by
                .iter_mut()
                .try_for_each(|sort| to_key(&mut sort.expr))?;
        }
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

fn bind_aggregate(
    function: &mut Arc<AggregateUDF>,
    arguments: &mut [Expr],
    is_distinct: bool,
    binder: Binder,
) -> Result<()> {
    let (Some(known), [argument]) = (AggregateFunction::from_name(function.name()), arguments)
    else {
        return Ok(());
    };
    match known {
        AggregateFunction::Min | AggregateFunction::Max
            if has_equal_forms(binder.type_of(argument)?) =>
        {
            *function = extreme::extreme(known);
        }
        AggregateFunction::Sum | AggregateFunction::Avg if is_distinct => {
            refuse_intervals(&format!("{known}(DISTINCT)"), [&*argument], binder)?;
        }
        AggregateFunction::Count if is_distinct => *argument = binder.key(argument.clone())?,
        _ => {}
    }
    Ok(())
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
        (Binder(plan.schema()), column.clone()),
    ];
    let key;
    [*operand, key] = compared_keys(comparison, sides)?;
    if key != column {
        let projection = Projection::try_new(vec![named_as(key, &column)], plan)?;
        subquery.subquery = Arc::new(LogicalPlan::Projection(projection));
    }
    Ok(())
}

fn named_as(expr: Expr, original: &Expr) -> Expr {
    NamePreserver::new_for_projection()
        .save(original)
        .restore(expr)
}

/// Groups by comparable keys. An interval is then shown as one that the group really has.
fn bind_groups(
    input: Arc<LogicalPlan>,
    keys: Vec<Expr>,
    mut calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    let binder = Binder(input.schema());
    if let [Expr::GroupingSet(sets)] = &keys[..] {
        refuse_intervals("a grouping set", sets.distinct_expr(), binder)?;
        return Aggregate::try_new(input, keys, calls).map(LogicalPlan::Aggregate);
    }
    let output = |expr: &Expr| {
        let (relation, name) = expr.qualified_name();
        Expr::Column(Column::new(relation, name))
    };
    let mut outputs: Vec<_> = keys.iter().chain(&calls).map(output).collect();
    let (mut bound_keys, written_calls) = (Vec::new(), calls.len());
    for (place, key) in keys.iter().enumerate() {
        let value = key.clone().unalias();
        let comparable = binder.key(value.clone())?;
        if is_interval(key, binder)? {
            let shown = extreme::extreme(AggregateFunction::Min).call(vec![value]);
            let shown = shown.alias(format!("shown interval {place}"));
            outputs[place] = named_as(output(&shown), key);
            calls.push(shown);
            bound_keys.push(comparable.alias(format!("interval span {place}")));
        } else {
            bound_keys.push(named_as(comparable, key));
        }
    }
    let has_intervals = calls.len() > written_calls;
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(input, bound_keys, calls)?);
    if !has_intervals {
        return Ok(plan);
    }
    Projection::try_new(outputs, Arc::new(plan)).map(LogicalPlan::Projection)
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

fn bind_values(rows: &[Vec<Expr>]) -> Result<LogicalPlan> {
    let schema = DFSchema::empty();
    let binder = Binder(&schema);
    // Written casts are calls by now, so these are DataFusion's choice of a common type.
    let as_written = |value: &Expr| match value {
        Expr::Cast(cast) => (*cast.expr).clone(),
        _ => value.clone(),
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

fn bind_union(union: &Union) -> Result<LogicalPlan> {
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
        .map(|input| Binder(input.schema()))
        .collect();
    for place in 0..union.schema.fields().len() {
        let column: Vec<_> = binders
            .iter()
            .copied()
            .zip(outputs.iter().map(|row| &row[place]))
            .collect();
        if let Some(common) = column_type("UNION", &column)? {
            for (binder, row) in binders.iter().zip(&mut outputs) {
                row[place] = named_as(binder.cast(row[place].clone(), common)?, &row[place]);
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
