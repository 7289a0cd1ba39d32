use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use sluicedb_expr::AggregateFunction::{
    self, BitAnd, BitOr, BitXor, Max, StddevPop, StddevSamp, VarPop, VarSamp,
};
use sluicedb_operators::{Aggregate, AggregateCall, Operator};
use sluicedb_rows::ColumnType::{self, BigInt, Double};
use sluicedb_rows::Value;

use crate::typed::{Run, change, number, plan, scan};

const TYPES: [ColumnType; 3] = [BigInt, BigInt, Double];

fn start(calls: &[(AggregateFunction, usize)]) -> Run {
    let results =
        (calls.iter()).map(|&(function, at)| function.result_type(Some(TYPES[at])).unwrap());
    let types: Vec<_> = [BigInt].into_iter().chain(results).collect();
    let call = |&(function, at)| AggregateCall {
        function,
        argument: Some(at),
    };
    let aggregate = Aggregate {
        is_append_only: false,
        group_by: vec![0],
        calls: calls.iter().map(call).collect(),
    };
    Run::new(&plan(
        Operator::Aggregate(aggregate),
        vec![scan(1, &TYPES)],
        &types,
    ))
}

#[test]
fn variances_and_bit_totals_do_not_depend_on_rows_that_have_gone() {
    let spreads = [VarSamp, VarPop, StddevSamp, StddevPop];
    let bits = [BitAnd, BitOr, BitXor].map(|own| (own, 1));
    let calls = [
        &spreads.map(|own| (own, 1))[..],
        &spreads.map(|own| (own, 2)),
        &bits,
    ]
    .concat();
    for seed in 0..crate::seeds(10) {
        let (random, mut run, mut table) =
            (&mut StdRng::seed_from_u64(seed), start(&calls), Vec::new());
        for _ in 0..20 {
            let changes = change(random, (1, &mut table), 3, |random| {
                let integer = *[None, Some(-1), Some(5), Some(12), Some(i64::MIN)]
                    .choose(random)
                    .unwrap();
                let float = *[0.1, -7.0, 1e-200, 1e100, f64::INFINITY]
                    .choose(random)
                    .unwrap();
                vec![number(random, 6), integer.into(), float.into()]
            });
            let all: Vec<_> = table.iter().map(|row| (1, row.clone(), 1)).collect();
            assert_eq!(
                run.troubled_step(random, &changes),
                start(&calls).step(&all),
                "seed {seed}"
            );
        }
        run.check_stored_output();
    }
}

#[test]
fn deleting_the_maximum_of_a_long_group_reads_little_of_it() {
    let change = |value: i64, weight| (1, vec![Value::Null, value.into(), Value::Null], weight);
    let mut run = start(&[(Max, 1)]);
    run.step(&Vec::from_iter((0..20_000).map(|value| change(value, 1))));
    let reads = run.reads_of(&[change(19_999, -1)]);
    assert!(reads <= 4, "{reads} reads");
}
