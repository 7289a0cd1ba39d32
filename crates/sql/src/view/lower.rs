//! DataFusion's typed plan to a tree.
//!
//! A projection makes no node. Its expressions are put in wherever they are used, so each is
//! computed as late as can be, on the rows that have passed all conditions and joins.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Case, Distinct, Expr, Join, JoinType, LogicalPlan, TableScan, cast, lit,
};
use sluicedb_expr::AggregateFunction;
use sluicedb_operators::JoinKind;
use sluicedb_rows::ColumnType;

use super::tree::{Call, Columns, Id, Node};
use crate::table::Table;
use crate::{Error, Result};

/// Putting expressions in for columns can double their size with each level of subqueries.
/// One that outgrows this many parts is computed where it stands.
const MAX_INLINED_PARTS: usize = 64;

pub(super) struct Lowered {
    pub(super) node: Node,
    /// The plan's columns, as expressions over those of `node`.
    pub(super) outputs: Vec<Expr>,
}

pub(super) fn lower(plan: &LogicalPlan, columns: &mut Columns) -> Result<Lowered> {
    match plan {
        LogicalPlan::TableScan(scan) => lower_scan(scan, columns),
        LogicalPlan::SubqueryAlias(alias) => lower(&alias.input, columns)?.kept_small(columns),
        LogicalPlan::Sort(sort) => lower(&sort.input, columns),
        LogicalPlan::Projection(projection) => {
            let input = lower(&projection.input, columns)?;
            let inline = |expr| inline(expr, projection.input.schema(), &input.outputs);
            Ok(Lowered {
                outputs: projection.expr.iter().map(inline).collect::<Result<_>>()?,
                node: input.node,
            })
        }
        LogicalPlan::Filter(filter) => {
            let Lowered { node, outputs } = lower(&filter.input, columns)?;
            let condition = inline(&filter.predicate, filter.input.schema(), &outputs)?;
            let node = node.filtered(split_conjunction_owned(condition));
            Ok(Lowered { node, outputs })
        }
        LogicalPlan::Join(join) => lower_join(join, columns),
        LogicalPlan::Aggregate(aggregate) => lower_aggregate(aggregate, columns),
        LogicalPlan::Distinct(Distinct::All(input)) => {
            let Lowered { node, outputs } = lower(input, columns)?;
            grouped(node, outputs, Vec::new(), plan.schema(), columns)
        }
        other => Err(Error::not_in_views(other.display())),
    }
}

fn lower_scan(scan: &TableScan, columns: &mut Columns) -> Result<Lowered> {
    let stored = Table::of(scan).and_then(|table| Some((table.relation_id()?, table)));
    let (relation, table) = stored.ok_or_else(|| Error::not_in_views(&scan.table_name))?;
    let scanned: Vec<_> = (table.columns.iter())
        .map(|column| (columns.add(column.column_type), column.clone()))
        .collect();
    Ok(Lowered {
        outputs: scanned.iter().map(|(id, _)| id.expr()).collect(),
        node: Node::Scan {
            relation,
            columns: scanned,
        },
    })
}

fn lower_join(join: &Join, columns: &mut Columns) -> Result<Lowered> {
    let kind = match join.join_type {
        JoinType::Inner => JoinKind::Inner,
        JoinType::Left => JoinKind::Left,
        JoinType::Right => JoinKind::Right,
        JoinType::Full => JoinKind::Full,
        other => return Err(Error::not_in_views(format_args!("a {other} join"))),
    };
    assert!(join.on.is_empty(), "USING was turned into ON");
    let (mut left, mut right) = (lower(&join.left, columns)?, lower(&join.right, columns)?);
    let conditions = match &join.filter {
        Some(condition) => {
            let pair = [&left.outputs[..], &right.outputs[..]].concat();
            split_conjunction_owned(inline(condition, &join.schema, &pair)?)
        }
        None => Vec::new(),
    };
    if matches!(kind, JoinKind::Right | JoinKind::Full) {
        left = left.padded(columns);
    }
    if matches!(kind, JoinKind::Left | JoinKind::Full) {
        right = right.padded(columns);
    }
    Ok(Lowered {
        outputs: [left.outputs, right.outputs].concat(),
        node: Node::Join {
            kind,
            left: Box::new(left.node),
            right: Box::new(right.node),
            conditions,
        },
    })
}

fn lower_aggregate(aggregate: &Aggregate, columns: &mut Columns) -> Result<Lowered> {
    let input = lower(&aggregate.input, columns)?;
    let inline = |expr| inline(expr, aggregate.input.schema(), &input.outputs);
    // A key that is written twice is one column of the plan.
    let groups = grouping_set_to_exprlist(&aggregate.group_expr)?;
    let groups = groups.into_iter().map(inline).collect::<Result<_>>()?;
    let calls = (aggregate.aggr_expr.iter())
        .map(|expr| call(inline(expr)?))
        .collect::<Result<_>>()?;
    grouped(input.node, groups, calls, &aggregate.schema, columns)
}

