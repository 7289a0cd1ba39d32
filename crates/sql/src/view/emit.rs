//! A tree to a stream plan in which every operator carries only the columns that are needed.

use datafusion::logical_expr::{Expr, Operator as Comparison};
use sluicedb_operators::{Aggregate, AggregateCall, Join, JoinKind, Operator, Plan, SortKey};
use sluicedb_rows::ColumnType;

use super::conditions::{all_of, can_fail};
use super::lower::only_when;
use super::place::key;
use super::tree::{Call, Columns, Id, Ids, Node, Top, ids, read_by};
use crate::limits::MAX_QUERY_PARTS;
use crate::{Error, Result};

/// A plan, and the id of each of its columns. A computed join key has none that is ever read.
struct Emitted {
    plan: Plan,
    layout: Vec<Option<Id>>,
}

/// A plan with exactly the columns `values`, computed over `node`.
pub(super) fn project(node: &Node, values: &[Expr], columns: &Columns) -> Result<Plan> {
    let input = emit(node, &read_by(values), columns)?;
    let compile = |value| columns.compile(value, &input.layout);
    let compiled = values.iter().map(compile).collect::<Result<Vec<_>>>()?;
    Ok(projection(input.plan, compiled))
}

fn projection(input: Plan, values: Vec<(sluicedb_expr::Expr, ColumnType)>) -> Plan {
    let (values, types): (Vec<_>, Vec<_>) = values.into_iter().unzip();
    let unchanged = (0..input.types.len()).map(sluicedb_expr::Expr::column);
    if values.iter().cloned().eq(unchanged) {
        return input;
    }
    Plan {
        operator: Operator::Project(values),
        inputs: vec![input],
        types,
    }
}

/// A plan with at least the columns `needed`.
fn emit(node: &Node, needed: &Ids, columns: &Columns) -> Result<Emitted> {
    match node {
        Node::Scan {
            relation,
            columns: all,
        } => {
            let kept = all.iter().filter(|(id, _)| needed.contains(id));
            let (layout, scanned): (_, Vec<_>) =
                kept.map(|(id, column)| (Some(*id), column.clone())).unzip();
            let plan = Plan {
                types: scanned.iter().map(|column| column.column_type).collect(),
                operator: Operator::Scan {
                    relation: *relation,
                    columns: scanned,
                },
                inputs: Vec::new(),
            };
            Ok(Emitted { plan, layout })
        }
        Node::Filter { input, conditions } => {
            let mut input = emit(input, &(needed | &read_by(conditions)), columns)?;
            if let Some(condition) = condition(conditions.clone(), &input.layout, columns)? {
                input.plan = Plan {
                    operator: Operator::Filter(condition),
                    types: input.plan.types.clone(),
                    inputs: vec![input.plan],
                };
            }
            Ok(input)
        }
        Node::Extend { input, values } if needed.is_disjoint(&ids(values)) => {
            emit(input, needed, columns)
        }
        Node::Extend { input, values } => {
            let value = |id: &Id| match values.iter().find(|(known, _)| known == id) {
                Some((_, value)) => value.clone(),
                None => id.expr(),
            };
            Ok(Emitted {
                plan: project(input, &Vec::from_iter(needed.iter().map(value)), columns)?,
                layout: needed.iter().copied().map(Some).collect(),
            })
        }
        Node::Join {
            kind,
            left,
            right,
            conditions,
        } => join(*kind, [left, right], conditions, needed, columns),
        Node::Aggregate {
            input,
            groups,
            calls,
        } => {
            let calls: Vec<_> = calls.iter().filter(|(id, _)| needed.contains(id)).collect();
            aggregate(input, groups, &calls, columns)
        }
        Node::Top { input, top } => match (top.rank, top.limit) {
            (Some((rank, _)), None) if needed.contains(&rank) => Err(Error::not_in_views(
                "a rank, row_number() OVER for one, that no condition such as `WHERE n <= 10` limits",
            )),
            (Some(_), None) => emit(input, needed, columns),
            _ => first_rows(input, top, columns),
        },
        Node::Union { inputs, ids } => {
            let kept: Vec<usize> = (0..ids.len())
                .filter(|&at| needed.contains(&ids[at]))
                .collect();
            let input = |(node, values): &(Node, Vec<Expr>)| {
                project(
                    node,
                    &Vec::from_iter(kept.iter().map(|&at| values[at].clone())),
                    columns,
                )
            };
            let plan = Plan {
                operator: Operator::Union,
                inputs: inputs.iter().map(input).collect::<Result<_>>()?,
                types: kept
                    .iter()
                    .map(|&at| columns.column_type(ids[at]))
                    .collect(),
            };
            let layout = kept.iter().map(|&at| Some(ids[at])).collect();
            Ok(Emitted { plan, layout })
        }
    }
}

