//! Subqueries in expressions become joins.
//!
//! A correlated one is computed once for each row of its *domain*: the distinct values of the outer
//! columns that it reads. Those are joined in where it first needs them, go up through every
//! operator as further keys, and in the end join it back to the outer rows. So any condition works,
//! and an equality becomes a join's key like any other.

use std::cell::Cell;
use std::sync::Arc;
use std::{iter, mem};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{self, Column, DFSchema, ScalarValue};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{SetComparison, SetQuantifier};
use datafusion::logical_expr::{Case, Expr, LogicalPlan, Operator, binary_expr, lit, not};
use sluicedb_operators::JoinKind;

use super::conditions::can_fail;
use super::groups::aggregated;
use super::lower::{Lowered, lower};
use super::top::plain_rank;
use super::{Columns, Node};
use crate::{Error, Result};

/// The domain of the subquery that is being lowered, if it is correlated.
pub(super) type Outer<'a> = Option<&'a Domain<'a>>;

pub(super) struct Domain<'a> {
    /// The outer rows, and the conditions that they are known to meet.
    plan: &'a LogicalPlan,
    conditions: &'a [&'a Expr],
    outer: Outer<'a>,
    /// The binder has made every column's name unique.
    names: &'a [String],
    /// The outer rows themselves, for a subquery that just goes on from each of them.
    given: Cell<Option<Lowered>>,
}

impl Domain<'_> {
    /// A new copy each time, since no id may be in a tree twice.
    pub(super) fn lower(&self, columns: &mut Columns) -> Result<Lowered> {
        if let Some(given) = self.given.take() {
            return Ok(given);
        }
        let mut input = Over::new(self.plan, self.outer, columns)?;
        input.filter(self.conditions.to_vec(), columns)?;
        let values = input.values(self.names, columns)?;
        let (node, ids) = aggregated(input.rows.node, values, Vec::new(), columns)?;
        let domain = ids.iter().map(|id| id.expr()).collect();
        Ok(Lowered {
            domain,
            ..Lowered::new(node, Vec::new())
        })
    }
}

pub(super) fn same((left, right): (&Expr, &Expr)) -> Expr {
    binary_expr(left.clone(), Operator::IsNotDistinctFrom, right.clone())
}

pub(crate) fn subquery_of(expr: &Expr) -> Option<&Arc<LogicalPlan>> {
    match expr {
        Expr::ScalarSubquery(own) => Some(&own.subquery),
        Expr::Exists(test) => Some(&test.subquery.subquery),
        Expr::InSubquery(test) => Some(&test.subquery.subquery),
        Expr::SetComparison(test) => Some(&test.subquery.subquery),
        _ => None,
    }
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    (expr.exists(|own| Ok(subquery_of(own).is_some()))).expect("no step can fail")
}

fn outer_value(name: &str, outer: Outer<'_>, domain: &[Expr]) -> Result<Expr> {
    let place = outer.and_then(|own| own.names.iter().position(|known| known == name));
    let value = place.and_then(|place| domain.get(place).cloned());
    value.ok_or_else(|| Error::invalid("a subquery uses an ungrouped column of its outer query"))
}

/// `expr` without aliases, with `values` in place of the columns of `schema`, and with `domain` in
/// place of those of the outer query.
pub(super) fn inline_columns(
    expr: &Expr,
    schema: &DFSchema,
    values: &[Expr],
    outer: Outer<'_>,
    domain: &[Expr],
) -> Result<Expr> {
    let value = |column: &Column| Ok(values[schema.index_of_column(column)?].clone());
    inline_with(expr, value, outer, domain)
}

pub(super) fn inline_with(
    expr: &Expr,
    value: impl Fn(&Column) -> Result<Expr>,
    outer: Outer<'_>,
    domain: &[Expr],
) -> Result<Expr> {
    replaced(expr.clone(), |expr| {
        Ok(match expr {
            Expr::Column(column) => value(&column)?,
            Expr::OuterReferenceColumn(_, column) => outer_value(&column.name, outer, domain)?,
            Expr::Alias(alias) => *alias.expr,
            other => other,
        })
    })
}

