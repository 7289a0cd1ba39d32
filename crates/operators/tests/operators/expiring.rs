use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_expr::{AggregateFunction, Expr};
use sluicedb_graph::IdAllocator;
use sluicedb_operators::{
    Aggregate, AggregateCall, Collect, Expiring, Job, Join, JoinKind, Operator, Parallelism, Plan,
    SortKey, Top,
};
use sluicedb_rows::ColumnType::{self, BigInt, Boolean};
use sluicedb_rows::Value;

use crate::plans::job;
use crate::typed::{Row, Run, change, number, plan, scan};

/// A key, the time, a value and a flag.
const TYPES: [ColumnType; 4] = [BigInt, BigInt, BigInt, Boolean];
const TIME: usize = 1;
const BOUNDS: u32 = 3;

fn plans() -> Vec<Plan> {
    let group_by = vec![0, TIME];
    let aggregate = Operator::Aggregate(Aggregate {
        is_append_only: false,
        group_by: group_by.clone(),
        calls: vec![AggregateCall {
            function: AggregateFunction::Max,
            argument: Some(2),
        }],
    });
    let top = Operator::Top(Top {
        is_append_only: false,
        group_by: group_by.clone(),
        order: vec![SortKey {
            column: 2,
            descending: true,
            nulls_first: false,
        }],
        offset: 0,
        limit: Some(1),
        ranking: None,
    });
    let collect = Operator::Collect(Collect {
        group_by,
        function: AggregateFunction::ArrayAgg,
        argument: 2,
        separator: None,
        order: Vec::new(),
        filter: None,
    });
    let join = |kind, condition| {
        let join = Join {
            kind,
            keys: vec![(TIME, TIME), (0, 0)],
            nulls_match: false,
            condition,
        };
        plan(
            Operator::Join(join),
            vec![scan(1, &TYPES), scan(2, &TYPES)],
            &TYPES.repeat(2),
        )
    };
    let (input, array) = (
        || vec![scan(1, &TYPES)],
        ColumnType::array_of(BigInt).unwrap(),
    );
    vec![
        plan(aggregate, input(), &[BigInt; 3]),
        plan(top, input(), &TYPES),
        plan(collect, input(), &[BigInt, BigInt, array]),
        join(JoinKind::Inner, None),
        join(JoinKind::Full, None),
        join(JoinKind::Full, Some(Expr::column(3))),
    ]
}

fn expiring(plain: &Plan) -> Plan {
    let columns = vec![Some(TIME); plain.inputs.len()];
    let inputs = [
        &plain.inputs[..],
        &[scan(BOUNDS, &vec![BigInt; columns.len()])],
    ]
    .concat();
    let operator = Box::new(plain.operator.clone());
    plan(
        Operator::Expiring(Expiring { operator, columns }),
        inputs,
        &plain.types,
    )
}

#[test]
fn expiry_changes_no_result_and_keeps_state_bounded() {
    const LATENESS: i64 = 3;
    for (seed, plain) in (0..).zip(plans()) {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut kept, mut expired) = (Run::new(&plain), Run::new(&expiring(&plain)));
        let bounds =
            |time: i64, weight| (BOUNDS, vec![Value::from(time); plain.inputs.len()], weight);
        let (mut tables, mut bound) = ([Vec::new(), Vec::new()], None);
        for now in 0..150 {
            let mut changes = Vec::new();
            for (relation, table) in (1..).zip(&mut tables) {
                changes.extend(change(random, (relation, table), 12, |random| {
                    let time = now - random.random_range(0..=LATENESS);
                    vec![
                        number(random, 3),
                        time.into(),
                        number(random, 9),
                        random.random_bool(0.5).into(),
                    ]
                }));
                table.retain(|row: &Row| row[TIME].as_i64().unwrap() > now - LATENESS);
            }
            kept.step(&changes);
            // Every other bound comes in a step of its own.
            if now % 2 == 0 {
                expired.step(&std::mem::take(&mut changes));
            }
            changes.extend(bound.replace(now + 1 - LATENESS).map(|old| bounds(old, -1)));
            changes.extend([
                bounds(now + 100, 1),
                bounds(now + 1 - LATENESS, 1),
                bounds(now + 100, -1),
            ]);
            assert!(
                *expired.step(&changes) == kept.output,
                "{}, at {now}",
                plain.operator
            );
            if now % 50 == 49 {
                let entries = expired.state_entries();
                assert!(
                    entries <= 80,
                    "{}: {entries} entries at {now}",
                    plain.operator
                );
            }
        }
        assert!(kept.state_entries() > 300);
        expired.step(&[bounds(bound.unwrap(), -1), bounds(1000, 1)]);
        assert_eq!(expired.state_entries(), 0);
    }
}

#[test]
fn state_that_expires_is_never_kept_by_a_replacement() {
    for plain in plans() {
        for (below, is_kept) in [(expiring(&plain), false), (plain, true)] {
            let plan = crate::plans::group(crate::plans::project(below, &[0]), &[0]);
            let (ids, old) = (&mut IdAllocator::starting_at(100), job(&plan));
            let (_, fit) =
                Job::fitted(&plan, 99, "v", ids, Parallelism::default(), Some(&old)).unwrap();
            assert_eq!(!fit.kept.is_empty(), is_kept);
        }
    }
}

#[test]
fn bounds_are_read_after_all_rows() {
    let join = plans().pop().unwrap();
    assert_eq!(job(&join).reading_order(), [2, 1]);
    assert_eq!(job(&expiring(&join)).reading_order(), [2, 1, BOUNDS]);
}