fn first_rows(input: &Node, top: &Top, columns: &Columns) -> Result<Emitted> {
    let mut values: Vec<Expr> = top.carried.iter().map(|id| id.expr()).collect();
    let mut position = |value: &Expr| position_in(&mut values, value.clone());
    let group_by = top.groups.iter().map(&mut position).collect();
    let order = top.order.iter().map(|key| SortKey {
        column: position(&key.expr),
        descending: !key.asc,
        nulls_first: key.nulls_first,
    });
    let operator = Operator::Top(sluicedb_operators::Top {
        group_by,
        order: order.collect(),
        offset: top.offset,
        limit: top.limit,
        ranking: top.rank.map(|(_, ranking)| ranking),
    });
    let input = project(input, &values, columns)?;
    let (mut types, mut layout) = (input.types.clone(), Vec::new());
    layout.extend(top.carried.iter().copied().map(Some));
    layout.resize(values.len(), None);
    if let Some((rank, _)) = top.rank {
        types.push(columns.column_type(rank));
        layout.push(Some(rank));
    }
    let plan = Plan {
        operator,
        inputs: vec![input],
        types,
    };
    Ok(Emitted { plan, layout })
}

fn condition(
    parts: Vec<Expr>,
    layout: &[Option<Id>],
    columns: &Columns,
) -> Result<Option<sluicedb_expr::Expr>> {
    let Some(condition) = all_of(parts) else {
        return Ok(None);
    };
    match columns.compile(&condition, layout)? {
        (condition, ColumnType::Boolean) => Ok(Some(condition)),
        (_, other) => Err(Error::invalid(format!(
            "a condition must be BOOLEAN, not {other}"
        ))),
    }
}

fn join(
    kind: JoinKind,
    sides: [&Node; 2],
    conditions: &[Expr],
    needed: &Ids,
    columns: &Columns,
) -> Result<Emitted> {
    let known = sides.map(Node::columns);
    let has_plain_key = (conditions.iter())
        .any(|condition| key(condition, Comparison::Eq, &known[0], &known[1]).is_some());
    let op = if has_plain_key {
        Comparison::Eq
    } else {
        Comparison::IsNotDistinctFrom
    };
    let (mut keys, mut rest) = (Vec::new(), Vec::new());
    for condition in conditions {
        match key(condition, op, &known[0], &known[1]) {
            Some((left, right))
                if columns.type_of(left)? == columns.type_of(right)?
                    && (has_plain_key || !can_fail(condition, columns)) =>
            {
                keys.push([left, right]);
            }
            _ => rest.push(condition.clone()),
        }
    }

    let needed = needed | &read_by(&rest);
    let (mut inputs, mut layout) = (Vec::new(), Vec::new());
    let mut positions = [Vec::new(), Vec::new()];
    for side in 0..2 {
        let carried = &needed & &known[side];
        let mut values: Vec<_> = carried.iter().map(|id| id.expr()).collect();
        for key in &keys {
            let key = guarded_key(key[side], &rest, &known[side], columns);
            positions[side].push(position_in(&mut values, key));
        }
        layout.extend(carried.iter().copied().map(Some));
        layout.extend((carried.len()..values.len()).map(|_| None));
        inputs.push(project(sides[side], &values, columns)?);
    }
    let [left_keys, right_keys] = positions;
    let join = Join {
        kind,
        nulls_match: !has_plain_key && !keys.is_empty(),
        keys: left_keys.into_iter().zip(right_keys).collect(),
        condition: condition(rest, &layout, columns)?,
    };
    let plan = join_plan(join, inputs);
    Ok(Emitted { plan, layout })
}

