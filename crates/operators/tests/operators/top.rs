use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_operators::{Operator, Ranking, SortKey, Top};

use crate::inline::random_changes;
use crate::plans::{plan, scan};
use crate::typed::Run;
use crate::view::{Rows, View, add};

fn from_scratch(top: &Top, table: &Rows) -> Rows {
    let key = |row: &Vec<i64>| {
        if top.order[0].descending {
            -row[1]
        } else {
            row[1]
        }
    };
    let copies = table
        .iter()
        .flat_map(|(row, &count)| vec![row; count as usize]);
    let mut sorted: Vec<_> = copies.collect();
    sorted.sort_by_key(|row| key(row));
    let mut rows = Rows::new();
    for (at, row) in sorted.iter().enumerate() {
        let earlier =
            (sorted[..at].iter()).filter(|own| top.group_by.is_empty() || own[0] == row[0]);
        let ahead = earlier
            .clone()
            .map(|own| key(own))
            .filter(|own| *own < key(row));
        let place = match top.ranking {
            Some(Ranking::Rank) => ahead.count(),
            Some(Ranking::DenseRank) => BTreeSet::from_iter(ahead).len(),
            _ => earlier.count(),
        } as i64;
        if place >= top.offset && top.limit.is_none_or(|limit| place < top.offset + limit) {
            let rank = top.ranking.map(|_| place + 1);
            add(&mut rows, [row, rank.as_slice()].concat(), 1);
        }
    }
    rows
}

fn random_top(random: &mut StdRng, seed: u64, is_append_only: bool) -> Top {
    use Ranking::{DenseRank, Rank, RowNumber};

    Top {
        group_by: Vec::from_iter(random.random_bool(0.5).then_some(0)),
        order: vec![SortKey {
            column: 1,
            descending: random.random(),
            nulls_first: false,
        }],
        offset: random.random_range(0..3),
        limit: random.random_bool(0.8).then(|| random.random_range(0..4)),
        ranking: [None, Some(RowNumber), Some(Rank), Some(DenseRank)][seed as usize % 4],
        is_append_only,
    }
}

#[test]
fn the_first_rows_equal_those_from_scratch() {
    for seed in 0..crate::seeds(200) {
        let mut random = StdRng::seed_from_u64(seed);
        let top = random_top(&mut random, seed, false);
        let width = 2 + usize::from(top.ranking.is_some());
        let plan = plan(Operator::Top(top.clone()), vec![scan(1)], width);
        let (mut view, mut table) = (View::new(&plan, None), Rows::new());
        for _ in 0..20 {
            let input = random_changes(&mut random, 1, &mut table);
            let expected = from_scratch(&top, &table);
            assert_eq!(view.step(&input), expected, "seed {seed}: {top:?}");
            assert_eq!(view.operator_output(), expected, "seed {seed}: {top:?}");
            if random.random_bool(0.2) {
                view.restart(None);
            }
        }
    }
}

#[test]
fn a_change_to_a_long_group_reads_only_its_first_rows() {
    for limit in [Some(10), None] {
        let top = Top {
            is_append_only: false,
            group_by: Vec::new(),
            order: Vec::new(),
            offset: 5,
            limit,
            ranking: None,
        };
        let mut run = Run::new(&plan(Operator::Top(top), vec![scan(1)], 2));
        let change = |value: i64, weight| (1, vec![value.into(), value.into()], weight);
        run.step(&Vec::from_iter((0..20_000).map(|value| change(value, 1))));
        let reads = run.reads_of(&[change(7, -1), change(-1, 2), change(15_000, -1)]);
        assert!(reads <= 3, "{reads} reads");
    }
}

#[test]
fn the_first_rows_of_an_append_only_input_equal_those_from_scratch() {
    for seed in 0..crate::seeds(200) {
        let mut random = StdRng::seed_from_u64(seed);
        let top = random_top(&mut random, seed, true);
        let width = 2 + usize::from(top.ranking.is_some());
        let plan = plan(Operator::Top(top.clone()), vec![scan(1)], width);
        let (mut view, mut table) = (View::new(&plan, None), Rows::new());
        for step in 0..8 {
            let mut input = Vec::new();
            for _ in 0..random.random_range(0..14) {
                let row = [
                    random.random_range(0..3),
                    random.random_range(-step - 2..step + 2),
                ];
                let copies = random.random_range(1..3);
                add(&mut table, row.to_vec(), copies);
                input.push((1, row, copies));
            }
            let expected = from_scratch(&top, &table);
            assert_eq!(view.step(&input), expected, "seed {seed}: {top:?}");
            assert_eq!(view.operator_output(), expected, "seed {seed}: {top:?}");
            if random.random_bool(0.2) {
                view.restart(None);
            }
        }
    }
}
