//! The commit path under faults that real servers and disks can't be made to produce on cue.

mod commits;
mod plans;
mod script;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use sluicedb_catalog::{Ddl, Mode, Name, ObjectKind};
use sluicedb_expr::AggregateFunction;
use sluicedb_operators::{Aggregate, AggregateCall, Operator, Plan};
use sluicedb_rows::Column;
use sluicedb_rows::ColumnType::{BigInt, Text};
use sluicedb_runtime::{Engine, Error, NewView, Reader, Result, Settings, Storage, Transaction};
use sluicedb_store::{Fault, FaultyStore, KeyRange, Store};

use crate::script::Change::{Clear, Declare, Fail, Put, Remove};
use crate::script::{POISON, Script, columns, position};

#[derive(Default)]
struct Stores {
    epochs: Arc<FaultyStore>,
    tables: Arc<FaultyStore>,
}

impl Stores {
    fn crash(&self) -> Self {
        Self {
            epochs: Arc::new(self.epochs.crash()),
            tables: Arc::new(self.tables.crash()),
        }
    }

    /// A transaction of a few hundred rows is spilled.
    fn open(&self, script: &Script, workers: usize, journal: Option<&Path>) -> Result<Engine> {
        let storage = Storage {
            epochs: self.epochs.clone(),
            tables: self.tables.clone(),
            journal: journal.map(Path::to_owned),
        };
        let settings = Settings {
            cluster: None,
            workers,
            cache_bytes: 1 << 14,
            epoch_bytes: 1 << 13,
            connectors: vec![Arc::new(script.clone())],
            transaction_bytes: 1 << 26,
            retention_bytes: 1 << 20,
            subscription_bytes: 1 << 24,
            interceptors: Default::default(),
            clock: Default::default(),
        };
        Engine::open(storage, settings)
    }
}

fn open(stores: &Stores, script: &Script, workers: usize) -> Engine {
    stores.open(script, workers, None).unwrap()
}

/// Reads the newest epoch, also after a fault.
fn reader(engine: &Engine) -> Reader {
    let mut transaction = engine.begin().unwrap();
    transaction.accept_older(0);
    transaction.reader(&[u32::MAX]).unwrap()
}

fn name(name: &str) -> Name {
    Name {
        namespace: None,
        name: name.into(),
    }
}

