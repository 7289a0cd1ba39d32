//! DataFusion's typed plan to a tree.
//!
//! A projection makes no node. Its expressions are put in wherever they are used, so each is
//! computed as late as can be, on the rows that have passed all conditions and joins.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Case, Distinct, Expr, LogicalPlan, LogicalPlanBuilder, TableScan, Unnest, Values, cast, lit,
};
use sluicedb_rows::ColumnType;

use super::groups::{as_planned, lower_aggregate, lower_distinct};
use super::joins::lower_join;
use super::subqueries::{Outer, Over, has_subquery, outer_names};
use super::top::lower_ordered;
use super::{Columns, Id, Node};
use crate::bind::Purpose;
use crate::table::Table;
use crate::{Error, Result};

/// Putting expressions in for columns can double their size with each level of subqueries.
/// One that outgrows this many parts is computed where it stands.
const MAX_INLINED_PARTS: usize = 64;

#[derive(Default)]
pub(super) struct Lowered {
    pub(super) node: Node,
    /// The plan's columns, as expressions over those of `node`.
    pub(super) outputs: Vec<Expr>,
    /// In a correlated subquery: the values of the outer row that each row is for. It is empty if
    /// the rows are the same for all.
    pub(super) domain: Vec<Expr>,
}

pub(super) fn lower(
    plan: &LogicalPlan,
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Lowered> {
    let is_one_off = columns.purpose == Purpose::OneOff;
    let reads_rows = |value: &Expr| value.contains_outer() || has_subquery(value);
    match plan {
        LogicalPlan::TableScan(_) | LogicalPlan::RecursiveQuery(_) if is_one_off => {
            as_it_is(plan, columns)
        }
        LogicalPlan::Values(all) if is_one_off && !all.values.iter().flatten().any(reads_rows) => {
            as_it_is(plan, columns)
        }
        LogicalPlan::TableScan(scan) => lower_scan(scan, columns),
        LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => {
            Ok(Lowered::new(Node::Unit, Vec::new()))
        }
        LogicalPlan::Values(values) => lower_values(values, outer, columns),
        LogicalPlan::Unnest(unnest) => lower_unnest(unnest, outer, columns),
        LogicalPlan::SubqueryAlias(alias) => {
            lower(&alias.input, outer, columns)?.kept_small(columns)
        }
        LogicalPlan::Subquery(subquery) => lower(&subquery.subquery, outer, columns),
        LogicalPlan::Sort(sort) => lower(&sort.input, outer, columns),
        LogicalPlan::Projection(projection) => {
            let mut input = Over::new(&projection.input, outer, columns)?;
            let outputs = input.inline_all(&projection.expr, columns)?;
            Ok(Lowered {
                outputs,
                ..input.rows
            })
        }
        LogicalPlan::Filter(filter) => {
            let mut input = Over::new(&filter.input, outer, columns)?;
            input.filter(split_conjunction(&filter.predicate), columns)?;
            Ok(input.rows)
        }
        LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_)) | LogicalPlan::Window(_) => {
            Ok(lower_ordered(plan, outer, columns)?.0)
        }
        LogicalPlan::Join(join) => lower_join(join, outer, columns),
        LogicalPlan::Aggregate(aggregate) => lower_aggregate(aggregate, outer, columns),
        LogicalPlan::Distinct(Distinct::All(input)) => {
            lower_distinct(lower(input, outer, columns)?, plan.schema(), columns)
        }
        LogicalPlan::Union(all) => {
            let inputs = all.inputs.iter().map(|input| lower(input, outer, columns));
            union(inputs.collect::<Result<_>>()?, outer, columns)
        }
        other => Err(Error::unsupported(other.display())),
    }
}

fn lower_scan(scan: &TableScan, columns: &mut Columns) -> Result<Lowered> {
    let stored = Table::of(scan).and_then(|table| Some((table.relation_id()?, table)));
    let (relation, table) = stored.ok_or_else(|| Error::not_in_views(&scan.table_name))?;
    let (node, ids) = columns.scan(relation, &table.columns)?;
    Ok(Lowered::new(node, ids.iter().map(|id| id.expr()).collect()))
}

/// Leaves a plan that has no subqueries, or is recursive, to DataFusion.
fn as_it_is(plan: &LogicalPlan, columns: &mut Columns) -> Result<Lowered> {
    if !outer_names(plan)?.is_empty() {
        let feature =
            "a recursive query that has correlated subqueries, in a query that has others too,";
        return Err(Error::unsupported(feature));
    }
    columns.count_scan()?;
    let mut named = Vec::new();
    for (table, field) in plan.schema().iter() {
        let planned = field.data_type();
        let own = ColumnType::from_arrow(planned).ok_or_else(|| Error::unsupported(planned))?;
        named.push((columns.add(own), Expr::from((table, field))));
    }
    let outputs = named.iter().map(|(id, _)| id.expr()).collect();
    let node = Node::Planned {
        plan: Box::new(plan.clone()),
        columns: named,
    };
    as_planned(Lowered::new(node, outputs), plan.schema(), columns)
}

