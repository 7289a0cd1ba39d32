//! Joins, lateral or not, and the set operations that DataFusion plans as joins.

use std::iter;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{self, Column};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Case, Expr, Join, JoinType, LogicalPlan};
use sluicedb_operators::JoinKind;

use super::Columns;
use super::lower::{Lowered, lower};
use super::matches::Matches;
use super::subqueries::{
    Outer, Over, has_subquery, inline_columns, inline_with, outer_names, same, subquery_of,
};
use crate::{Error, Result};

pub(super) fn lower_join(join: &Join, outer: Outer<'_>, columns: &mut Columns) -> Result<Lowered> {
    let kind = match join.join_type {
        JoinType::Inner => JoinKind::Inner,
        JoinType::Left => JoinKind::Left,
        JoinType::Right => JoinKind::Right,
        JoinType::Full => JoinKind::Full,
        JoinType::LeftSemi | JoinType::LeftAnti => return set_operation(join, outer, columns),
        other => return Err(Error::unsupported(format_args!("a {other} join"))),
    };
    assert!(join.on.is_empty(), "USING was turned into ON");
    let written = join.filter.iter().flat_map(split_conjunction);
    let (later, written): (Vec<&Expr>, Vec<&Expr>) =
        written.partition(|own| kind == JoinKind::Inner && has_subquery(own));
    let rows = joined(join, kind, &written, outer, columns)?;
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

/// Whether the right side reads columns of the left.
pub(crate) fn is_lateral(join: &Join) -> common::Result<bool> {
    let is_lefts = |name: &String| join.left.schema().has_column_with_unqualified_name(name);
    Ok(outer_names(&join.right)?.iter().any(is_lefts))
}

fn joined(
    join: &Join,
    kind: JoinKind,
    written: &[&Expr],
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Lowered> {
    let mut left = Over::new(&join.left, outer, columns)?;
    let reads_outer = written.iter().any(|own| own.contains_outer());
    let is_lateral = is_lateral(join)?;
    if is_lateral && kind == JoinKind::Inner && is_row_by_row(&join.right)? {
        if reads_outer {
            left.rows.correlate(outer, columns)?;
        }
        let mut rows = left.continued_by(&join.right, columns)?;
        let inline =
            |own: &&Expr| inline_columns(own, &join.schema, &rows.outputs, outer, &rows.domain);
        let conditions = written.iter().map(inline).collect::<Result<_>>()?;
        rows.node = rows.node.filtered(conditions);
        return Ok(rows);
    }
    let (right, mut pairs) = match is_lateral {
        true => left.subquery(&join.right, columns)?,
        false => (lower(&join.right, outer, columns)?, Vec::new()),
    };
    let mut sides = Sides {
        left,
        right: Over::lowered(&join.right, outer, right),
        is_lateral,
        answers: Vec::new(),
    };
    let mut others = Vec::new();
    for &condition in written {
        others.extend((!sides.needs_pairs(condition)?).then_some(condition));
    }
    let needs_pairs = others.len() < written.len();
    let written = (others.iter())
        .map(|own| sides.without_subqueries(own, columns))
        .collect::<Result<Vec<_>>>()?;
    let (mut left, mut right) = (sides.left.rows, sides.right.rows);
    let mut conditions = match needs_pairs {
        false => Vec::new(),
        true => Matches::of(join, outer, columns)?.put_between(
            [&mut left, &mut right],
            kind,
            is_lateral,
            outer,
            columns,
        )?,
    };
    if is_lateral {
        right.domain.clear();
    }

    // A side that is kept whole is so for each outer row.
    let is_correlated = !(left.domain.is_empty() && right.domain.is_empty());
    if reads_outer || (is_correlated && kind != JoinKind::Inner) {
        if kind != JoinKind::Right {
            left.correlate(outer, columns)?;
        }
        if matches!(kind, JoinKind::Right | JoinKind::Full) {
            right.correlate(outer, columns)?;
        }
    }
    let is_rights = left.domain.is_empty() || kind == JoinKind::Right;
    let mut domain = [&left, &right][usize::from(is_rights)].domain.clone();
    pairs.extend(iter::zip(left.domain.clone(), right.domain.clone()));
    conditions.extend(pairs.iter().map(|(a, b)| same((a, b))));
    let pair = [&left.outputs[..], &right.outputs[..]].concat();
    let value = |column: &Column| match answer_number(column) {
        Some(number) => Ok(sides.answers[number].clone()),
        None => Ok(pair[join.schema.index_of_column(column)?].clone()),
    };
    for condition in &written {
        conditions.push(inline_with(condition, value, outer, &domain)?);
    }
    if kind == JoinKind::Full {
        domain = iter::zip(domain, &right.domain).map(either).collect();
    }
    if matches!(kind, JoinKind::Right | JoinKind::Full) {
        left = left.padded(columns);
    }
    if matches!(kind, JoinKind::Left | JoinKind::Full) {
        right = right.padded(columns);
    }
    Ok(Lowered {
        outputs: [left.outputs, right.outputs].concat(),
        node: left.node.joined(kind, right.node, conditions),
        domain,
    })
}

fn either((first, second): (Expr, &Expr)) -> Expr {
    let branch = (Box::new(first.clone().is_null()), Box::new(second.clone()));
    Expr::Case(Case::new(None, vec![branch], Some(Box::new(first))))
}

/// Whether each of its rows comes from one outer row alone, with no state.
fn is_row_by_row(plan: &LogicalPlan) -> Result<bool> {
    let is_other = |plan: &LogicalPlan| {
        let is_stateless = matches!(
            plan,
            LogicalPlan::EmptyRelation(_)
                | LogicalPlan::Values(_)
                | LogicalPlan::Projection(_)
                | LogicalPlan::Filter(_)
                | LogicalPlan::Unnest(_)
                | LogicalPlan::SubqueryAlias(_)
                | LogicalPlan::Subquery(_)
        );
        Ok(!is_stateless || plan.expressions().iter().any(has_subquery))
    };
    Ok(!plan.exists(is_other)?)
}

/// The sides of an outer join, which compute the subqueries of its `ON` before they meet.
struct Sides<'a> {
    left: Over<'a>,
    right: Over<'a>,
    is_lateral: bool,
    answers: Vec<Expr>,
}

/// Starts the name of a column that stands for one of [`Sides::answers`]. The binder makes no such name.
const ANSWER: char = '\u{1e}';

fn answer_number(column: &Column) -> Option<usize> {
    column.name.strip_prefix(ANSWER)?.parse().ok()
}

/// The columns that an expression reads, in its subqueries too.
pub(super) fn names_read_by(expr: &Expr) -> Result<Vec<String>> {
    let mut names = Vec::new();
    expr.apply(|part| {
        match (part, subquery_of(part)) {
            (Expr::Column(column), _) => names.push(column.name.clone()),
            (_, Some(subquery)) => names.extend(outer_names(subquery)?),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(names)
}

impl Sides<'_> {
    fn read_by(&self, expr: &Expr) -> Result<[bool; 2]> {
        let names = names_read_by(expr)?;
        Ok([&self.left, &self.right].map(|side| names.iter().any(|name| side.has_column(name))))
    }

    /// Whether a condition has a subquery that neither side can compute alone.
    fn needs_pairs(&self, condition: &Expr) -> Result<bool> {
        let mut tests = Vec::new();
        condition.apply(|part| {
            tests.extend(subquery_of(part).map(|_| part));
            Ok(TreeNodeRecursion::Continue)
        })?;
        tests.into_iter().try_fold(false, |found, test| {
            let [left, right] = self.read_by(test)?;
            Ok(found || right && (left || self.is_lateral))
        })
    }
    fn without_subqueries(&mut self, condition: &Expr, columns: &mut Columns) -> Result<Expr> {
        let mut found = Vec::new();
        let numbered = condition.clone().transform_down(|expr| {
            if subquery_of(&expr).is_none() {
                return Ok(Transformed::no(expr));
            }
            let name = format!("{ANSWER}{}", self.answers.len() + found.len());
            found.push(expr);
            let column = Expr::Column(Column::new_unqualified(name));
            Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
        })?;
        for test in found {
            let side = match self.read_by(&test)? {
                [_, false] => &mut self.left,
                [_, true] => &mut self.right,
            };
            self.answers.extend(side.inline_all([&test], columns)?);
        }
        Ok(numbered.data)
    }
}

/// `INTERSECT` or `EXCEPT`, whose left side is distinct already.
fn set_operation(join: &Join, outer: Outer<'_>, columns: &mut Columns) -> Result<Lowered> {
    let mut left = lower(&join.left, outer, columns)?;
    let right = lower(&join.right, outer, columns)?;
    if !right.domain.is_empty() {
        left.correlate(outer, columns)?;
    }
    let mut pairs = Vec::new();
    for (one, other) in &join.on {
        pairs.push((
            inline_columns(one, join.left.schema(), &left.outputs, None, &[])?,
            inline_columns(other, join.right.schema(), &right.outputs, None, &[])?,
        ));
    }
    pairs.extend(iter::zip(left.domain.clone(), right.domain));
    let (found, _) = left.look_up(right.node, pairs, None, Vec::new(), columns)?;
    let wanted = match join.join_type {
        JoinType::LeftSemi => found.is_not_null(),
        _ => found.is_null(),
    };
    left.node = left.node.filtered(vec![wanted]);
    Ok(left)
}
