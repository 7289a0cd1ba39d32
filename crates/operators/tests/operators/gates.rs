use std::sync::mpsc::{Receiver, channel};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_operators::RowGate;

use crate::inline::{grouped, random_changes};
use crate::plans::{group, project, scan};
use crate::view::{NULL, Row, Rows, View, decode, encode, rows};

type Answer = Result<Option<Row>, &'static str>;

struct Gate<F>(F);

impl<F: FnMut(Option<Row>, Option<Row>) -> Answer + Send> RowGate for Gate<F> {
    fn change(
        &mut self,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<Option<Vec<u8>>, String> {
        Ok((self.0)(old.map(decode), new.map(decode))?.map(|row| encode(&row)))
    }
}

/// A gate, and what it was asked.
fn gate(
    mut answer: impl FnMut(Option<Row>, Option<Row>) -> Answer + Send + 'static,
) -> (Option<Box<dyn RowGate>>, Receiver<String>) {
    let (sender, calls) = channel();
    let gate = Gate(move |old: Option<Row>, new: Option<Row>| {
        let shown = |row: &Option<Row>| {
            row.as_ref()
                .map_or("-".to_owned(), |row| format!("{row:?}"))
        };
        // Not every test listens.
        let _ = sender.send(format!("{} {}", shown(&old), shown(&new)));
        answer(old, new)
    });
    (Some(Box::new(gate)), calls)
}

fn asked(calls: &Receiver<String>) -> Vec<String> {
    calls.try_iter().collect()
}

/// Adds 100 to the first column.
fn raise(_: Option<Row>, new: Option<Row>) -> Answer {
    Ok(new.map(|row| [&[row[0] + 100], &row[1..]].concat()))
}

#[test]
fn a_retraction_removes_the_replacement() {
    let (gate, calls) = gate(raise);
    let mut view = View::new(&scan(1), gate);
    assert_eq!(view.step(&[(1, [1, 2], 1)]), rows(&[[101, 2]]));
    assert_eq!(view.step(&[(1, [1, 2], -1)]), Rows::new());
    assert_eq!(asked(&calls), ["- [1, 2]", "[101, 2] -"]);
    assert_eq!(view.stored_keys(), 0);
}

#[test]
fn outcomes_are_undone_after_a_restart_without_a_gate() {
    let answer = |old, new: Option<Row>| match new.as_deref() {
        Some([1, _]) => raise(old, new),
        Some([2, _]) | None => Err("no"),
        _ => Ok(None),
    };
    let mut view = View::new(&scan(1), gate(answer).0);
    view.step(&[(1, [1, 0], 2), (1, [2, 0], 1), (1, [3, 0], 1)]);
    assert_eq!(
        view.step(&[(1, [3, 0], -1)]),
        rows(&[[101, 0], [101, 0], [3, 0]])
    );
    assert_eq!(view.failures(), [("no", 2)]);

    view.restart(None);
    let stored = view.step(&[(1, [1, 0], 1 << 40), (1, [2, 0], -1), (1, [3, 0], 2)]);
    assert_eq!(
        stored,
        [(vec![1, 0], 1 << 40), (vec![101, 0], 2), (vec![3, 0], 2)].into()
    );
    assert_eq!(view.failures(), []);
    assert_eq!(
        view.step(&[(1, [1, 0], -2 - (1 << 40)), (1, [3, 0], -2)]),
        Rows::new()
    );
    assert_eq!(view.stored_keys(), 0);
}

#[test]
fn each_copy_is_asked_about_and_has_its_own_outcome() {
    let mut answers = [
        Ok(Some(vec![7, 7])),
        Err("no"),
        Ok(None),
        Ok(None),
        Ok(None),
    ]
    .into_iter();
    let (gate, calls) = gate(move |_, _| answers.next().unwrap());
    let mut view = View::new(&scan(1), gate);
    assert_eq!(view.step(&[(1, [1, 1], 3)]), rows(&[[1, 1], [7, 7]]));
    assert_eq!(asked(&calls), ["- [1, 1]"; 3]);
    assert_eq!(view.failures(), [("no", 1)]);

    assert_eq!(view.step(&[(1, [1, 1], -1)]), rows(&[[1, 1], [7, 7]]));
    assert_eq!(view.failures(), []);
    assert_eq!(view.step(&[(1, [1, 1], -2)]), Rows::new());
    assert_eq!(asked(&calls), ["[7, 7] -", "[1, 1] -"]);
}

#[test]
fn only_net_changes_are_asked_about_and_deletes_come_first() {
    let (gate, calls) = gate(|_, _| Ok(None));
    let mut view = View::new(&scan(1), gate);
    view.step(&[(1, [1, 0], 1), (1, [5, 5], 1), (1, [5, 5], -1)]);
    assert_eq!(asked(&calls), ["- [1, 0]"]);
    for value in 0..8 {
        view.step(&[(1, [1, value + 1], 1), (1, [1, value], -1)]);
        assert_eq!(
            asked(&calls),
            [format!("[1, {value}] -"), format!("- [1, {}]", value + 1)]
        );
    }
}

#[test]
fn a_group_is_updated_from_its_stored_row() {
    let (gate, calls) = gate(raise);
    let mut view = View::new(&project(group(scan(1), &[0]), &[2, 0]), gate);
    view.step(&[(1, [1, 5], 1)]);
    view.step(&[(1, [1, 4], 1)]);
    assert_eq!(view.step(&[(1, [1, 6], 1)]), rows(&[[106, 1]]));
    view.step(&[(1, [1, 4], -1), (1, [1, 5], -1), (1, [1, 6], -1)]);
    assert_eq!(asked(&calls), ["- [5, 1]", "[105, 1] [6, 1]", "[106, 1] -"]);
}

#[test]
fn the_one_row_of_a_total_is_updated() {
    let (gate, calls) = gate(raise);
    let mut view = View::new(&group(scan(1), &[]), gate);
    view.step(&[]);
    assert_eq!(view.step(&[(1, [1, 5], 1)]), rows(&[[101, 5]]));
    assert_eq!(
        asked(&calls),
        [format!("- [0, {NULL}]"), format!("[100, {NULL}] [1, 5]")]
    );
}

#[test]
fn a_vetoed_update_keeps_the_old_row_and_heals() {
    let (gate, calls) = gate(|_, new| match new.as_deref() {
        Some([_, _, 13]) => Err("unlucky"),
        _ => Ok(None),
    });
    let mut view = View::new(&group(scan(1), &[0]), gate);
    view.step(&[(1, [1, 5], 1)]);
    for (healing, healed) in [((1, [1, 13], -1), [1, 1, 5]), ((1, [1, 14], 1), [1, 3, 14])] {
        assert_eq!(view.step(&[(1, [1, 13], 1)]), rows(&[[1, 1, 5]]));
        assert_eq!(view.failures(), [("unlucky", 1)]);
        assert_eq!(view.step(&[healing]), rows(&[healed]));
        assert_eq!(view.failures(), []);
    }
    let refused = "[1, 1, 5] [1, 2, 13]";
    assert_eq!(
        asked(&calls),
        ["- [1, 1, 5]", refused, refused, "[1, 1, 5] [1, 3, 14]"]
    );
}

#[test]
fn a_vetoed_delete_heals_when_the_group_comes_back() {
    let (gate, calls) = gate(|_, new| new.map(|_| None).ok_or("keep it"));
    let mut view = View::new(&group(scan(1), &[0]), gate);
    view.step(&[(1, [1, 5], 1)]);
    assert_eq!(view.step(&[(1, [1, 5], -1)]), rows(&[[1, 1, 5]]));
    assert_eq!(view.failures(), [("keep it", 1)]);
    assert_eq!(view.step(&[(1, [1, 6], 1)]), rows(&[[1, 1, 6]]));
    assert_eq!(view.failures(), []);
    assert_eq!(asked(&calls)[1..], ["[1, 1, 5] -", "[1, 1, 5] [1, 1, 6]"]);
}

#[test]
fn a_replacement_that_does_not_fit_is_a_failing_row() {
    for (replacement, problem) in [
        (
            vec![2, 1, 5],
            "a hook may not change the columns that a view is grouped by",
        ),
        (
            vec![1, 1],
            "a hook gave a row that does not fit the view's columns",
        ),
        (
            vec![1, 1, 5, 5],
            "a hook gave a row that does not fit the view's columns",
        ),
    ] {
        let gate = gate(move |_, _| Ok(Some(replacement.clone()))).0;
        let mut view = View::new(&group(scan(1), &[0]), gate);
        assert_eq!(view.step(&[(1, [1, 5], 1)]), Rows::new());
        assert_eq!(view.failures(), [(problem, 1)]);
        view.step(&[(1, [1, 5], -1)]);
        assert_eq!(view.failures(), []);
    }
}

/// The gate marks a replacement by adding a multiple of 100 to the last column.
#[test]
fn whatever_a_gate_does_a_view_without_failures_has_the_rows_of_its_query() {
    for (seed, is_grouped) in (0..40).map(|seed| (seed, seed % 2 == 0)) {
        let mut random = StdRng::seed_from_u64(seed);
        let fickle = |mut random: StdRng| {
            let answer = move |_, new: Option<Row>| match (random.random_range(0..12), new) {
                (0, _) => Err("no"),
                (times @ 1..6, Some(mut row)) => {
                    *row.last_mut().unwrap() += 100 * times;
                    Ok(Some(row))
                }
                _ => Ok(None),
            };
            gate(answer).0
        };
        let plan = if is_grouped {
            group(scan(1), &[0])
        } else {
            scan(1)
        };
        let (mut view, mut table) = (View::new(&plan, fickle(random.clone())), Rows::new());
        let mut comparisons = 0;
        for step in 0..40 {
            let stored = view.step(&random_changes(&mut random, 1, &mut table));
            assert!(
                view.failures().iter().all(|&(_, rows)| rows > 0),
                "seed {seed}"
            );
            if view.failures().is_empty() {
                let mut unmarked = Rows::new();
                for (mut row, copies) in stored {
                    *row.last_mut().unwrap() %= 100;
                    crate::view::add(&mut unmarked, row, copies);
                }
                let expected = if is_grouped {
                    grouped(&table)
                } else {
                    table.clone()
                };
                assert_eq!(unmarked, expected, "seed {seed}");
                comparisons += 1;
            }
            if step % 5 == 4 {
                view.restart(fickle(random.clone()).filter(|_| step % 10 == 9));
            }
        }
        assert!(comparisons > 0, "seed {seed}");

        // Every row comes back and then all go, which must leave nothing behind.
        view.restart(None);
        let all = (0..4).flat_map(|key| (0..3).map(move |value| [key, value]));
        view.step(&all.clone().map(|row| (1, row, 50)).collect::<Vec<_>>());
        let copies = |row: [i64; 2]| 50 + table.get(&row[..]).unwrap_or(&0);
        let stored = view.step(&all.map(|row| (1, row, -copies(row))).collect::<Vec<_>>());
        assert_eq!(
            (stored, view.failures()),
            (Rows::new(), vec![]),
            "seed {seed}"
        );
    }
}