/// Replaces from the leaves up, and keeps our own error.
fn replaced(expr: Expr, mut replace: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    let mut failure = None;
    let replaced = expr.transform_up(|expr| {
        Ok(replace(expr).map_or_else(
            |error| {
                failure = Some(error);
                Transformed::new(Expr::default(), true, TreeNodeRecursion::Stop)
            },
            Transformed::yes,
        ))
    })?;
    failure.map_or(Ok(replaced.data), Err)
}

impl Lowered {
    /// Repeats the rows for each row of the domain, unless they have one already.
    pub(super) fn correlate(&mut self, outer: Outer<'_>, columns: &mut Columns) -> Result<()> {
        if let Some(outer) = outer.filter(|_| self.domain.is_empty()) {
            let all = outer.lower(columns)?;
            self.node = match mem::take(&mut self.node) {
                Node::Unit => all.node,
                node => node.joined(JoinKind::Inner, all.node, Vec::new()),
            };
            self.domain = all.domain;
        }
        Ok(())
    }

    /// Joins each row to the group of `other` that has its keys, if there is one. Each pair has a
    /// value of these rows, then one of the others; only in `equal` does NULL match nothing. Returns
    /// what is NULL without such a group, and the results of the calls over it.
    pub(super) fn look_up(
        &mut self,
        other: Node,
        alike: Vec<(Expr, Expr)>,
        equal: Option<(Expr, Expr)>,
        calls: Vec<Expr>,
        columns: &mut Columns,
    ) -> Result<(Expr, Vec<Expr>)> {
        let null_safe = alike.len();
        let (own, mut keys): (Vec<Expr>, Vec<Expr>) = alike.into_iter().chain(equal).unzip();
        keys.push(lit(true));
        let (groups, ids) = aggregated(other, keys, calls, columns)?;
        let mut values = ids.iter().map(|id| id.expr());
        let conditions = iter::zip(own, &mut values)
            .enumerate()
            .map(|(place, (own, key))| {
                if place < null_safe {
                    same((&own, &key))
                } else {
                    own.eq(key)
                }
            });
        let conditions = conditions.collect();
        self.node = mem::take(&mut self.node).joined(JoinKind::Left, groups, conditions);
        Ok((values.next().unwrap_or_default(), values.collect()))
    }
}

/// The input of some expressions, which gains a join for each of their subqueries.
pub(super) struct Over<'a> {
    plan: &'a LogicalPlan,
    outer: Outer<'a>,
    /// Those without subqueries that have been applied. They keep a domain small.
    conditions: Vec<&'a Expr>,
    /// Each expression that is a subquery and has been joined in, with its value.
    answers: Vec<(Expr, Expr)>,
    pub(super) rows: Lowered,
}

impl<'a> Over<'a> {
    pub(super) fn new(
        plan: &'a LogicalPlan,
        outer: Outer<'a>,
        columns: &mut Columns,
    ) -> Result<Self> {
        Ok(Self::lowered(plan, outer, lower(plan, outer, columns)?))
    }

    pub(super) fn lowered(plan: &'a LogicalPlan, outer: Outer<'a>, rows: Lowered) -> Self {
        Self {
            plan,
            outer,
            conditions: Vec::new(),
            answers: Vec::new(),
            rows,
        }
    }

