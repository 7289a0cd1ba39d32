use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_flow::{EphemeralState, FlowTransaction, Params};
use sluicedb_operators::InlineJob;
use sluicedb_store::{MemoryStore, Store};

use crate::plans::{group, job, join, project, scan};
use crate::view::{Input, NULL, Rows, Sum, View, add, rows, run_step};

/// Adds and removes a few rows of `table`, which is relation `relation`.
pub(crate) fn random_changes(random: &mut StdRng, relation: u32, table: &mut Rows) -> Vec<Input> {
    let changes = (0..random.random_range(0..5)).map(|_| {
        let row = [random.random_range(0..4), random.random_range(0..3)];
        let weight = match table.get(&row[..]) {
            Some(&copies) if random.random_bool(0.8) => -random.random_range(1..=copies),
            _ => random.random_range(1..3),
        };
        add(table, row.to_vec(), weight);
        (relation, row, weight)
    });
    changes.collect()
}

/// What [`group`] gives, by the first column.
pub(crate) fn grouped(input: &Rows) -> Rows {
    let mut groups = std::collections::BTreeMap::new();
    for (row, copies) in input {
        let (count, max) = groups.entry(row[0]).or_insert((0, NULL));
        (*count, *max) = (*count + copies, row[row.len() - 1].max(*max));
    }
    (groups
        .into_iter()
        .map(|(key, (count, max))| (vec![key, count, max], 1)))
    .collect()
}

fn joined(left: &Rows, right: &Rows) -> Rows {
    let pairs = left
        .iter()
        .flat_map(|left| right.iter().map(move |right| (left, right)));
    let pairs = pairs.filter(|(left, right)| left.0[0] == right.0[0]);
    (pairs.map(|(left, right)| ([&left.0[..], right.0].concat(), left.1 * right.1))).collect()
}

#[test]
fn stored_and_unstored_jobs_equal_the_query_from_scratch() {
    let plan = group(join(join(scan(1), group(scan(2), &[0])), scan(1)), &[0]);
    for seed in 0..10 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut view = View::new(&plan, None);
        let (mut unstored, mut output) =
            (InlineJob::unstored(&job(&plan)).unwrap(), Sum::default());
        let params = Params::at(MemoryStore::new().snapshot().unwrap());
        let mut memory = FlowTransaction::ephemeral(params, EphemeralState::default());
        let (mut first, mut second) = (Rows::new(), Rows::new());
        for _ in 0..30 {
            let mut input = random_changes(&mut random, 1, &mut first);
            input.extend(random_changes(&mut random, 2, &mut second));
            let expected = grouped(&joined(&joined(&first, &grouped(&second)), &first));
            assert_eq!(view.step(&input), expected, "seed {seed}");
            run_step(&mut unstored, &mut memory, &input, &mut output);
            memory.merge_state().unwrap();
            assert_eq!(output.rows, expected, "seed {seed}");
            if random.random_bool(0.2) {
                view.restart(None);
            }
        }
    }
}

#[test]
fn an_unstored_job_keeps_no_view_rows() {
    let job = job(&project(scan(1), &[1]));
    let params = Params::at(MemoryStore::new().snapshot().unwrap());
    let (mut transaction, mut output) = (FlowTransaction::deferred(params), Sum::default());
    let mut unstored = InlineJob::unstored(&job).unwrap();
    run_step(
        &mut unstored,
        &mut transaction,
        &[(1, [1, 2], 1)],
        &mut output,
    );
    assert_eq!(output.rows, rows(&[[2]]));
    assert!(transaction.hand_off().unwrap().is_empty());
}

#[test]
fn a_total_has_its_one_row_before_any_input_and_after_a_restart() {
    let mut view = View::new(&group(scan(1), &[]), None);
    assert_eq!(view.step(&[]), rows(&[[0, NULL]]));
    view.restart(None);
    assert_eq!(view.step(&[]), rows(&[[0, NULL]]));
    assert_eq!(view.step(&[(1, [1, 5], 2)]), rows(&[[2, 5]]));
}

#[test]
fn a_job_knows_its_key_and_whether_it_has_state() {
    let groups = || group(scan(1), &[0]);
    for (plan, key, is_stateless) in [
        (project(scan(1), &[1]), &[][..], true),
        (groups(), &[0], false),
        (project(groups(), &[2, 0]), &[1], false),
        (project(groups(), &[1]), &[], false),
        (group(scan(1), &[]), &[], false),
        (join(groups(), scan(2)), &[], false),
    ] {
        let job = job(&plan);
        assert_eq!(
            (job.unique_key(), job.is_stateless()),
            (key, is_stateless),
            "{plan:?}"
        );
    }
}
