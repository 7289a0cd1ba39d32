//! `GROUP BY`, grouping sets and `DISTINCT`.

use std::iter;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::{enumerate_grouping_sets, grouping_set_to_exprlist};
use datafusion::logical_expr::{Aggregate, Case, Expr, ExprSchemable, GroupingSet, cast, lit};
use sluicedb_expr::AggregateFunction;
use sluicedb_operators::JoinKind;
use sluicedb_rows::ColumnType;

use super::lower::{Lowered, union};
use super::subqueries::{Outer, Over, same};
use super::{Columns, Id, Node};
use crate::{Error, Result};

pub(super) fn lower_distinct(
    input: Lowered,
    schema: &DFSchema,
    columns: &mut Columns,
) -> Result<Lowered> {
    // Without any key it would be a grand total, which has a row even for no input.
    let keys = if input.outputs.is_empty() {
        vec![lit(true)]
    } else {
        input.outputs.clone()
    };
    let mut rows = grouped(input, keys, Vec::new(), None, columns)?;
    rows.outputs.truncate(schema.fields().len());
    as_planned(rows, schema, columns)
}

pub(super) fn lower_aggregate(
    aggregate: &Aggregate,
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Lowered> {
    // A key that is written twice is one column of the plan.
    let keys = grouping_set_to_exprlist(&aggregate.group_expr)?;
    let by = |set: &[&Expr], columns: &mut Columns| -> Result<Lowered> {
        let mut input = Over::new(&aggregate.input, outer, columns)?;
        let own = input.inline_all(set.iter().copied(), columns)?;
        let calls = aggregate.aggr_expr.iter().filter(|call| !is_grouping(call));
        let calls = input.inline_all(calls, columns)?;
        let mut rows = grouped(input.rows, own, calls, outer, columns)?;
        for (place, call) in aggregate.aggr_expr.iter().enumerate() {
            if is_grouping(call) {
                let bits = absent_keys(called(call).1, &keys, set)?;
                rows.outputs.insert(set.len() + place, bits);
            }
        }
        Ok(rows)
    };
    let sets = match &enumerate_grouping_sets(aggregate.group_expr.clone())?[..] {
        [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => sets.clone(),
        [Expr::GroupingSet(set)] => expanded(set),
        _ => return as_planned(by(&keys, columns)?, &aggregate.schema, columns),
    };
    let mut inputs = Vec::new();
    for set in sets {
        let own: Vec<&Expr> = keys
            .iter()
            .copied()
            .filter(|key| set.contains(key))
            .collect();
        let mut rows = by(&own, columns)?;
        let absent = keys
            .iter()
            .enumerate()
            .filter(|(_, key)| !set.contains(key));
        absent.for_each(|(place, _)| rows.outputs.insert(place, lit(ScalarValue::Null)));
        // DataFusion's number of the set, which nothing reads.
        rows.outputs.insert(keys.len(), lit(ScalarValue::Null));
        inputs.push(rows);
    }
    let mut rows = union(inputs, outer, columns)?;
    let number = rows.outputs.remove(keys.len());
    let mut schema = aggregate.schema.fields().to_vec();
    schema.remove(keys.len());
    let mut rows = as_planned(
        rows,
        &DFSchema::from_unqualified_fields(schema.into(), Default::default())?,
        columns,
    )?;
    rows.outputs.insert(keys.len(), number);
    Ok(rows)
}

/// The sets of a `ROLLUP` or a `CUBE`.
fn expanded(set: &GroupingSet) -> Vec<Vec<Expr>> {
    match set {
        GroupingSet::Rollup(keys) => (0..=keys.len())
            .map(|count| keys[..count].to_vec())
            .collect(),
        GroupingSet::Cube(keys) => keys.iter().fold(vec![Vec::new()], |sets, key| {
            let with = sets
                .iter()
                .map(|set| [&set[..], std::slice::from_ref(key)].concat());
            // More would be refused for their scans anyway.
            with.chain(sets.iter().cloned()).take(1 << 10).collect()
        }),
        GroupingSet::GroupingSets(sets) => sets.clone(),
    }
}

fn called(call: &Expr) -> (&str, &[Expr]) {
    match call {
        Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
        Expr::Alias(alias) => called(&alias.expr),
        _ => ("", &[]),
    }
}

pub(crate) fn is_grouping(call: &Expr) -> bool {
    called(call).0 == "grouping"
}

/// The value of `grouping()` for one set: a bit for each argument that the set lacks.
fn absent_keys(arguments: &[Expr], keys: &[&Expr], set: &[&Expr]) -> Result<Expr> {
    let has = |keys: &[&Expr], own: &Expr| {
        keys.iter()
            .any(|key| without_forms(key) == without_forms(own))
    };
    if arguments.len() > 31 || !arguments.iter().all(|own| has(keys, own)) {
        let message = "the arguments of grouping() must be at most 31 of the query's grouping keys";
        return Err(Error::invalid(message));
    }
    let bits = (arguments.iter()).fold(0, |bits, own| 2 * bits + i32::from(!has(set, own)));
    Ok(lit(bits))
}

/// A key as it was written.
fn without_forms(key: &Expr) -> &Expr {
    match key {
        Expr::Alias(alias) => without_forms(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == "comparable" => &call.args[0],
        other => other,
    }
}

/// With the ids of its keys, and then those of its calls.
pub(crate) fn aggregated(
    input: Node,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
    columns: &mut Columns,
) -> Result<(Node, Vec<Id>)> {
    let mut types = keys
        .iter()
        .map(|key| columns.type_of(key))
        .collect::<Result<Vec<_>>>()?;
    for call in &calls {
        let (name, arguments) = called(call);
        types.push(
            match (AggregateFunction::from_name(name), arguments.first()) {
                (Some(function), Some(first)) => {
                    function.result_type(Some(columns.type_of(first)?))?
                }
                _ => {
                    let planned = call.get_type(columns)?;
                    ColumnType::from_arrow(&planned).ok_or_else(|| Error::unsupported(planned))?
                }
            },
        );
    }
    let ids: Vec<Id> = types.into_iter().map(|own| columns.add(own)).collect();
    let node = Node::Aggregate {
        input: Box::new(input),
        calls: ids[keys.len()..].iter().copied().zip(calls).collect(),
        groups: ids.iter().copied().zip(keys).collect(),
    };
    Ok((node, ids))
}

/// Its outputs are the keys, then the calls.
fn grouped(
    input: Lowered,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Lowered> {
    let (width, is_total) = (input.domain.len(), keys.is_empty());
    let counts: Vec<bool> = calls.iter().map(|call| called(call).0 == "count").collect();
    let (node, ids) = aggregated(input.node, [input.domain, keys].concat(), calls, columns)?;
    let mut domain: Vec<Expr> = ids.iter().map(|id| id.expr()).collect();
    let outputs = domain.split_off(width);
    let Some(outer) = outer.filter(|_| is_total && width > 0) else {
        return Ok(Lowered {
            node,
            outputs,
            domain,
        });
    };
    // A grand total has a row for each outer row, also for one that has no input.
    let all = outer.lower(columns)?;
    let or_zero = |(value, is_count): (Expr, bool)| match is_count {
        true => {
            let none = (Box::new(value.clone().is_null()), Box::new(lit(0_i64)));
            Expr::Case(Case::new(None, vec![none], Some(Box::new(value))))
        }
        false => value,
    };
    let conditions = iter::zip(&all.domain, &domain).map(same).collect();
    Ok(Lowered {
        node: all.node.joined(JoinKind::Left, node, conditions),
        outputs: iter::zip(outputs, counts).map(or_zero).collect(),
        domain: all.domain,
    })
}

/// Gives the outputs the types that the expressions above them count on.
pub(super) fn as_planned(
    mut rows: Lowered,
    schema: &DFSchema,
    columns: &Columns,
) -> Result<Lowered> {
    assert_eq!(rows.outputs.len(), schema.fields().len());
    for (output, field) in iter::zip(&mut rows.outputs, schema.fields()) {
        match field.data_type() {
            DataType::Null => *output = lit(ScalarValue::Null),
            planned if *planned == columns.type_of(output)?.to_arrow() => {}
            planned => *output = cast(output.clone(), planned.clone()),
        }
    }
    Ok(rows)
}
