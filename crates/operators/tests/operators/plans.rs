use sluicedb_expr::{AggregateFunction, Expr};
use sluicedb_graph::IdAllocator;
use sluicedb_operators::{Aggregate, AggregateCall, Job, Join, JoinKind, Operator, Plan};
use sluicedb_rows::Column;
use sluicedb_rows::ColumnType::BigInt;

pub(crate) fn plan(operator: Operator, inputs: Vec<Plan>, width: usize) -> Plan {
    let types = vec![BigInt; width];
    Plan {
        operator,
        inputs,
        types,
    }
}

/// Two columns of a table.
pub(crate) fn scan(relation: u32) -> Plan {
    let columns = vec![Column::new(0, "k", BigInt), Column::new(1, "v", BigInt)];
    plan(Operator::Scan { relation, columns }, Vec::new(), 2)
}

pub(crate) fn project(input: Plan, columns: &[usize]) -> Plan {
    let expressions = columns.iter().copied().map(Expr::column).collect();
    plan(Operator::Project(expressions), vec![input], columns.len())
}

/// The grouping columns, then `count(*)` and the `max` of the last column.
pub(crate) fn group(input: Plan, group_by: &[usize]) -> Plan {
    let calls = [
        (AggregateFunction::Count, None),
        (AggregateFunction::Max, Some(input.types.len() - 1)),
    ];
    let aggregate = Aggregate {
        is_append_only: false,
        group_by: group_by.to_vec(),
        calls: (calls.map(|(function, argument)| AggregateCall { function, argument })).into(),
    };
    plan(
        Operator::Aggregate(aggregate),
        vec![input],
        group_by.len() + 2,
    )
}

/// An inner join on the first columns.
pub(crate) fn join(left: Plan, right: Plan) -> Plan {
    let join = Join {
        kind: JoinKind::Inner,
        keys: vec![(0, 0)],
        nulls_match: false,
        condition: None,
    };
    let width = left.types.len() + right.types.len();
    plan(Operator::Join(join), vec![left, right], width)
}

pub(crate) fn job(plan: &Plan) -> Job {
    Job::new(plan, 9, "v", &mut IdAllocator::starting_at(10)).unwrap()
}
