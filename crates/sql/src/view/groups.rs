//! `GROUP BY`, grouping sets and `DISTINCT`.

use std::iter;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::{enumerate_grouping_sets, grouping_set_to_exprlist};
use datafusion::logical_expr::{Aggregate, Case, Expr, GroupingSet, cast, lit};
use sluicedb_expr::AggregateFunction;
use sluicedb_operators::JoinKind;

use super::lower::{Lowered, only_when, union};
use super::subqueries::{Outer, Over, same};
use super::tree::{Call, Columns, Id, Node};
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
    let by = |keys: &[&Expr], columns: &mut Columns| {
        let mut input = Over::new(&aggregate.input, outer, columns)?;
        let keys = input.inline_all(keys.iter().copied(), columns)?;
        let calls = input
            .inline_all(&aggregate.aggr_expr, columns)?
            .into_iter()
            .map(call);
        grouped(
            input.rows,
            keys,
            calls.collect::<Result<_>>()?,
            outer,
            columns,
        )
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
        // DataFusion's number of the set, which only `grouping()` reads.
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

fn call(expr: Expr) -> Result<Call> {
    let Expr::AggregateFunction(aggregate) = expr else {
        return Err(Error::not_in_views("an aggregate of this form"));
    };
    let (name, mut parameters) = (aggregate.func.name(), aggregate.params);
    let name = match name {
        "bool_and" => "min",
        "bool_or" => "max",
        other => other,
    };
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

/// With the ids of its keys, and then those of its calls.
pub(super) fn aggregated(
    input: Node,
    keys: Vec<Expr>,
    calls: Vec<Call>,
    columns: &mut Columns,
) -> Result<(Node, Vec<Id>)> {
    let mut types = keys
        .iter()
        .map(|key| columns.type_of(key))
        .collect::<Result<Vec<_>>>()?;
    for call in &calls {
        let argument = call.argument.as_ref().map(|expr| columns.type_of(expr));
        types.push(call.function.result_type(argument.transpose()?)?);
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
    calls: Vec<Call>,
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Lowered> {
    let (width, is_total) = (input.domain.len(), keys.is_empty());
    let functions: Vec<AggregateFunction> = calls.iter().map(|call| call.function).collect();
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
    let or_zero = |(value, function): (Expr, AggregateFunction)| match function {
        AggregateFunction::Count => {
            let none = (Box::new(value.clone().is_null()), Box::new(lit(0_i64)));
            Expr::Case(Case::new(None, vec![none], Some(Box::new(value))))
        }
        _ => value,
    };
    let conditions = iter::zip(&all.domain, &domain).map(same).collect();
    Ok(Lowered {
        node: all.node.joined(JoinKind::Left, node, conditions),
        outputs: iter::zip(outputs, functions).map(or_zero).collect(),
        domain: all.domain,
    })
}

/// Gives the outputs the types that the expressions above them count on.
fn as_planned(mut rows: Lowered, schema: &DFSchema, columns: &Columns) -> Result<Lowered> {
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
