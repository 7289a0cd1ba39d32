use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_operators::Comparison::{self, Greater, GreaterOrEqual, Less, LessOrEqual};
use sluicedb_operators::{Operator, Threshold};
use sluicedb_rows::ColumnType::{self, BigInt, Double};
use sluicedb_rows::Value;

use crate::typed::{Bag, Row, Run, change, number, plan, scan};

fn start(comparison: Comparison, compared: ColumnType) -> Run {
    let (types, column) = ([BigInt, compared], 1);
    let inputs = vec![scan(1, &types), scan(2, &[compared])];
    Run::new(&plan(
        Operator::Threshold(Threshold { column, comparison }),
        inputs,
        &types,
    ))
}

#[test]
fn the_rows_that_pass_equal_those_from_scratch() {
    for seed in 0..crate::seeds(80) {
        let random = &mut StdRng::seed_from_u64(seed);
        let comparison = [Less, LessOrEqual, Greater, GreaterOrEqual][seed as usize % 4];
        let compared = if seed % 8 < 4 { BigInt } else { Double };
        // Some are stored with 0xff as their last byte, and the zeros are equal.
        let value = |random: &mut StdRng| match number(random, 6).as_i64().map(|at| at as usize) {
            None => Value::Null,
            Some(at) if compared == BigInt => [-1_i64, 0, 254, 255, 256, i64::MAX][at].into(),
            Some(at) => [f64::NEG_INFINITY, -2.0, -0.0, 0.0, 1.5, f64::INFINITY][at].into(),
        };
        let (mut run, mut table, mut bound) =
            (start(comparison, compared), Vec::new(), None::<Row>);
        for _ in 0..25 {
            let most = random.random_range(0..5);
            let mut changes = change(random, (1, &mut table), most, |own| {
                vec![number(own, 3), value(own)]
            });
            for _ in 0..random.random_range(0..3) {
                changes.extend(bound.take().map(|old| (2, old, -1)));
                bound = random.random_bool(0.9).then(|| vec![value(random)]);
                changes.extend(bound.clone().map(|new| (2, new, 1)));
            }
            let passes = |row: &&Row| {
                let bound = bound.as_ref().and_then(|own| own[0].as_f64());
                (row[1].as_f64().zip(bound)).is_some_and(|(own, bound)| match comparison {
                    Less => own < bound,
                    LessOrEqual => own <= bound,
                    Greater => own > bound,
                    GreaterOrEqual => own >= bound,
                })
            };
            let expected = Bag::of(table.iter().filter(passes).cloned());
            assert_eq!(
                *run.troubled_step(random, &changes),
                expected,
                "seed {seed}"
            );
            run.check_stored_output();
        }
    }
}

#[test]
fn a_move_of_the_bound_reads_only_the_rows_that_it_passes() {
    let mut run = start(Greater, BigInt);
    let rows = (0..20_000_i64).map(|at| (1, vec![at.into(), at.into()], 1));
    let bound = |value: i64, weight| (2, vec![value.into()], weight);
    run.step(&Vec::from_iter(rows.chain([bound(19_000, 1)])));
    let reads = [18_900, 19_100, 0].map(|to| run.reads_of(&[bound(19_000, -1), bound(to, 1)]));
    assert!(reads[0] <= 5 && reads[1] <= 5 && reads[2] > 50, "{reads:?}");
}
