//! A tree back to a plan of DataFusion's, whose columns are named by their ids.

use std::sync::Arc;

use datafusion::common::{JoinType, ScalarValue, UnnestOptions};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Aggregate, Case, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr,
    WindowFrame, cast, lit,
};
use sluicedb_operators::{JoinKind, Ranking};

use crate::tree::{
    Columns, Id, Ids, Node, Top, Window, all_of, counts_places, read_by, window_call,
};
use crate::{Error, Result};

pub(super) struct Raiser<'a> {
    pub(super) session: &'a SessionState,
    pub(super) columns: Columns,
}

type Plan = LogicalPlanBuilder;

impl Raiser<'_> {
    /// A plan with at least the columns `needed`.
    pub(super) fn raise(&mut self, node: &Node, needed: &Ids) -> Result<Plan> {
        Ok(match node {
            Node::Planned { plan, columns } => {
                self.project(Plan::from((**plan).clone()), columns, needed)?
            }
            Node::Unit => Plan::empty(true),
            Node::Filter { input, conditions } => {
                let input = self.raise(input, &(needed | &read_by(conditions)))?;
                input.filter(all_of(conditions.clone()).unwrap_or(lit(true)))?
            }
            Node::Extend { input, values } => self.extended(input, values, needed)?,
            Node::Expand { input, lists, ids } => self.expanded(input, lists, ids, needed)?,
            Node::Unnest { input, arrays } => {
                let mut values = unchanged(&(needed & &input.columns()));
                values.extend(arrays.iter().map(|(id, array)| id.naming(array.clone())));
                let input = self.raise(input, &read_by(&values))?.project(values)?;
                let arrays = arrays.iter().map(|(id, _)| id.column()).collect();
                let options = UnnestOptions::new().with_preserve_nulls(false);
                input.unnest_columns_with_options(arrays, options)?
            }
            Node::Join {
                kind,
                left,
                right,
                conditions,
            } => {
                let needed = needed | &read_by(conditions);
                let left = self.raise(left, &(&needed & &left.columns()))?;
                let right = self.raise(right, &(&needed & &right.columns()))?;
                let on = all_of(conditions.clone()).or(Some(lit(true)));
                match kind {
                    JoinKind::Inner => left.join_on(right.build()?, JoinType::Inner, on)?,
                    // DataFusion holds its left side in memory, and a subquery's is the smaller.
                    JoinKind::Left => right.join_on(left.build()?, JoinType::Right, on)?,
                    JoinKind::Right => left.join_on(right.build()?, JoinType::Right, on)?,
                    JoinKind::Full => left.join_on(right.build()?, JoinType::Full, on)?,
                }
            }
            Node::Aggregate {
                input,
                groups,
                calls,
            } => {
                let calls: Vec<_> = calls.iter().filter(|(id, _)| needed.contains(id)).collect();
                let keys: Ids = groups.iter().map(|(id, _)| *id).collect();
                let read = read_by(calls.iter().map(|(_, call)| call));
                let input = self.extended(input, groups, &(&keys | &read))?;
                let mut named: Vec<_> = (calls.iter())
                    .map(|(id, call)| id.naming(call.clone()))
                    .collect();
                if named.is_empty() && keys.is_empty() {
                    named.push(count_all());
                }
                self.typed(input.aggregate(unchanged(&keys), named)?, needed)?
            }
            Node::Union { inputs, ids } => {
                let mut all: Option<Plan> = None;
                for (input, values) in inputs {
                    let mut values: Vec<_> = ids.iter().copied().zip(values.clone()).collect();
                    values.retain(|(id, _)| needed.contains(id));
                    let input = self.raise(input, &read_by(values.iter().map(|(_, own)| own)))?;
                    let input = self.project(input, &values, needed)?;
                    all = Some(match all {
                        Some(all) => all.union(input.build()?)?,
                        None => input,
                    });
                }
                all.expect("a union has inputs")
            }
            Node::Top { input, top } => self.first_rows(input, top, needed)?,
            Node::Window { input, window } => self.windowed(input, window, needed)?,
            Node::Scan { .. } | Node::Threshold { .. } | Node::Expiring { .. } => {
                unreachable!("only a view has these")
            }
        })
    }

    /// Just the values that are needed, in the types of their ids.
    fn project(&self, input: Plan, values: &[(Id, Expr)], needed: &Ids) -> Result<Plan> {
        let mut named = Vec::new();
        for (id, value) in values.iter().filter(|(id, _)| needed.contains(id)) {
            let wanted = self.columns.column_type(*id).to_arrow();
            named.push(match value.get_type(input.schema())? == wanted {
                true if *value == id.expr() => value.clone(),
                true => id.naming(value.clone()),
                false => id.naming(cast(value.clone(), wanted)),
            });
        }
        Ok(input.project(named)?)
    }

    fn typed(&self, input: Plan, needed: &Ids) -> Result<Plan> {
        let values: Vec<_> = needed.iter().map(|id| (*id, id.expr())).collect();
        self.project(input, &values, needed)
    }

    fn extended(&mut self, input: &Node, values: &[(Id, Expr)], needed: &Ids) -> Result<Plan> {
        let values = with_values(needed, values);
        let input = self.raise(input, &read_by(values.iter().map(|(_, value)| value)))?;
        self.project(input, &values, needed)
    }

    fn expanded(
        &mut self,
        input: &Node,
        lists: &[Vec<Expr>],
        ids: &[Id],
        needed: &Ids,
    ) -> Result<Plan> {
        let number = self.columns.add(sluicedb_rows::ColumnType::BigInt);
        let numbers = (0..lists.len() as i64).map(|own| vec![lit(own)]);
        let numbers = Plan::values(numbers.collect())?;
        let first = Expr::Column(numbers.schema().columns().remove(0));
        let numbers = numbers.project([number.naming(first)])?.build()?;
        let chosen = |(place, id): (usize, &Id)| {
            let branch = |(own, list): (i64, &Vec<Expr>)| {
                (
                    Box::new(number.expr().eq(lit(own))),
                    Box::new(list[place].clone()),
                )
            };
            let branches = (0..).zip(lists).map(branch).collect();
            (*id, Expr::Case(Case::new(None, branches, None)))
        };
        let values = with_values(needed, &Vec::from_iter(ids.iter().enumerate().map(chosen)));
        let read = &read_by(values.iter().map(|(_, value)| value)) & &input.columns();
        let input = Plan::from(numbers).cross_join(self.raise(input, &read)?.build()?)?;
        self.project(input, &values, needed)
    }

    fn first_rows(&mut self, input: &Node, top: &Top, needed: &Ids) -> Result<Plan> {
        let keys = top.order.iter().map(|key| &key.expr).chain(&top.groups);
        let input = self.raise(input, &(&top.carried | &read_by(keys)))?;
        let (place, ranking) = top.rank.unwrap_or_else(|| {
            let place = self.columns.add(sluicedb_rows::ColumnType::BigInt);
            (place, Ranking::RowNumber)
        });
        let (name, order) = match ranking {
            Ranking::RowNumber => ("row_number", without_ties(&top.order, &top.carried)),
            Ranking::Rank => ("rank", top.order.clone()),
            Ranking::DenseRank => ("dense_rank", top.order.clone()),
        };
        if top.groups.is_empty() && top.rank.is_none() && top.limit.is_some() {
            let sorted = sorted(input, order)?;
            return Ok(sorted.limit(top.offset as usize, top.limit.map(|own| own as usize))?);
        }
        let function = self.session.window_functions().get(name);
        let function = function.ok_or_else(|| Error::unsupported(name))?;
        let mut call = WindowFunction::new(function.clone(), Vec::new());
        (call.params.partition_by, call.params.order_by) = (top.groups.clone(), order);
        call.params.window_frame = WindowFrame::new(None);
        let numbered = input.window([place.naming(call.into())])?;
        let numbered = self.typed(numbered, &(needed | &Ids::from([place])))?;
        let last = top.offset.saturating_add(top.limit.unwrap_or(i64::MAX));
        Ok(numbered
            .filter((place.expr().gt(lit(top.offset))).and(place.expr().lt_eq(lit(last))))?)
    }

    fn windowed(&mut self, input: &Node, window: &Window, needed: &Ids) -> Result<Plan> {
        let calls = || window.calls.iter().filter(|(id, _)| needed.contains(id));
        let mut plan = self.raise(input, &window.carried)?;
        for (id, call) in calls() {
            let mut call = window_call(call)?.clone();
            if counts_places(&call) {
                call.params.order_by = without_ties(&window.order, &window.carried);
            }
            plan = plan.window([id.naming(call.into())])?;
        }
        self.typed(plan, needed)
    }

    /// Sorts the rows, and gives them the columns of `like`.
    pub(super) fn finish(
        &mut self,
        (node, outputs): (&Node, Vec<Expr>),
        order: Vec<SortExpr>,
        like: &LogicalPlan,
    ) -> Result<LogicalPlan> {
        let keys = order.iter().map(|key| &key.expr);
        let plan = self.raise(node, &read_by(outputs.iter().chain(keys)))?;
        let plan = sorted(plan, order)?;
        let mut named = Vec::new();
        for (value, (table, field)) in outputs.into_iter().zip(like.schema().iter()) {
            let value = match field.data_type() {
                // Nothing reads it, and its type is none of ours.
                _ if field.name() == Aggregate::INTERNAL_GROUPING_ID => {
                    lit(ScalarValue::try_new_null(field.data_type())?)
                }
                wanted if value.get_type(plan.schema())? == *wanted => value,
                wanted if wanted.is_null() => lit(ScalarValue::Null),
                wanted => cast(value, wanted.clone()),
            };
            named.push(value.alias_qualified(table.cloned(), field.name()));
        }
        Ok(plan.project(named)?.build()?)
    }
}

/// The builder's own `sort` takes a constant key for a column of the projection beneath.
fn sorted(input: Plan, order: Vec<SortExpr>) -> Result<Plan> {
    if order.is_empty() {
        return Ok(input);
    }
    let (expr, input) = (order, Arc::new(input.build()?));
    Ok(LogicalPlan::Sort(Sort {
        expr,
        input,
        fetch: None,
    })
    .into())
}

fn unchanged(ids: &Ids) -> Vec<Expr> {
    ids.iter().map(|id| id.expr()).collect()
}

/// Each id with its value, or else with its own column.
fn with_values(ids: &Ids, values: &[(Id, Expr)]) -> Vec<(Id, Expr)> {
    ids.iter().map(|id| (*id, id.value_in(values))).collect()
}

/// The order in which a view has the rows. Each copy of a subquery then picks the same ones.
fn without_ties(order: &[SortExpr], carried: &Ids) -> Vec<SortExpr> {
    let is_new = |column: &Expr| !order.iter().any(|key| key.expr == *column);
    let rest = unchanged(carried).into_iter().filter(is_new);
    (order.iter().cloned())
        .chain(rest.map(|column| column.sort(true, false)))
        .collect()
}
