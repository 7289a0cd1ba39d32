use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_expr::AggregateFunction::{Max, Min};
use sluicedb_operators::{Aggregate, AggregateCall, JoinKind, Operator, Plan, SortKey, Top};
use sluicedb_rows::ColumnType::{BigInt, Text};
use sluicedb_rows::Value;

use crate::plans::{group, join, plan, project, scan};
use crate::typed::{self, Run, number};
use crate::view::View;

/// Relation 1 only gains rows, and relation 2 may lose them.
fn marked(mut plan: Plan) -> Plan {
    plan.mark_append_only(&|relation| relation == 1);
    plan
}

fn greatest(input: Plan) -> Plan {
    let top = Top {
        group_by: Vec::new(),
        order: vec![SortKey {
            column: 1,
            descending: true,
            nulls_first: false,
        }],
        offset: 1,
        limit: Some(2),
        ranking: None,
        is_append_only: false,
    };
    plan(Operator::Top(top), vec![input], 2)
}

#[test]
fn only_what_never_takes_a_row_back_counts_as_append_only() {
    let mut outer = join(scan(1), scan(1));
    if let Operator::Join(join) = &mut outer.operator {
        join.kind = JoinKind::Left;
    }
    for (input, expected) in [
        (scan(1), true),
        (project(join(scan(1), scan(1)), &[0, 3]), true),
        (plan(Operator::Union, vec![scan(1), scan(1)], 2), true),
        (scan(2), false),
        (join(scan(1), scan(2)), false),
        (plan(Operator::Union, vec![scan(2), scan(1)], 2), false),
        (outer, false),
        (group(scan(1), &[0]), false),
        (greatest(scan(1)), false),
    ] {
        let described = marked(group(input.clone(), &[0])).operator.to_string();
        assert_eq!(described.ends_with("append-only"), expected, "{input:?}");
    }
}

#[test]
fn extremes_are_the_same_as_when_all_values_are_kept() {
    let call = |(function, at)| AggregateCall {
        function,
        argument: Some(at),
    };
    for seed in 0..crate::seeds(20) {
        let aggregate = Aggregate {
            group_by: Vec::from_iter((seed % 2 == 0).then_some(0)),
            calls: [(Min, 1), (Max, 1), (Min, 2), (Max, 2)].map(call).into(),
            is_append_only: false,
        };
        let types = &[BigInt, BigInt, BigInt, Text, Text][1 - aggregate.group_by.len()..];
        let input = typed::scan(1, &[BigInt, BigInt, Text]);
        let general = typed::plan(Operator::Aggregate(aggregate), vec![input], types);
        let (mut expected, mut run) = (Run::new(&general), Run::new(&marked(general.clone())));
        let random = &mut StdRng::seed_from_u64(seed);
        for _ in 0..12 {
            let mut changes = Vec::new();
            for _ in 0..random.random_range(0..6) {
                let text = random
                    .random_bool(0.7)
                    .then(|| "ab".repeat(random.random_range(0..20)));
                changes.push((
                    1,
                    vec![number(random, 4), number(random, 500), text.into()],
                    1,
                ));
            }
            assert_eq!(
                run.troubled_step(random, &changes),
                expected.step(&changes),
                "seed {seed}"
            );
        }
        run.check_stored_output();
    }
}

#[test]
fn state_does_not_grow_with_the_input() {
    for plan in [group(scan(1), &[]), greatest(scan(1))] {
        let mut run = Run::new(&marked(plan));
        for step in 0..50 {
            let row = |value: i64| (1, vec![Value::Null, (100 * step + value).into()], 1);
            run.step(&Vec::from_iter((0..100).map(row)));
        }
        assert!(run.state_entries() <= 5, "{} entries", run.state_entries());
    }
}

#[test]
fn a_removal_is_a_failure_and_no_wrong_answer() {
    for plan in [group(scan(1), &[]), greatest(scan(1))] {
        let mut view = View::new(&marked(plan), None);
        view.step(&[(1, [0, 1], 1), (1, [0, 2], 1)]);
        view.step(&[(1, [0, 2], -1)]);
        assert!(matches!(view.failures()[..], [(message, 1)] if message.contains("append-only")));
    }
}