fn lower_values(values: &Values, outer: Outer<'_>, columns: &mut Columns) -> Result<Lowered> {
    let one_row = LogicalPlanBuilder::empty(true).build()?;
    let mut input = Over::new(&one_row, outer, columns)?;
    let lists = (values.values.iter()).map(|list| input.inline_all(list, columns));
    let mut lists = lists.collect::<Result<Vec<_>>>()?;
    let mut lists_mut: Vec<&mut Vec<Expr>> = lists.iter_mut().collect();
    let (ids, outputs) = in_common_types(&mut lists_mut, columns)?;
    let Lowered { node, domain, .. } = input.rows;
    let input = Box::new(node);
    Ok(Lowered {
        node: Node::Expand { input, lists, ids },
        outputs,
        domain,
    })
}

fn lower_unnest(unnest: &Unnest, outer: Outer<'_>, columns: &mut Columns) -> Result<Lowered> {
    let (mut rows, mut arrays) = (lower(&unnest.input, outer, columns)?, Vec::new());
    for (place, _) in &unnest.list_type_columns {
        let array = &mut rows.outputs[*place];
        let element = columns.type_of(array)?.element();
        let id = columns.add(element.ok_or_else(|| Error::invalid("unnest() takes an array"))?);
        arrays.push((id, std::mem::replace(array, id.expr())));
    }
    if rows.outputs.len() != unnest.schema.fields().len() {
        return Err(Error::unsupported("unnest() of this form"));
    }
    let input = Box::new(rows.node);
    rows.node = Node::Unnest { input, arrays };
    Ok(rows)
}

/// The inputs' columns have the same Arrow types, or are plain NULLs.
pub(super) fn union(
    mut inputs: Vec<Lowered>,
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Lowered> {
    if inputs.iter().any(|input| !input.domain.is_empty()) {
        inputs
            .iter_mut()
            .try_for_each(|input| input.correlate(outer, columns))?;
    }
    let width = inputs[0].outputs.len();
    let values = |input: Lowered| (input.node, [input.outputs, input.domain].concat());
    let mut inputs: Vec<(Node, Vec<Expr>)> = inputs.into_iter().map(values).collect();
    let mut lists: Vec<_> = inputs.iter_mut().map(|(_, values)| values).collect();
    let (ids, mut outputs) = in_common_types(&mut lists, columns)?;
    let (node, domain) = (Node::Union { inputs, ids }, outputs.split_off(width));
    Ok(Lowered {
        node,
        outputs,
        domain,
    })
}

/// Gives the lists one type in each place. Returns a column for each place, and what stands for it.
fn in_common_types(
    lists: &mut [&mut Vec<Expr>],
    columns: &mut Columns,
) -> Result<(Vec<Id>, Vec<Expr>)> {
    let (mut ids, mut outputs) = (Vec::new(), Vec::new());
    for place in 0..lists[0].len() {
        let values = lists.iter().map(|values| &values[place]);
        let typed = values.filter(|own| !matches!(own, Expr::Literal(ScalarValue::Null, _)));
        let types = typed
            .map(|own| columns.type_of(own))
            .collect::<Result<Vec<_>>>()?;
        // Only JSON and text can differ.
        let common = types
            .iter()
            .copied()
            .reduce(|a, b| if a == b { a } else { ColumnType::Text });
        let stored = common.unwrap_or(ColumnType::Text);
        for values in &mut *lists {
            if columns.type_of(&values[place])? != stored {
                values[place] = cast(values[place].clone(), stored.to_arrow());
            }
        }
        ids.push(columns.add(stored));
        outputs.push(common.map_or(lit(ScalarValue::Null), |_| ids[place].expr()));
    }
    Ok((ids, outputs))
}

impl Lowered {
    pub(super) fn new(node: Node, outputs: Vec<Expr>) -> Self {
        let domain = Vec::new();
        Self {
            node,
            outputs,
            domain,
        }
    }

    /// For the side of an outer join that is padded: there, even `coalesce(x, 0)` must be NULL.
    pub(super) fn padded(mut self, columns: &mut Columns) -> Self {
        let present = columns.add(ColumnType::Boolean);
        for output in &mut self.outputs {
            let is_null = matches!(output, Expr::Literal(value, _) if value.is_null());
            if !is_null && !matches!(output, Expr::Column(_)) {
                *output = only_when(present.expr(), std::mem::take(output));
            }
        }
        self.extended(vec![(present, lit(true))])
    }

    pub(super) fn kept_small(mut self, columns: &mut Columns) -> Result<Self> {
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

    pub(super) fn extended(mut self, values: Vec<(Id, Expr)>) -> Self {
        if !values.is_empty() {
            let input = Box::new(self.node);
            self.node = Node::Extend { input, values };
        }
        self
    }
}

/// `value` where `condition` is true, and otherwise NULL.
pub(crate) fn only_when(condition: Expr, value: Expr) -> Expr {
    let branch = (Box::new(condition), Box::new(value));
    Expr::Case(Case::new(None, vec![branch], None))
}
