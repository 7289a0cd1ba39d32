//! Our own commits, with a real journal over stores that fail and lose what was not synced.

use arrow_array::{ArrayRef, Int64Array};
use sluicedb_catalog::{NewColumn, NewKind, NewTable};
use sluicedb_rows::{ChangeBatch, OnConflict};

use super::*;

fn create_table(transaction: &mut Transaction) -> Result<u32> {
    let column = |name: &str| NewColumn {
        name: name.into(),
        column_type: BigInt,
        rules: Default::default(),
        dictionary: None,
    };
    transaction.define(Ddl::CreateTable(NewTable {
        name: name("own"),
        if_not_exists: true,
        kind: NewKind::Plain,
        columns: vec![column("team"), column("amount")],
        primary_key: Vec::new(),
    }))?;
    Ok(transaction
        .catalog()
        .relation_named(&name("own"))
        .unwrap()
        .id)
}

/// Rounds grow, so that later ones pass the limits on a step.
fn add_round(transaction: &mut Transaction, round: i64) -> Result<()> {
    let table = create_table(transaction)?;
    let amounts = round * round * 10..(round + 1) * (round + 1) * 10;
    let teams: ArrayRef = Arc::new(
        amounts
            .clone()
            .map(|amount| amount % 3)
            .collect::<Int64Array>(),
    );
    let weights = vec![1; teams.len()];
    let rows = ChangeBatch::new(
        vec![teams, Arc::new(amounts.collect::<Int64Array>())],
        weights,
    );
    transaction.insert(table, &rows, OnConflict::Fail, false)?;
    let views = [
        (1, "now", Mode::Transactional),
        (2, "later", Mode::Deferred),
    ];
    for (_, view, mode) in views.into_iter().filter(|(at, ..)| *at == round) {
        let mut view = summary(view, table, mode);
        let Operator::Scan { columns, .. } = &mut view.plan.inputs[0].operator else {
            unreachable!("a summary reads one table");
        };
        *columns = transaction.catalog().tables[&table].columns.clone();
        transaction.create_view(view, false)?;
    }
    Ok(())
}

/// Checks that the table and both views hold whole rounds, and returns how many.
fn whole_rounds(engine: &Engine) -> i64 {
    engine.await_views(|_| true).unwrap();
    let reader = engine.begin().unwrap().reader(&[u32::MAX]).unwrap();
    let table = rows(&reader, "own").unwrap_or_default();
    let rounds = (table.len() as i64 / 10).isqrt();
    let mut expected: Vec<_> = (0..rounds * rounds * 10)
        .map(|amount| vec![amount % 3, amount])
        .collect();
    expected.sort();
    assert_eq!(table, expected);
    for (view, created_in) in [("now", 1), ("later", 2)] {
        assert_eq!(
            rows(&reader, view),
            (rounds > created_in).then(|| summarise(&table)),
            "{view}"
        );
    }
    rounds
}

#[test]
fn an_acknowledged_commit_survives_the_failure_of_any_write_to_either_store() {
    const ROUNDS: i64 = 12;
    for (is_in_tables, successes) in [true, false]
        .into_iter()
        .flat_map(|own| (0..14).map(move |n| (own, n)))
    {
        let (dir, stores, script) = (
            tempfile::tempdir().unwrap(),
            Stores::default(),
            Script::default(),
        );
        let engine = stores.open(&script, 2, Some(dir.path())).unwrap();
        let fault = [Fault::Lost, Fault::Unacknowledged, Fault::Refused][successes % 3];
        let store = if is_in_tables {
            &stores.tables
        } else {
            &stores.epochs
        };
        store.fail_write(successes as u64, fault);
        let add =
            |engine: &Engine, round| commit(engine, |transaction| add_round(transaction, round));
        let acknowledged = (0..ROUNDS)
            .take_while(|&round| add(&engine, round).is_ok())
            .count() as i64;
        let (crashed, journal) = (stores.crash(), tempfile::tempdir().unwrap());
        for file in std::fs::read_dir(dir.path())
            .unwrap()
            .map(std::io::Result::unwrap)
        {
            std::fs::copy(file.path(), journal.path().join(file.file_name())).unwrap();
        }

        let engine = crashed.open(&script, 3, Some(journal.path())).unwrap();
        let recovered = whole_rounds(&engine);
        assert!(
            (acknowledged..=acknowledged + 1).contains(&recovered),
            "{recovered} of {acknowledged}"
        );
        (recovered..ROUNDS).for_each(|round| add(&engine, round).unwrap());
        assert_eq!(whole_rounds(&engine), ROUNDS);
    }
}

#[test]
fn a_transaction_reads_deferred_views_at_its_own_commit_however_far_they_go_on() {
    let (dir, stores) = (tempfile::tempdir().unwrap(), Stores::default());
    let engine = stores
        .open(&Script::default(), 2, Some(dir.path()))
        .unwrap();
    let mut open = Vec::new();
    for round in 0..25 {
        commit(&engine, |transaction| add_round(transaction, round)).unwrap();
        open.push(engine.begin().unwrap());
    }
    assert_eq!(whole_rounds(&engine), 25);
    for (round, mut transaction) in open.into_iter().enumerate().skip(2) {
        let reader = transaction.reader(&[u32::MAX]).unwrap();
        let table = rows(&reader, "own").unwrap();
        assert_eq!(table.len(), (round + 1) * (round + 1) * 10);
        assert_eq!(rows(&reader, "later").unwrap(), summarise(&table));
    }
}
