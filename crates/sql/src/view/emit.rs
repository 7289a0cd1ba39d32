//! A tree to a stream plan in which every operator carries only the columns that are needed.

use datafusion::logical_expr::{Expr, SortExpr};
use sluicedb_expr::TimeZone;
use sluicedb_operators::{Expiring, Join, Operator, Plan, SortKey, Threshold};
use sluicedb_rows::ColumnType;

use super::expiry::when_known;
use super::sessions::SessionWindow;
use crate::lists::position_in;
use crate::tree::{Bound, Columns, Id, Ids, Node, Top, all_of, ids, read_by};
use crate::{Error, Result};

/// A plan, and the id of each of its columns. A computed join key has none that is ever read.
pub(super) struct Emitted {
    pub(super) plan: Plan,
    pub(super) layout: Vec<Option<Id>>,
}

/// A value of an operator's input, and the bound below which its rows expire.
pub(super) type Limit = (Expr, Bound);

pub(super) struct Emitter<'a> {
    pub(super) columns: &'a Columns,
    pub(super) zone: TimeZone,
}

impl Emitter<'_> {
    /// A plan with exactly the columns `values`, computed over `node`.
    pub(super) fn project(&self, node: &Node, values: &[Expr]) -> Result<Plan> {
        self.projected(self.emit(node, &read_by(values))?, values)
    }

    fn projected(&self, input: Emitted, values: &[Expr]) -> Result<Plan> {
        let (values, types) = self.compile(values, &input)?;
        let unchanged = (0..input.layout.len()).map(sluicedb_expr::Expr::column);
        if values.iter().cloned().eq(unchanged) {
            return Ok(input.plan);
        }
        Ok(Plan {
            operator: Operator::Project(values),
            inputs: vec![input.plan],
            types,
        })
    }

    fn compile(
        &self,
        values: &[Expr],
        input: &Emitted,
    ) -> Result<(Vec<sluicedb_expr::Expr>, Vec<ColumnType>)> {
        let compile = |value| self.columns.compile(value, &input.layout);
        values.iter().map(compile).collect()
    }

    pub(super) fn types(&self, ids: impl IntoIterator<Item = Id>) -> Vec<ColumnType> {
        let types = ids.into_iter().map(|id| self.columns.column_type(id));
        types.collect()
    }

    /// A plan with at least the columns `needed`.
    pub(super) fn emit(&self, node: &Node, needed: &Ids) -> Result<Emitted> {
        let (node, limits) = match node {
            Node::Expiring { input, limits } => (&**input, &limits[..]),
            other => (other, &[][..]),
        };
        let limit = limits.first().and_then(Option::as_ref);
        match node {
            Node::Scan { relation, columns } => {
                let kept = columns.iter().filter(|(id, _)| needed.contains(id));
                let (ids, columns): (Vec<Id>, _) = kept.cloned().unzip();
                let relation = *relation;
                Ok(self.with_columns(Operator::Scan { relation, columns }, Vec::new(), ids))
            }
            Node::Unit => Ok(self.with_columns(Operator::Unit, Vec::new(), Vec::new())),
            Node::Filter { input, conditions } => {
                let input = self.emit(input, &(needed | &read_by(conditions)))?;
                self.filtered(input, conditions.clone())
            }
            Node::Extend { input, values } if needed.is_disjoint(&ids(values)) => {
                self.emit(input, needed)
            }
            Node::Extend { input, values } => Ok(Emitted {
                plan: self.project(input, &values_of(needed, values))?,
                layout: needed.iter().copied().map(Some).collect(),
            }),
            Node::Expand { input, lists, ids } => {
                let named =
                    |list: &Vec<Expr>| Vec::from_iter(ids.iter().copied().zip(list.clone()));
                let lists: Vec<_> =
                    (lists.iter().map(|list| values_of(needed, &named(list)))).collect();
                let input = self.emit(input, &read_by(lists.iter().flatten()))?;
                let lists = lists.iter().map(|list| Ok(self.compile(list, &input)?.0));
                let operator = Operator::Expand(lists.collect::<Result<_>>()?);
                Ok(self.with_columns(operator, vec![input.plan], Vec::from_iter(needed.clone())))
            }
            Node::Unnest { input, arrays } => {
                let all = needed | &ids(arrays);
                let places = (0..).zip(&all).filter(|(_, id)| ids(arrays).contains(id));
                let operator = Operator::Unnest(places.map(|(place, _)| place).collect());
                let input = self.project(input, &values_of(&all, arrays))?;
                Ok(self.with_columns(operator, vec![input], Vec::from_iter(all)))
            }
            Node::Join {
                kind,
                left,
                right,
                conditions,
            } => self.join(*kind, [left, right], conditions, needed, limits),
            Node::Aggregate {
                input,
                groups,
                calls,
            } => self.aggregate(input, groups, calls, needed, limit),
            Node::Top { input, top } => self.first_rows(input, top, limit),
            Node::Window { input, window } => match SessionWindow::of(window) {
                Some(session) => self.sessions(input, &session, needed, limit),
                None => self.window(input, window, needed),
            },
            Node::Union { inputs, ids } => {
                let input = |(node, values): &(Node, Vec<Expr>)| {
                    let named: Vec<_> = ids.iter().copied().zip(values.clone()).collect();
                    self.project(node, &values_of(needed, &named))
                };
                let inputs = inputs.iter().map(input).collect::<Result<_>>()?;
                Ok(self.with_columns(Operator::Union, inputs, Vec::from_iter(needed.clone())))
            }
            Node::Threshold {
                input,
                value,
                comparison,
                bound,
            } => {
                let mut values = values_of(needed, &[]);
                let (column, comparison) = (position_in(&mut values, value.clone()), *comparison);
                let rows = self.project(input, &values)?;
                let bound = self.project(&bound.source, std::slice::from_ref(&bound.value))?;
                let plan = Plan {
                    operator: Operator::Threshold(Threshold { column, comparison }),
                    types: rows.types.clone(),
                    inputs: vec![rows, bound],
                };
                let layout = values.iter().map(Id::of_expr).collect();
                Ok(Emitted { plan, layout })
            }
            Node::Planned { .. } | Node::Expiring { .. } => unreachable!("no view has these here"),
        }
    }

    fn with_columns(&self, operator: Operator, inputs: Vec<Plan>, ids: Vec<Id>) -> Emitted {
        let layout = ids.iter().copied().map(Some).collect();
        let plan = Plan {
            operator,
            inputs,
            types: self.types(ids),
        };
        Emitted { plan, layout }
    }

    fn filtered(&self, mut input: Emitted, conditions: Vec<Expr>) -> Result<Emitted> {
        if let Some(condition) = self.condition(conditions, &input.layout)? {
            input.plan = Plan {
                operator: Operator::Filter(condition),
                types: input.plan.types.clone(),
                inputs: vec![input.plan],
            };
        }
        Ok(input)
    }

    pub(super) fn condition(
        &self,
        parts: Vec<Expr>,
        layout: &[Option<Id>],
    ) -> Result<Option<sluicedb_expr::Expr>> {
        let Some(condition) = all_of(parts) else {
            return Ok(None);
        };
        match self.columns.compile(&condition, layout)? {
            (condition, ColumnType::Boolean) => Ok(Some(condition)),
            (_, other) => Err(Error::invalid(format!(
                "a condition must be BOOLEAN, not {other}"
            ))),
        }
    }

    fn first_rows(&self, input: &Node, top: &Top, limit: Option<&Limit>) -> Result<Emitted> {
        let mut values = values_of(&top.carried, &[]);
        let mut place = |value: &Expr| position_in(&mut values, value.clone());
        let operator = Operator::Top(sluicedb_operators::Top {
            group_by: top.groups.iter().map(&mut place).collect(),
            order: sort_keys(&top.order, &mut place),
            offset: top.offset,
            limit: top.limit,
            ranking: top.rank.map(|(_, ranking)| ranking),
            is_append_only: false,
        });
        let limit = limit.map(|(value, bound)| (place(value), bound));
        let input = self.project(input, &values)?;
        let rank = top.rank.map(|(rank, _)| rank);
        let mut layout: Vec<_> = top.carried.iter().copied().map(Some).collect();
        layout.resize(values.len(), None);
        layout.extend(rank.map(Some));
        let plan = Plan {
            operator,
            types: [input.types.clone(), self.types(rank)].concat(),
            inputs: vec![input],
        };
        let plan = self.expiring(plan, &[limit])?;
        Ok(Emitted { plan, layout })
    }

    /// Lets the rows of each input of `plan` expire by a column, where it has a bound.
    pub(super) fn expiring(
        &self,
        mut plan: Plan,
        limits: &[Option<(usize, &Bound)>],
    ) -> Result<Plan> {
        let bounds: Vec<&Bound> = limits.iter().flatten().map(|(_, bound)| *bound).collect();
        let Some(first) = bounds.first() else {
            return Ok(plan);
        };
        let values: Vec<Expr> = bounds.iter().map(|bound| bound.value.clone()).collect();
        let source = self.emit(&first.source, &read_by(&values))?;
        let known = self.filtered(source, when_known(&bounds))?;
        plan.inputs.push(self.projected(known, &values)?);
        plan.operator = Operator::Expiring(Expiring {
            operator: Box::new(plan.operator),
            columns: limits.iter().map(|own| Some(own.as_ref()?.0)).collect(),
        });
        Ok(plan)
    }
}

fn values_of(ids: &Ids, computed: &[(Id, Expr)]) -> Vec<Expr> {
    ids.iter().map(|id| id.value_in(computed)).collect()
}

pub(super) fn sort_keys(
    order: &[SortExpr],
    place: &mut impl FnMut(&Expr) -> usize,
) -> Vec<SortKey> {
    let key = |key: &SortExpr| SortKey {
        column: place(&key.expr),
        descending: !key.asc,
        nulls_first: key.nulls_first,
    };
    order.iter().map(key).collect()
}

pub(super) fn join_plan(join: Join, inputs: Vec<Plan>) -> Plan {
    Plan {
        operator: Operator::Join(join),
        types: inputs
            .iter()
            .flat_map(|input| input.types.clone())
            .collect(),
        inputs,
    }
}
