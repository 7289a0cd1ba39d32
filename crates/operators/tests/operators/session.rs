use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_operators::{Operator, Session};
use sluicedb_rows::ColumnType::{BigInt, Timestamp};
use sluicedb_rows::Value;

use crate::typed::{Bag, Row, Run, change, number, plan, scan};

/// Over rows of a time, a key and a value.
fn start(gap_micros: i64) -> Run {
    let session = Session {
        partition_by: vec![1],
        gap_micros,
    };
    let inputs = vec![scan(1, &[Timestamp, BigInt, BigInt])];
    Run::new(&plan(
        Operator::Session(session),
        inputs,
        &[Timestamp, Timestamp, Timestamp, BigInt, BigInt],
    ))
}

fn time_of(row: &Row) -> Option<i64> {
    match row[0] {
        Value::Timestamp(time) => Some(time),
        _ => None,
    }
}

fn in_its_session(row: &Row, table: &[Row], gap: i64) -> Option<Row> {
    let (mut first, mut last) = (time_of(row)?, time_of(row)?);
    let times = || {
        table
            .iter()
            .filter(|own| own[1] == row[1])
            .filter_map(time_of)
    };
    while let Some(time) =
        times().find(|&own| own > first - gap && own < first || own > last && own < last + gap)
    {
        (first, last) = (first.min(time), last.max(time));
    }
    let bounds = [first, last + gap].map(Value::Timestamp);
    Some([&row[..1], &bounds, &row[1..]].concat())
}

#[test]
fn sessions_equal_those_from_scratch() {
    for seed in 0..crate::seeds(80) {
        let random = &mut StdRng::seed_from_u64(seed);
        let gap = random.random_range(1..7);
        let (mut run, mut table) = (start(gap), Vec::new());
        for _ in 0..25 {
            let most = random.random_range(0..12);
            let changes = change(random, (1, &mut table), most, |own| {
                let time = number(own, 40).as_i64().map(|at| Value::Timestamp(at - 20));
                vec![time.into(), number(own, 2), number(own, 2)]
            });
            let expected = Bag::of(
                table
                    .iter()
                    .filter_map(|row| in_its_session(row, &table, gap)),
            );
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
fn a_change_reads_a_session_only_if_it_moves_its_bounds() {
    let (mut run, row) = (start(10), |time: i64| {
        (1, vec![Value::Timestamp(time), 0.into(), 0.into()], 1)
    });
    run.step(&Vec::from_iter((0..20_000).map(|at| row(2 * at))));
    let reads = [1001, 50_000, 40_000].map(|time| run.reads_of(&[row(time)]));
    assert!(reads[0] <= 6 && reads[1] <= 6 && reads[2] > 50, "{reads:?}");
}