    pub(super) fn filter(
        &mut self,
        conditions: Vec<&'a Expr>,
        columns: &mut Columns,
    ) -> Result<()> {
        let (later, plain): (Vec<&Expr>, Vec<&Expr>) =
            conditions.into_iter().partition(|own| has_subquery(own));
        // A subquery may guard a plain condition that can fail, so those are tested together.
        let mut inlined = self.inline_all(plain.iter().copied(), columns)?;
        let is_safe: Vec<bool> = inlined
            .iter()
            .map(|own| later.is_empty() || !can_fail(own, columns))
            .collect();
        let mut safe = is_safe.iter();
        let first = inlined
            .extract_if(.., |_| safe.next() == Some(&true))
            .collect();
        self.rows.node = mem::take(&mut self.rows.node).filtered(first);
        self.conditions.extend(
            iter::zip(plain, &is_safe)
                .filter(|(_, own)| **own)
                .map(|(own, _)| own),
        );
        inlined.extend(self.inline_all(later, columns)?);
        self.rows.node = mem::take(&mut self.rows.node).filtered(inlined);
        Ok(())
    }

    pub(super) fn inline_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        columns: &mut Columns,
    ) -> Result<Vec<Expr>> {
        exprs
            .into_iter()
            .map(|expr| self.inline(expr, columns))
            .collect()
    }

    fn inline(&mut self, expr: &Expr, columns: &mut Columns) -> Result<Expr> {
        if expr.contains_outer() {
            self.rows.correlate(self.outer, columns)?;
        }
        let Lowered {
            outputs, domain, ..
        } = &self.rows;
        let expr = inline_columns(expr, self.plan.schema(), outputs, self.outer, domain)?;
        replaced(expr, |expr| match subquery_of(&expr) {
            Some(_) => self.answer(expr, columns),
            None => Ok(plain_rank(expr)),
        })
    }

    /// A subquery that comes again is joined in once.
    fn answer(&mut self, asked: Expr, columns: &mut Columns) -> Result<Expr> {
        if let Some((_, known)) = self.answers.iter().find(|(own, _)| *own == asked) {
            return Ok(known.clone());
        }
        let answer = match asked.clone() {
            Expr::ScalarSubquery(own) => self.scalar(&own.subquery, columns)?,
            Expr::Exists(test) => {
                self.exists(&test.subquery.subquery, None, test.negated, columns)?
            }
            // The binder leaves only those for which NULL and false are alike.
            Expr::InSubquery(test) => self.exists(
                &test.subquery.subquery,
                Some(*test.expr),
                test.negated,
                columns,
            )?,
            Expr::SetComparison(test) => self.quantified(test, columns)?,
            other => other,
        };
        self.answers.push((asked, answer.clone()));
        Ok(answer)
    }

    /// Columns by name, of the input or of the query around it.
    fn values(&mut self, names: &[String], columns: &mut Columns) -> Result<Vec<Expr>> {
        let value = |name: &String| match self.plan.schema().index_of_column_by_name(None, name) {
            Some(place) => Ok(self.rows.outputs[place].clone()),
            None => {
                self.rows.correlate(self.outer, columns)?;
                outer_value(name, self.outer, &self.rows.domain)
            }
        };
        names.iter().map(value).collect()
    }

    /// A subquery's rows, and each value of its domain after the one here that it belongs to.
    pub(super) fn subquery(
        &mut self,
        plan: &LogicalPlan,
        columns: &mut Columns,
    ) -> Result<(Lowered, Vec<(Expr, Expr)>)> {
        let names = self.names_read_by(plan)?;
        let domain = self.domain(&names, None);
        let rows = lower(plan, (!names.is_empty()).then_some(&domain), columns)?;
        let own = self.values(&names[..rows.domain.len()], columns)?;
        let pairs = iter::zip(own, rows.domain.clone()).collect();
        Ok((rows, pairs))
    }

    /// These rows with the further columns of a lateral subquery that has no state.
    pub(super) fn continued_by(
        mut self,
        plan: &LogicalPlan,
        columns: &mut Columns,
    ) -> Result<Lowered> {
        let names = self.names_read_by(plan)?;
        let given = Lowered {
            domain: self.values(&names, columns)?,
            ..Lowered::new(mem::take(&mut self.rows.node), Vec::new())
        };
        let domain = self.domain(&names, Some(given));
        let mut rows = lower(plan, Some(&domain), columns)?;
        rows.correlate(Some(&domain), columns)?;
        self.rows.outputs.extend(rows.outputs);
        self.rows.node = rows.node;
        Ok(self.rows)
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.plan.schema().has_column_with_unqualified_name(name)
    }

    fn names_read_by(&self, subquery: &LogicalPlan) -> Result<Vec<String>> {
        let mut names = outer_names(subquery)?;
        names.retain(|name| {
            self.has_column(name) || self.outer.is_some_and(|own| own.names.contains(name))
        });
        Ok(names)
    }

    fn domain<'s>(&'s self, names: &'s [String], given: Option<Lowered>) -> Domain<'s> {
        Domain {
            plan: self.plan,
            conditions: &self.conditions,
            outer: self.outer,
            names,
            given: Cell::new(given),
        }
    }

    fn scalar(&mut self, plan: &LogicalPlan, columns: &mut Columns) -> Result<Expr> {
        if !is_total(plan) {
            return Err(Error::unsupported("a scalar subquery of this form"));
        }
        let (rows, pairs) = self.subquery(plan, columns)?;
        let mut rows = rows.padded(columns);
        let conditions = pairs
            .iter()
            .map(|(own, other)| same((own, other)))
            .collect();
        self.rows.node =
            mem::take(&mut self.rows.node).joined(JoinKind::Left, rows.node, conditions);
        Ok(rows.outputs.remove(0))
    }

    /// Whether it has a row, or one with the given value.
    fn exists(
        &mut self,
        plan: &LogicalPlan,
        value: Option<Expr>,
        is_negated: bool,
        columns: &mut Columns,
    ) -> Result<Expr> {
        let (rows, pairs) = self.subquery(plan, columns)?;
        let equal = value.zip(rows.outputs.first().cloned());
        let (found, _) = self
            .rows
            .look_up(rows.node, pairs, equal, Vec::new(), columns)?;
        Ok(if is_negated {
            found.is_null()
        } else {
            found.is_not_null()
        })
    }

    /// An inequality holds for any value if it does for the least or the greatest. `ALL` is the
    /// opposite of `ANY` with the opposite comparison.
    fn quantified(&mut self, test: SetComparison, columns: &mut Columns) -> Result<Expr> {
        let is_all = test.quantifier == SetQuantifier::All;
        let op = if is_all {
            test.op.negate()
        } else {
            Some(test.op)
        };
        let op = op.filter(|&own| own != Operator::Eq);
        let op =
            op.ok_or_else(|| Error::unsupported(format_args!("{} with a subquery", test.op)))?;
        let (rows, pairs) = self.subquery(&test.subquery.subquery, columns)?;
        let value = &rows.outputs[0];
        let calls = [
            min_udaf().call(vec![value.clone()]),
            max_udaf().call(vec![value.clone()]),
            max_udaf().call(vec![value.clone().is_null()]),
        ];
        let (found, results) = self
            .rows
            .look_up(rows.node, pairs, None, calls.into(), columns)?;
        let holds = |place: usize| binary_expr((*test.expr).clone(), op, results[place].clone());
        let unknown = lit(ScalarValue::Boolean(None)).and(results[2].clone());
        let branch = (Box::new(found.is_null()), Box::new(lit(false)));
        let any = Expr::Case(Case::new(
            None,
            vec![branch],
            Some(Box::new(holds(0).or(holds(1)).or(unknown))),
        ));
        Ok(if is_all { not(any) } else { any })
    }
}

/// Whether it has at most one row, being a grand total.
fn is_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Distinct(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::SubqueryAlias(_) => plan.inputs().into_iter().all(is_total),
        _ => false,
    }
}

/// The columns of other queries that a plan, or any subquery in it, reads.
pub(crate) fn outer_names(plan: &LogicalPlan) -> common::Result<Vec<String>> {
    let mut names = Vec::new();
    plan.apply_with_subqueries(|plan| {
        plan.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::OuterReferenceColumn(_, column) = expr
                    && !names.contains(&column.name)
                {
                    names.push(column.name.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(names)
}
