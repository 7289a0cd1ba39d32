//! A new view fills beside everything else, and can be watched, cancelled and resumed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use sluicedb::ErrorKind::Invalid;
use sluicedb::hooks::{Interceptors, Kind, PreInsert};
use sluicedb::{Connection, Database};
use sluicedb_harness::wait_until;

use super::{assert_refused, database, sorted, text};
use crate::support::Session;

const ROWS: usize = 600;
const QUERY: &str = "SELECT id, n FROM t";

/// Counts the rows that come to the view `v`, and holds each up while `is_slow`.
#[derive(Default)]
struct Brake {
    is_slow: AtomicBool,
    rows: AtomicUsize,
}

fn open(dir: &Path) -> (Database, Arc<Brake>) {
    let (brake, mut hooks) = (Arc::new(Brake::default()), Interceptors::new());
    let own = brake.clone();
    let hook = move |_: &mut PreInsert| {
        own.rows.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_millis(if own.is_slow.load(Relaxed) {
            25
        } else {
            0
        }));
        Ok(())
    };
    hooks.on(Kind::View, "*.v", hook).unwrap();
    let builder = Database::builder()
        .data_dir(dir)
        .memory_limit(16 << 20)
        .interceptors(hooks);
    (builder.open().unwrap(), brake)
}

/// Returns once the statement, which is left running, has filled some of `v`.
fn start_slowly(
    database: &Database,
    brake: &Brake,
    statement: String,
) -> JoinHandle<sluicedb::Result<()>> {
    brake.is_slow.store(true, Relaxed);
    let (mut own, mut db) = (database.connect(), database.connect());
    let running = thread::spawn(move || own.execute(statement.as_str()).map(drop));
    wait_until("the view is being filled", || {
        !db.select("SELECT 1 FROM system.builds WHERE rows_read > 0")
            .is_empty()
    });
    running
}

/// Rows are wide, so that a step takes few.
fn load(db: &mut Connection, mode: &str) {
    db.run("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, pad TEXT)");
    let rows = format!("INSERT INTO t SELECT n, n, $1 FROM generate_series(1, {ROWS}) AS g(n)");
    db.execute_with(rows.as_str(), ["x".repeat(64 << 10)])
        .unwrap();
    db.run(&format!(
        "CREATE MATERIALIZED VIEW other WITH (mode = '{mode}') AS SELECT sum(n) FROM t"
    ));
}

#[test]
fn writers_and_other_views_go_on_and_a_restart_resumes() {
    for mode in ["deferred", "transactional"] {
        let dir = tempfile::tempdir().unwrap();
        let (database, brake) = open(dir.path());
        let db = &mut database.connect();
        load(db, mode);
        let create =
            format!("CREATE MATERIALIZED VIEW IF NOT EXISTS v WITH (mode = '{mode}') AS {QUERY}");
        let running = start_slowly(&database, &brake, create.clone());
        // One row has been read, and the other has not.
        db.run(&format!("UPDATE t SET n = 0 WHERE id IN (1, {ROWS})"));
        assert_eq!(
            text(db, "SELECT * FROM other"),
            text(db, "SELECT sum(n) FROM t")
        );
        assert_refused(db, "SELECT * FROM v", Invalid, "is still being filled");
        assert_refused(
            db,
            "CREATE MATERIALIZED VIEW w AS SELECT * FROM v",
            Invalid,
            "is still being filled",
        );
        let progress = "SELECT kind, percent, rows_read FROM system.builds";
        let (kind, percent, read): (String, usize, usize) = db.query_one(progress, ()).unwrap();
        assert!(
            kind == "create" && percent.abs_diff(100 * read / ROWS) <= 1,
            "{kind}: {percent}% at row {read}"
        );
        database.close().unwrap();
        running.join().unwrap().unwrap();

        let (database, brake) = open(dir.path());
        let db = &mut database.connect();
        db.run(&create);
        assert_eq!(
            sorted(db.select("SELECT * FROM v")),
            sorted(db.select(QUERY))
        );
        assert!(brake.rows.load(Relaxed) <= ROWS - read, "it began again");
        assert_eq!(text(db, "SELECT * FROM system.builds"), "");
    }
}

