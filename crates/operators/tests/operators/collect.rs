use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use sluicedb_expr::AggregateFunction::{ArrayAgg, StringAgg};
use sluicedb_operators::{Collect, Operator};
use sluicedb_rows::ColumnType::{self, BigInt, Boolean, Text};
use sluicedb_rows::Value;

use crate::typed::{Bag, Row, Run, change, number, plan, scan, sort_key, sorted_as};

/// The group, the order's key, the value, the separator and the filter.
const TYPES: [ColumnType; 5] = [BigInt, BigInt, Text, Text, Boolean];

fn start(collect: &Collect) -> Run {
    let mut types = vec![BigInt; collect.group_by.len()];
    types.push(collect.function.result_type(Some(Text)).unwrap());
    Run::new(&plan(
        Operator::Collect(collect.clone()),
        vec![scan(1, &TYPES)],
        &types,
    ))
}

fn collected(collect: &Collect, rows: &[&Row]) -> Value {
    let mut rows = rows.to_vec();
    rows.retain(|row| collect.filter.is_none() || row[4].as_bool() == Some(true));
    rows.retain(|row| collect.function == ArrayAgg || !row[2].is_null());
    rows.sort_by_key(|row| {
        let texts = [&row[2], &row[3]].map(|own| (own.is_null(), own.as_str()));
        (
            collect.order.first().map(|key| sorted_as(key, &row[1])),
            texts,
        )
    });
    let piece = |(at, row): (usize, &&Row)| {
        let separator = row[3]
            .as_str()
            .filter(|_| at > 0 && collect.separator.is_some());
        [separator.unwrap_or(""), row[2].as_str().unwrap()].concat()
    };
    match collect.function {
        _ if rows.is_empty() => Value::Null,
        ArrayAgg => Value::Array(rows.iter().map(|row| row[2].clone()).collect()),
        _ => String::from_iter(rows.iter().enumerate().map(piece)).into(),
    }
}

fn from_scratch(collect: &Collect, table: &[Row]) -> Bag {
    let mut rows: Vec<&Row> = table.iter().collect();
    if collect.group_by.is_empty() {
        return Bag::of([vec![collected(collect, &rows)]]);
    }
    rows.sort_by_key(|row| row[0].as_i64());
    let groups = rows.chunk_by(|a, b| a[0] == b[0]);
    Bag::of(groups.map(|rows| vec![rows[0][0].clone(), collected(collect, rows)]))
}

#[test]
fn strings_and_arrays_equal_those_from_scratch() {
    for seed in 0..crate::seeds(100) {
        let random = &mut StdRng::seed_from_u64(seed);
        let function = [StringAgg, ArrayAgg][seed as usize % 2];
        let collect = Collect {
            group_by: Vec::from_iter(random.random_bool(0.7).then_some(0)),
            function,
            argument: 2,
            separator: (function == StringAgg && random.random_bool(0.8)).then_some(3),
            order: Vec::from_iter(random.random_bool(0.7).then(|| sort_key(random, 1))),
            filter: random.random_bool(0.5).then_some(4),
        };
        let new_row = |random: &mut StdRng| {
            let texts = [None, Some(""), Some("a"), Some("a\u{1}"), Some("é")];
            let [value, separator] = [(); 2].map(|()| Value::from(*texts.choose(random).unwrap()));
            let filter = number(random, 2).as_i64().map(|own| own == 1);
            vec![
                number(random, 3),
                number(random, 3),
                value,
                separator,
                filter.into(),
            ]
        };
        let (mut run, mut table) = (start(&collect), Vec::new());
        for _ in 0..20 {
            let most = random.random_range(0..4);
            let changes = change(random, (1, &mut table), most, new_row);
            let expected = from_scratch(&collect, &table);
            assert_eq!(
                *run.troubled_step(random, &changes),
                expected,
                "seed {seed}: {collect:?}"
            );
        }
        run.check_stored_output();
    }
}

#[test]
fn a_result_that_is_too_large_fails_until_it_shrinks() {
    for function in [StringAgg, ArrayAgg] {
        let collect = Collect {
            group_by: vec![0],
            function,
            argument: 2,
            separator: None,
            order: Vec::new(),
            filter: None,
        };
        let (mut run, row) = (
            start(&collect),
            vec![
                Value::Null,
                Value::Null,
                "x".into(),
                Value::Null,
                Value::Null,
            ],
        );
        let output = run.step(&[(1, row.clone(), 1 << 40)]);
        let message = format!("the result of {function} may take at most 256 MiB");
        assert_eq!(Vec::from_iter(output.failures.iter()), [(&*message, 1)]);
        let output = run.step(&[(1, row.clone(), 1 - (1 << 40))]);
        assert_eq!(*output, from_scratch(&collect, &[row]));
    }
}