fn commit<T>(engine: &Engine, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<()> {
    let mut transaction = engine.begin()?;
    work(&mut transaction)?;
    transaction.commit().map(drop)
}

fn id_of(state: &Reader, name: &str) -> Option<u32> {
    state
        .catalog()
        .relations()
        .find(|relation| relation.name == name)
        .map(|relation| relation.id)
}

/// Creates the source, and `v` over its table.
fn define(engine: &Engine) -> Result<()> {
    engine.create_source(sluicedb_runtime::NewSource {
        name: "s".into(),
        connector: "script".into(),
        options: BTreeMap::new(),
        columns: Vec::new(),
        watermark: None,
        if_not_exists: true,
    })?;
    let view = summary("v", id_of(&reader(engine), "t").unwrap(), Mode::Deferred);
    commit(engine, |transaction| transaction.create_view(view, true))
}

/// `SELECT team, count(*), max(amount) FROM relation GROUP BY team`.
fn summary(view: &str, relation: u32, mode: Mode) -> NewView {
    let scan = Operator::Scan {
        relation,
        columns: columns(BigInt),
    };
    let calls = [
        (AggregateFunction::Count, None),
        (AggregateFunction::Max, Some(1)),
    ];
    let calls = calls
        .map(|(function, argument)| AggregateCall { function, argument })
        .into();
    let plan = Plan {
        operator: Operator::Aggregate(Aggregate {
            is_append_only: false,
            group_by: vec![0],
            calls,
        }),
        inputs: vec![Plan {
            operator: scan,
            inputs: vec![],
            types: vec![BigInt; 2],
        }],
        types: vec![BigInt; 3],
    };
    NewView {
        name: name(view),
        mode: Some(mode),
        parallelism: Default::default(),
        is_sink: false,
        may_replace: false,
        is_in_block: true,
        definition: String::new(),
        query: Default::default(),
        time_zone: None,
        columns: (0..3)
            .map(|id| Column::new(id, format!("c{id}"), BigInt))
            .collect(),
        plan,
    }
}

fn rows(state: &Reader, name: &str) -> Option<Vec<Vec<i64>>> {
    let relation = state.catalog().relation(id_of(state, name)?).unwrap();
    if state
        .catalog()
        .building()
        .is_some_and(|view| view.id == relation.id)
    {
        return None;
    }
    let mut rows = Vec::new();
    for batch in state.scan(relation.id, relation.columns, None).unwrap() {
        let batch = batch.unwrap();
        let row = |row| {
            batch
                .columns()
                .iter()
                .map(|column| column.as_primitive::<Int64Type>().value(row))
                .collect()
        };
        rows.extend((0..batch.len()).map(row));
    }
    rows.sort();
    Some(rows)
}

fn expected_table(script: &Script, transactions: usize) -> Vec<Vec<i64>> {
    let mut rows: Vec<_> = script
        .amounts_after(transactions)
        .into_iter()
        .map(|(key, amount)| vec![key % 3, amount])
        .collect();
    rows.sort();
    rows
}

fn expected_view(script: &Script, transactions: usize) -> Vec<Vec<i64>> {
    summarise(&expected_table(script, transactions))
}

fn summarise(table: &[Vec<i64>]) -> Vec<Vec<i64>> {
    let summary = |team: &[Vec<i64>]| vec![team[0][0], team.len() as i64, team[team.len() - 1][1]];
    table.chunk_by(|a, b| a[0] == b[0]).map(summary).collect()
}

/// Checks that all there is matches the stored offset, and returns that offset.
fn assert_whole(engine: &Engine, script: &Script) -> usize {
    let state = reader(engine);
    let read = state
        .catalog()
        .source_named("s")
        .map_or(0, |source| position(state.offset(source.id).unwrap()));
    assert_eq!(
        rows(&state, "t").unwrap_or_default(),
        expected_table(script, read)
    );
    assert!(
        rows(&state, "v").is_none_or(|rows| rows == expected_view(script, read)),
        "after {read} transactions"
    );
    read
}

fn started(workers: usize) -> (Stores, Script, Engine) {
    let (store, script) = (Stores::default(), Script::default());
    script.commit([Declare(BigInt), Put(0..10, 1)]);
    let engine = open(&store, &script, workers);
    define(&engine).unwrap();
    (store, script, engine)
}

#[test]
fn a_failure_of_any_write_loses_nothing_and_repeats_nothing() {
    for successes in 0.. {
        let (store, script) = (Stores::default(), Script::default());
        let fault = [Fault::Lost, Fault::Unacknowledged, Fault::Refused][successes % 3];
        store.epochs.fail_write(successes as u64, fault);
        script.commit([Declare(BigInt), Put(0..500, 1)]);
        let engine = open(&store, &script, 2);
        let defined = define(&engine);
        script.commit([Put(5..6, 9)]);
        script.commit([Put(300..900, 2), Remove(0..100)]);
        script.commit([Clear, Put(7..9, 3)]);
        let acknowledged = defined.is_ok();
        let outcome = defined.and_then(|()| engine.flush());
        let seen = assert_whole(&engine, &script);
        let store = store.crash();
        drop(engine);

        let stopped = Script::default();
        stopped.0.lock().unwrap().resize(4, vec![Fail]);
        let recovered = open(&store, &stopped, 1);
        assert!(
            assert_whole(&recovered, &script) >= seen,
            "lost what had been seen"
        );
        assert!(!acknowledged || id_of(&reader(&recovered), "v").is_some());
        drop(recovered);

        let engine = open(&store, &script, 3);
        define(&engine).unwrap();
        engine.flush().unwrap();
        assert_eq!(assert_whole(&engine, &script), 4);
        match outcome {
            Ok(()) => return assert!(successes > 12, "the transactions were not spilled"),
            Err(error) => assert!(matches!(error, Error::Fault(_)), "{error}"),
        }
    }
}

#[test]
fn a_source_that_fails_within_a_spilled_transaction_leaves_no_trace_of_it() {
    let (_store, script, engine) = started(2);
    script.commit([Put(0..2000, 5), Fail]);
    assert_eq!(
        engine.flush().unwrap_err().to_string(),
        "source \"s\" has stopped: the log is torn"
    );
    assert_eq!(assert_whole(&engine, &script), 1);

    script.0.lock().unwrap()[1] = vec![Put(1000..1500, 2)];
    engine.flush().unwrap();
    assert_eq!(assert_whole(&engine, &script), 2);
}

#[test]
fn a_view_stops_before_the_whole_of_a_transaction_that_it_cannot_follow() {
    for rows_before_the_change in [5, 2000] {
        let (_store, script, engine) = started(2);
        script.commit([Put(0..rows_before_the_change, 5), Declare(Text)]);
        let error = engine.flush().unwrap_err().to_string();
        assert!(
            error.contains("column \"amount\" of s.t changed its type from BIGINT to TEXT"),
            "{error}"
        );
        assert_eq!(
            rows(&reader(&engine), "v").unwrap(),
            expected_view(&script, 1)
        );
        assert_eq!(
            rows(&reader(&engine), "t").unwrap(),
            expected_table(&script, 2)
        );
    }
}

#[test]
fn a_worker_that_panics_gives_an_error_and_leaves_results_readable() {
    let (_store, script, engine) = started(3);
    script.commit([Put(0..1, POISON)]);
    for _ in 0..2 {
        assert!(
            engine
                .flush()
                .unwrap_err()
                .to_string()
                .contains("poisoned row")
        );
    }
    assert_eq!(assert_whole(&engine, &script), 1);
    assert!(engine.close().is_err());
}

#[test]
fn dropping_frees_all_state() {
    let (store, script, engine) = started(2);
    script.commit([Put(0..2000, 5)]);
    engine.flush().unwrap();
    let drop = Ddl::Drop {
        kind: ObjectKind::Source,
        names: vec![name("s")],
        if_exists: false,
        cascade: true,
    };
    commit(&engine, |transaction| transaction.define(drop)).unwrap();
    let keys: Vec<_> = store
        .epochs
        .snapshot()
        .unwrap()
        .range(KeyRange::all())
        .map(|entry| entry.unwrap().0)
        .collect();
    assert_eq!(keys, ["cm", "ocommits"]);
}

#[test]
fn a_newer_format_is_refused() {
    for is_in_tables in [true, false] {
        let (stores, mut batch) = (Stores::default(), sluicedb_store::Batch::new());
        batch.put("cm", r#"{"format": 2}"#);
        let store = if is_in_tables {
            &stores.tables
        } else {
            &stores.epochs
        };
        store
            .commit(batch, sluicedb_store::Durability::Synced)
            .unwrap();
        let error = stores.open(&Script::default(), 1, None).err().unwrap();
        assert!(error.to_string().contains("the database has format 2"));
    }
}