/// A row that an outer join keeps even though it fails `ON` needs no key: NULL matches nothing.
fn guarded_key(key: &Expr, conditions: &[Expr], side: &Ids, columns: &Columns) -> Expr {
    let guards = conditions
        .iter()
        .filter(|condition| read_by([*condition]).is_subset(side));
    match all_of(guards.cloned().collect()) {
        Some(guard) if can_fail(key, columns) => only_when(guard, key.clone()),
        _ => key.clone(),
    }
}

fn join_plan(join: Join, inputs: Vec<Plan>) -> Plan {
    Plan {
        operator: Operator::Join(join),
        types: inputs
            .iter()
            .flat_map(|input| input.types.clone())
            .collect(),
        inputs,
    }
}

/// Each argument of a `DISTINCT` call is aggregated apart, and the results are joined by group.
fn aggregate(
    input: &Node,
    groups: &[(Id, Expr)],
    calls: &[&(Id, Call)],
    columns: &Columns,
) -> Result<Emitted> {
    let mut distinct_arguments = Vec::new();
    let mut branches: Vec<Vec<&(Id, Call)>> = vec![Vec::new()];
    for &entry in calls {
        let (_, call) = entry;
        let branch = position_in(
            &mut distinct_arguments,
            call.argument.as_ref().filter(|_| call.distinct),
        );
        branches.resize(distinct_arguments.len(), Vec::new());
        branches[branch].push(entry);
    }
    let mut whole = aggregate_branch(input, groups, &branches[0], columns)?;
    for calls in &branches[1..] {
        let branch = aggregate_branch(input, groups, calls, columns)?;
        let join = Join {
            kind: JoinKind::Inner,
            keys: (0..groups.len())
                .map(|position| (position, position))
                .collect(),
            nulls_match: true,
            condition: None,
        };
        whole.layout.extend(groups.iter().map(|_| None));
        whole.layout.extend(&branch.layout[groups.len()..]);
        whole.plan = join_plan(join, vec![whole.plan, branch.plan]);
        if scans(&whole.plan) > MAX_QUERY_PARTS {
            return Err(Error::TooLarge(format!(
                "the view's DISTINCT aggregates would read more than {MAX_QUERY_PARTS} tables"
            )));
        }
    }
    Ok(whole)
}

/// The calls are all plain, or all `DISTINCT` with one argument.
fn aggregate_branch(
    input: &Node,
    groups: &[(Id, Expr)],
    calls: &[&(Id, Call)],
    columns: &Columns,
) -> Result<Emitted> {
    let mut values: Vec<_> = groups.iter().map(|(_, value)| value.clone()).collect();
    let planned = (calls.iter())
        .map(|(_, call)| AggregateCall {
            function: call.function,
            argument: (call.argument.clone()).map(|argument| position_in(&mut values, argument)),
        })
        .collect();
    let mut input = project(input, &values, columns)?;
    if calls.iter().any(|(_, call)| call.distinct) {
        input = Plan {
            operator: Operator::Aggregate(Aggregate {
                group_by: (0..values.len()).collect(),
                calls: Vec::new(),
            }),
            types: input.types.clone(),
            inputs: vec![input],
        };
    }
    let outputs = (groups.iter().map(|(id, _)| *id)).chain(calls.iter().map(|(id, _)| *id));
    let plan = Plan {
        operator: Operator::Aggregate(Aggregate {
            group_by: (0..groups.len()).collect(),
            calls: planned,
        }),
        inputs: vec![input],
        types: outputs.clone().map(|id| columns.column_type(id)).collect(),
    };
    let layout = outputs.map(Some).collect();
    Ok(Emitted { plan, layout })
}

fn scans(plan: &Plan) -> usize {
    plan.inputs.iter().map(scans).sum::<usize>().max(1)
}

/// Where `item` is in `items`, which gain it if they lack it.
fn position_in<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items
        .iter()
        .position(|known| *known == item)
        .unwrap_or_else(|| {
            items.push(item);
            items.len() - 1
        })
}
