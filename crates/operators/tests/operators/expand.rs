//! The operators that make rows: unit, expand and unnest.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_expr::Expr;
use sluicedb_operators::Operator;
use sluicedb_rows::ColumnType::{self, BigInt, Text};
use sluicedb_rows::Value;

use crate::typed::{Bag, Row, Run, change, number, plan, scan};

#[test]
fn a_unit_gives_its_row_once() {
    for seed in 0..20 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut run = Run::new(&plan(Operator::Unit, Vec::new(), &[]));
        run.check_stored_output();
        for _ in 0..5 {
            assert_eq!(*run.troubled_step(random, &[]), Bag::of([Row::new()]));
        }
        run.check_stored_output();
    }
}

#[test]
fn each_row_expands_to_one_for_each_list() {
    let lists = [[0, 1], [1, 0], [0, 1]];
    let expand = Operator::Expand(lists.map(|own| own.map(Expr::column).into()).into());
    let mut run = Run::new(&plan(expand, vec![scan(1, &[BigInt; 2])], &[BigInt; 2]));
    let (random, mut table) = (&mut StdRng::seed_from_u64(0), Vec::new());
    for _ in 0..20 {
        let changes = change(random, (1, &mut table), 3, |own| {
            vec![number(own, 3), number(own, 3)]
        });
        let expanded = |row: &Row| lists.map(|list| list.map(|at| row[at].clone()).to_vec());
        assert_eq!(
            *run.troubled_step(random, &changes),
            Bag::of(table.iter().flat_map(expanded))
        );
    }
}

fn unnest() -> Run {
    let [numbers, texts] = [BigInt, Text].map(|own| ColumnType::array_of(own).unwrap());
    let input = scan(1, &[numbers, BigInt, texts]);
    Run::new(&plan(
        Operator::Unnest(vec![0, 2]),
        vec![input],
        &[BigInt, BigInt, Text],
    ))
}

fn unnested(row: &Row) -> Vec<Row> {
    let [numbers, texts] = [0, 2].map(|at| match &row[at] {
        Value::Array(elements) => &elements[..],
        _ => &[],
    });
    let element = |of: &[Value], at: usize| of.get(at).cloned().unwrap_or(Value::Null);
    (0..numbers.len().max(texts.len()))
        .map(|at| vec![element(numbers, at), row[1].clone(), element(texts, at)])
        .collect()
}

#[test]
fn arrays_are_unnested_side_by_side() {
    let (random, mut run, mut table) = (&mut StdRng::seed_from_u64(0), unnest(), Vec::new());
    let array = |random: &mut StdRng, element: fn(i64) -> Value| match number(random, 4).as_i64() {
        Some(length) => {
            let elements =
                (0..length).map(|_| number(random, 5).as_i64().map_or(Value::Null, element));
            Value::Array(elements.collect())
        }
        None => Value::Null,
    };
    for _ in 0..100 {
        let most = random.random_range(1..4);
        let changes = change(random, (1, &mut table), most, |own| {
            vec![
                array(own, Value::from),
                number(own, 3),
                array(own, |n| n.to_string().into()),
            ]
        });
        assert_eq!(
            *run.step(&changes),
            Bag::of(table.iter().flat_map(unnested))
        );
    }
}

#[test]
fn a_long_array_is_unnested_in_several_batches() {
    let row = vec![
        Value::Array((0..10_000_i64).map(Value::from).collect()),
        Value::Null,
        Value::Null,
    ];
    assert_eq!(
        *unnest().step(&[(1, row.clone(), 1)]),
        Bag::of(unnested(&row))
    );
}