fn call(expr: Expr) -> Result<Call> {
    let Expr::AggregateFunction(aggregate) = expr else {
        return Err(Error::not_in_views("an aggregate of this form"));
    };
    let (name, mut parameters) = (aggregate.func.name(), aggregate.params);
    let function = AggregateFunction::from_name(name)
        .ok_or_else(|| Error::not_in_views(format_args!("the aggregate {name}()")))?;
    if parameters.args.len() != 1 || parameters.null_treatment.is_some() {
        return Err(Error::not_in_views(format_args!(
            "{name}() with these arguments"
        )));
    }
    // The order of its input means nothing to any of these functions.
    let argument = parameters.args.remove(0);
    let distinct = parameters.distinct && !matches!(name, "min" | "max");
    let counts_rows = name == "count"
        && !distinct
        && matches!(&argument, Expr::Literal(value, _) if !value.is_null());
    let argument = match parameters.filter {
        Some(condition) => Some(only_when(*condition, argument)),
        None => (!counts_rows).then_some(argument),
    };
    Ok(Call {
        function,
        argument,
        distinct,
    })
}

/// An aggregate node whose outputs have the types in `schema`.
fn grouped(
    input: Node,
    groups: Vec<Expr>,
    calls: Vec<Call>,
    schema: &DFSchema,
    columns: &mut Columns,
) -> Result<Lowered> {
    let mut types = Vec::new();
    for group in &groups {
        types.push(columns.type_of(group)?);
    }
    for call in &calls {
        let argument = call.argument.as_ref().map(|expr| columns.type_of(expr));
        types.push(call.function.result_type(argument.transpose()?)?);
    }
    assert_eq!(types.len(), schema.fields().len());
    let ids: Vec<Id> = types
        .iter()
        .map(|column_type| columns.add(*column_type))
        .collect();
    let outputs = (ids.iter().zip(types).zip(schema.fields()))
        .map(|((id, stored), field)| match field.data_type() {
            DataType::Null => lit(ScalarValue::Null),
            planned if *planned == stored.to_arrow() => id.expr(),
            planned => cast(id.expr(), planned.clone()),
        })
        .collect();
    let (group_ids, call_ids) = ids.split_at(groups.len());
    let node = Node::Aggregate {
        input: Box::new(input),
        groups: group_ids.iter().copied().zip(groups).collect(),
        calls: call_ids.iter().copied().zip(calls).collect(),
    };
    Ok(Lowered { node, outputs })
}

impl Lowered {
    /// For the side of an outer join that is padded: there, even `coalesce(x, 0)` must be NULL.
    fn padded(mut self, columns: &mut Columns) -> Self {
        let present = columns.add(ColumnType::Boolean);
        for output in &mut self.outputs {
            let is_null = matches!(output, Expr::Literal(value, _) if value.is_null());
            if !is_null && !matches!(output, Expr::Column(_)) {
                *output = only_when(present.expr(), std::mem::take(output));
            }
        }
        self.extended(vec![(present, lit(true))])
    }

    fn kept_small(mut self, columns: &mut Columns) -> Result<Self> {
        let mut values = Vec::new();
        for output in &mut self.outputs {
            let mut parts = 0;
            output.apply(|_| {
                parts += 1;
                Ok(TreeNodeRecursion::Continue)
            })?;
            if parts > MAX_INLINED_PARTS {
                let id = columns.add(columns.type_of(output)?);
                values.push((id, std::mem::replace(output, id.expr())));
            }
        }
        Ok(self.extended(values))
    }

    fn extended(mut self, values: Vec<(Id, Expr)>) -> Self {
        if !values.is_empty() {
            let input = Box::new(self.node);
            self.node = Node::Extend { input, values };
        }
        self
    }
}

/// `value` where `condition` is true, and otherwise NULL.
pub(super) fn only_when(condition: Expr, value: Expr) -> Expr {
    let branch = (Box::new(condition), Box::new(value));
    Expr::Case(Case::new(None, vec![branch], None))
}

/// `expr` without aliases, and with `values` in place of the columns of `schema`.
fn inline(expr: &Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    let inlined = expr.clone().transform_up(|expr| {
        Ok(match expr {
            Expr::Column(column) => {
                Transformed::yes(values[schema.index_of_column(&column)?].clone())
            }
            Expr::Alias(alias) => Transformed::yes(*alias.expr),
            other => Transformed::no(other),
        })
    })?;
    Ok(inlined.data)
}
