//! Aggregates as operators. Calls that need state of different kinds are computed apart, and their
//! results are joined by group.

use datafusion::logical_expr::{Expr, SortExpr};
use sluicedb_expr::AggregateFunction;
use sluicedb_operators::{Aggregate, AggregateCall, Collect, Join, JoinKind, Operator, Plan};

use super::emit::{Emitted, Emitter, Limit, join_plan, sort_keys};
use crate::limits::QUERY_PARTS_MAX;
use crate::lists::position_in;
use crate::tree::{Bound, Id, Ids, Node, only_when};
use crate::{Error, Result};

struct Call {
    id: Id,
    function: AggregateFunction,
    argument: Option<Expr>,
    /// For a `DISTINCT` call, the value whose repeats are dropped. The argument is that or NULL.
    distinct: Option<Expr>,
    /// Only for a function that collects its values.
    collected: Option<Collected>,
}

struct Collected {
    separator: Option<Expr>,
    order: Vec<SortExpr>,
    filter: Option<Expr>,
}

/// The function, if a view has it.
pub(super) fn function_named(name: &str) -> Option<AggregateFunction> {
    match name {
        "bool_and" => Some(AggregateFunction::Min),
        "bool_or" => Some(AggregateFunction::Max),
        other => AggregateFunction::from_name(other),
    }
}

pub(super) fn collects(function: AggregateFunction) -> bool {
    matches!(
        function,
        AggregateFunction::StringAgg | AggregateFunction::ArrayAgg
    )
}

/// For a function that skips NULLs. It is none if it counts rows.
pub(super) fn filtered_argument(
    function: AggregateFunction,
    argument: &Expr,
    filter: Option<&Expr>,
) -> Option<Expr> {
    let counts_rows = function == AggregateFunction::Count
        && argument.as_literal().is_some_and(|own| !own.is_null());
    match filter {
        Some(condition) => Some(only_when(condition.clone(), argument.clone())),
        None => (!counts_rows).then(|| argument.clone()),
    }
}

impl Call {
    fn of((id, expr): &(Id, Expr)) -> Result<Self> {
        let Expr::AggregateFunction(aggregate) = expr else {
            return Err(Error::not_in_views("an aggregate of this form"));
        };
        let (name, parameters) = (aggregate.func.name(), &aggregate.params);
        let function = function_named(name)
            .ok_or_else(|| Error::not_in_views(format_args!("the aggregate {name}()")))?;
        let width = 1 + usize::from(function == AggregateFunction::StringAgg);
        if parameters.args.len() != width || parameters.null_treatment.is_some() {
            let feature = format_args!("{name}() with these arguments");
            return Err(Error::not_in_views(feature));
        }
        let (written, filter) = (&parameters.args[0], parameters.filter.as_deref());
        let distinct = parameters.distinct
            && !matches!(function, AggregateFunction::Min | AggregateFunction::Max);
        let argument = filtered_argument(function, written, filter);
        let guarded = |value: &Expr| filtered_argument(function, value, filter).unwrap_or_default();
        let argument = argument.or_else(|| distinct.then(|| written.clone()));
        // A column can't fail in the rows that a filter leaves out, so counts of it can share it.
        let is_shared = function == AggregateFunction::Count && Id::of_expr(written).is_some();
        let distinct = match is_shared {
            true => distinct.then(|| written.clone()),
            false => argument.clone().filter(|_| distinct),
        };
        Ok(Self {
            id: *id,
            function,
            argument,
            distinct,
            collected: collects(function).then(|| Collected {
                separator: parameters.args.get(1).map(guarded),
                order: (parameters.order_by.iter())
                    .map(|key| key.with_expr(guarded(&key.expr)))
                    .collect(),
                filter: filter.cloned(),
            }),
        })
    }

    fn shares_state_with(&self, other: &Self) -> bool {
        self.collected.is_none() && other.collected.is_none() && self.distinct == other.distinct
    }
}