#[test]
fn a_cancelled_view_is_gone_and_a_cancelled_replace_leaves_the_old_one() {
    for mode in ["deferred", "transactional"] {
        let dir = tempfile::tempdir().unwrap();
        let (database, brake) = open(dir.path());
        let db = &mut database.connect();
        load(db, mode);
        let create = |query: &str| {
            format!("CREATE OR REPLACE MATERIALIZED VIEW v WITH (mode = '{mode}') AS {query}")
        };
        let cancel = |db: &mut Connection, running: JoinHandle<sluicedb::Result<()>>| {
            db.run("CANCEL BUILD v");
            assert!(
                running
                    .join()
                    .unwrap()
                    .unwrap_err()
                    .to_string()
                    .contains("was cancelled")
            );
        };
        cancel(db, start_slowly(&database, &brake, create(QUERY)));
        assert_refused(db, "SELECT * FROM v", Invalid, "does not exist");

        db.run(&create("SELECT count(*) AS n FROM t"));
        let running = start_slowly(&database, &brake, create(QUERY));
        db.run("DELETE FROM t WHERE id = 1");
        assert_eq!(text(db, "SELECT * FROM v"), (ROWS - 1).to_string());
        assert_refused(db, &create(QUERY), Invalid, "is still being filled");
        cancel(db, running);
        db.run("DELETE FROM t WHERE id = 2");
        assert_eq!(text(db, "SELECT * FROM v"), (ROWS - 2).to_string());
        assert_refused(
            db,
            "CANCEL BUILD v",
            Invalid,
            "no view \"v\" is being filled",
        );
    }
}

#[test]
fn a_view_fills_from_one_whose_rows_hooks_have_replaced() {
    let mut hooks = Interceptors::new();
    let negate = |event: &mut PreInsert| {
        let n = event.row().values()[0].as_i64().ok_or("no number")?;
        Ok(event.row_mut().set("n", -n)?)
    };
    hooks.on(Kind::View, "*.hooked", negate).unwrap();
    let database = Database::builder()
        .memory_limit(1 << 20)
        .interceptors(hooks)
        .open()
        .unwrap();
    let (db, mut writer) = (&mut database.connect(), database.connect());
    db.execute_script(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO t SELECT n, n FROM generate_series(1, 4000) AS g(n);
         CREATE MATERIALIZED VIEW hooked AS SELECT n FROM t",
    )
    .unwrap();
    thread::scope(|scope| {
        let filling = scope.spawn(|| db.run("CREATE MATERIALIZED VIEW v AS SELECT * FROM hooked"));
        for id in (1..4000).take_while(|_| !filling.is_finished()) {
            writer.run(&format!("UPDATE t SET n = n + 1 WHERE id = {id}"));
        }
    });
    assert_eq!(
        sorted(writer.select("SELECT * FROM v")),
        sorted(writer.select("SELECT -n FROM t"))
    );
}

#[test]
fn parallelism_is_honoured_for_each_view_and_state_is_counted() {
    let dir = tempfile::tempdir().unwrap();
    let open = |workers| {
        Database::builder()
            .data_dir(dir.path())
            .workers(workers)
            .open()
            .unwrap()
            .connect()
    };
    let query = "SELECT n % 5 AS k, count(*) FROM t GROUP BY 1";
    open(4)
        .execute_script(&format!(
            "CREATE TABLE t (n INTEGER); INSERT INTO t SELECT * FROM generate_series(1, 50);
             CREATE MATERIALIZED VIEW a AS {query};
             SET streaming_parallelism = 2; CREATE MATERIALIZED VIEW b AS {query};
             RESET streaming_parallelism; SET streaming_max_parallelism TO 3; CREATE MATERIALIZED VIEW c AS {query}"
        ))
        .unwrap();
    let fragments = "SELECT view, vnodes, workers, state_rows FROM system.fragments WHERE operators LIKE 'Aggregate%' ORDER BY 1";
    for (workers, expected) in [
        (4, "a,256,4,10; b,256,2,10; c,3,3,10"),
        (1, "a,256,1,10; b,256,1,10; c,3,1,10"),
    ] {
        let db = &mut open(workers);
        assert_eq!(text(db, fragments), expected);
        db.run("UPDATE t SET n = n + 1 WHERE n < 20");
        for view in ["a", "b", "c"] {
            assert_eq!(
                sorted(db.select(&format!("SELECT * FROM {view}"))),
                sorted(db.select(query))
            );
        }
    }
    let (_database, mut db) =
        database("CREATE TABLE t (n INTEGER); SET streaming_parallelism = 300");
    assert_refused(
        &mut db,
        &format!("CREATE MATERIALIZED VIEW v AS {query}"),
        Invalid,
        "300",
    );
    assert_refused(
        &mut db,
        "SET streaming_parallelism = 0",
        Invalid,
        "from 1 to 32768",
    );
}
