//! DataFusion's typed plan to a tree.
//!
//! A projection makes no node. Its expressions are put in wherever they are used, so each is
//! computed as late as can be, on the rows that have passed all conditions and joins.

use std::iter;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Case, Distinct, Expr, Join, JoinType, LogicalPlan, TableScan, cast, lit,
};
use sluicedb_operators::JoinKind;
use sluicedb_rows::ColumnType;

use super::groups::{lower_aggregate, lower_distinct};
use super::subqueries::{Outer, Over, has_subquery, inline_columns, same};
use super::top::{lower_ordered, lower_window};
use super::tree::{Columns, Id, Node};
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
    match plan {
        LogicalPlan::TableScan(scan) => lower_scan(scan, columns),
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
        LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_)) => {
            Ok(lower_ordered(plan, outer, columns)?.0)
        }
        LogicalPlan::Window(window) => lower_window(window, outer, columns),
        LogicalPlan::Join(join) => lower_join(join, outer, columns),
        LogicalPlan::Aggregate(aggregate) => lower_aggregate(aggregate, outer, columns),
        LogicalPlan::Distinct(Distinct::All(input)) => {
            lower_distinct(lower(input, outer, columns)?, plan.schema(), columns)
        }
        LogicalPlan::Union(all) => {
            let inputs = all.inputs.iter().map(|input| lower(input, outer, columns));
            union(inputs.collect::<Result<_>>()?, outer, columns)
        }
        other => Err(Error::not_in_views(other.display())),
    }
}

fn lower_scan(scan: &TableScan, columns: &mut Columns) -> Result<Lowered> {
    columns.count_scan()?;
    let stored = Table::of(scan).and_then(|table| Some((table.relation_id()?, table)));
    let (relation, table) = stored.ok_or_else(|| Error::not_in_views(&scan.table_name))?;
    let scanned: Vec<_> = (table.columns.iter())
        .map(|column| (columns.add(column.column_type), column.clone()))
        .collect();
    let outputs = scanned.iter().map(|(id, _)| id.expr()).collect();
    Ok(Lowered::new(
        Node::Scan {
            relation,
            columns: scanned,
        },
        outputs,
    ))
}

fn lower_join(join: &Join, outer: Outer<'_>, columns: &mut Columns) -> Result<Lowered> {
    let (mut left, mut right) = (
        lower(&join.left, outer, columns)?,
        lower(&join.right, outer, columns)?,
    );
    let kind = match join.join_type {
        JoinType::Inner => JoinKind::Inner,
        JoinType::Left => JoinKind::Left,
        JoinType::Right => JoinKind::Right,
        JoinType::Full => JoinKind::Full,
        JoinType::LeftSemi | JoinType::LeftAnti => {
            return set_operation(join, [left, right], outer, columns);
        }
        other => return Err(Error::not_in_views(format_args!("a {other} join"))),
    };
    assert!(join.on.is_empty(), "USING was turned into ON");
    let written = join.filter.iter().flat_map(split_conjunction);
    let (later, written): (Vec<&Expr>, Vec<&Expr>) = written.partition(|own| has_subquery(own));
    if kind != JoinKind::Inner && !later.is_empty() {
        return Err(Error::not_in_views("a subquery in the ON of an outer join"));
    }
    // A side that is kept whole is so for each outer row.
    let is_correlated = !(left.domain.is_empty() && right.domain.is_empty());
    if written.iter().any(|own| own.contains_outer()) || (is_correlated && kind != JoinKind::Inner)
    {
        match kind {
            JoinKind::Full => return Err(Error::not_in_views("a correlated FULL JOIN")),
            JoinKind::Right => right.correlate(outer, columns)?,
            _ => left.correlate(outer, columns)?,
        }
    }
    let is_rights = left.domain.is_empty() || kind == JoinKind::Right;
    let domain = if is_rights {
        right.domain.clone()
    } else {
        left.domain.clone()
    };
    let mut conditions: Vec<Expr> = iter::zip(&left.domain, &right.domain).map(same).collect();
    let pair = [&left.outputs[..], &right.outputs[..]].concat();
    for condition in &written {
        conditions.push(inline_columns(
            condition,
            &join.schema,
            &pair,
            outer,
            &domain,
        )?);
    }
    if matches!(kind, JoinKind::Right | JoinKind::Full) {
        left = left.padded(columns);
    }
    if matches!(kind, JoinKind::Left | JoinKind::Full) {
        right = right.padded(columns);
    }
    let rows = Lowered {
        outputs: [left.outputs, right.outputs].concat(),
        node: left.node.joined(kind, right.node, conditions),
        domain,
    };
    if later.is_empty() {
        return Ok(rows);
    }
    let filter = written.into_iter().cloned().reduce(Expr::and);
    let plain = LogicalPlan::Join(Join {
        filter,
        ..join.clone()
    });
    let mut input = Over::lowered(&plain, outer, rows);
    input.filter(later, columns)?;
    Ok(input.rows)
}

/// `INTERSECT` or `EXCEPT`, whose left side is distinct already.
fn set_operation(
    join: &Join,
    [mut left, right]: [Lowered; 2],
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Lowered> {
    if !right.domain.is_empty() {
        left.correlate(outer, columns)?;
    }
    let (mut own, mut keys) = (Vec::new(), Vec::new());
    for (one, other) in &join.on {
        own.push(inline_columns(
            one,
            join.left.schema(),
            &left.outputs,
            None,
            &[],
        )?);
        keys.push(inline_columns(
            other,
            join.right.schema(),
            &right.outputs,
            None,
            &[],
        )?);
    }
    own.extend(left.domain.iter().take(right.domain.len()).cloned());
    keys.extend(right.domain);
    let (found, _) = left.look_up(
        right.node,
        iter::zip(own, keys).collect(),
        None,
        Vec::new(),
        columns,
    )?;
    let wanted = match join.join_type {
        JoinType::LeftSemi => found.is_not_null(),
        _ => found.is_null(),
    };
    left.node = left.node.filtered(vec![wanted]);
    Ok(left)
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
    let (mut ids, mut outputs) = (Vec::new(), Vec::new());
    for place in 0..inputs[0].1.len() {
        let values = inputs.iter().map(|(_, values)| &values[place]);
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
        for (_, values) in &mut inputs {
            if columns.type_of(&values[place])? != stored {
                values[place] = cast(values[place].clone(), stored.to_arrow());
            }
        }
        ids.push(columns.add(stored));
        outputs.push(common.map_or(lit(ScalarValue::Null), |_| ids[place].expr()));
    }
    let (node, domain) = (Node::Union { inputs, ids }, outputs.split_off(width));
    Ok(Lowered {
        node,
        outputs,
        domain,
    })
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
pub(super) fn only_when(condition: Expr, value: Expr) -> Expr {
    let branch = (Box::new(condition), Box::new(value));
    Expr::Case(Case::new(None, vec![branch], None))
}