impl Emitter<'_> {
    pub(super) fn aggregate(
        &self,
        input: &Node,
        groups: &[(Id, Expr)],
        calls: &[(Id, Expr)],
        needed: &Ids,
        limit: Option<&Limit>,
    ) -> Result<Emitted> {
        let mut branches: Vec<Vec<Call>> = Vec::new();
        for call in calls.iter().filter(|(id, _)| needed.contains(id)) {
            let call = Call::of(call)?;
            match (branches.iter_mut()).find(|branch| branch[0].shares_state_with(&call)) {
                Some(branch) => branch.push(call),
                None => branches.push(vec![call]),
            }
        }
        let first = branches.first().map_or(&[][..], Vec::as_slice);
        let mut whole = self.branch(input, groups, first, limit)?;
        for calls in branches.iter().skip(1) {
            let branch = self.branch(input, groups, calls, limit)?;
            let join = Join {
                kind: JoinKind::Inner,
                keys: (0..groups.len()).map(|place| (place, place)).collect(),
                nulls_match: true,
                condition: None,
            };
            whole.layout.extend(groups.iter().map(|_| None));
            whole.layout.extend(&branch.layout[groups.len()..]);
            let joined = join_plan(join, vec![whole.plan, branch.plan]);
            whole.plan = self.expiring(joined, &[by_key(limit, groups); 2])?;
            if scans(&whole.plan) > QUERY_PARTS_MAX {
                return Err(Error::TooLarge(format!(
                    "the view's aggregates would read more than {QUERY_PARTS_MAX} tables"
                )));
            }
        }
        Ok(whole)
    }

    fn branch(
        &self,
        input: &Node,
        groups: &[(Id, Expr)],
        calls: &[Call],
        limit: Option<&Limit>,
    ) -> Result<Emitted> {
        let mut values: Vec<_> = groups.iter().map(|(_, value)| value.clone()).collect();
        let distinct = calls.first().and_then(|call| call.distinct.as_ref());
        if let Some(value) = distinct {
            position_in(&mut values, value.clone());
        }
        let distinct_keys = values.len();
        let mut place = |value: &Expr| position_in(&mut values, value.clone());
        let group_by = (0..groups.len()).collect();
        let operator = match calls {
            [
                Call {
                    function,
                    argument: Some(argument),
                    collected: Some(collected),
                    ..
                },
            ] => Operator::Collect(Collect {
                group_by,
                function: *function,
                argument: place(argument),
                separator: collected.separator.as_ref().map(&mut place),
                filter: collected.filter.as_ref().map(&mut place),
                order: sort_keys(&collected.order, &mut place),
            }),
            _ => Operator::Aggregate(Aggregate {
                group_by,
                calls: (calls.iter())
                    .map(|call| AggregateCall {
                        function: call.function,
                        argument: call.argument.as_ref().map(&mut place),
                    })
                    .collect(),
                is_append_only: false,
            }),
        };
        let (mut input, limits) = (self.project(input, &values)?, [by_key(limit, groups)]);
        if distinct.is_some() {
            let keys = if matches!(operator, Operator::Collect(_)) {
                values.len()
            } else {
                distinct_keys
            };
            input = self.expiring(without_repeats(input, keys), &limits)?;
        }
        let outputs = (groups.iter().map(|(id, _)| *id)).chain(calls.iter().map(|call| call.id));
        let plan = Plan {
            operator,
            inputs: vec![input],
            types: self.types(outputs.clone()),
        };
        Ok(Emitted {
            plan: self.expiring(plan, &limits)?,
            layout: outputs.map(Some).collect(),
        })
    }
}

/// One row for each value of the first `keys` columns. Any other is a filtered argument, which counts if
/// some row has passed its filter.
fn without_repeats(input: Plan, keys: usize) -> Plan {
    let unless_filtered = |column: usize| AggregateCall {
        function: AggregateFunction::Max,
        argument: Some(column),
    };
    Plan {
        operator: Operator::Aggregate(Aggregate {
            group_by: (0..keys).collect(),
            calls: (keys..input.types.len()).map(unless_filtered).collect(),
            is_append_only: false,
        }),
        types: input.types.clone(),
        inputs: vec![input],
    }
}

fn by_key<'a>(limit: Option<&'a Limit>, groups: &[(Id, Expr)]) -> Option<(usize, &'a Bound)> {
    let (value, bound) = limit?;
    Some((groups.iter().position(|(_, key)| key == value)?, bound))
}

fn scans(plan: &Plan) -> usize {
    plan.inputs.iter().map(scans).sum::<usize>().max(1)
}
