//! `VERIFY` passes while input flows, and fails on a view that differs from its query.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use sluicedb::ErrorKind::{Execution, Invalid};
use sluicedb::hooks::{Interceptors, Kind, PreInsert, Value};
use sluicedb::{Connection, Database};

use super::{MODES, assert_refused, database, open};
use crate::support::Session;
use crate::support::fixture::Fixture;

#[track_caller]
fn verified(db: &mut Connection, view: &str) -> u64 {
    db.execute(format!("VERIFY {view}")).unwrap().row_count()
}

#[test]
fn views_verify_while_input_flows() {
    let (database, mut db) = database(
        "CREATE TABLE t (id SERIAL PRIMARY KEY, g INTEGER, x DOUBLE PRECISION);
         CREATE MATERIALIZED VIEW sums WITH (mode = 'transactional') AS SELECT g, sum(x), count(*) FROM t GROUP BY g;
         CREATE MATERIALIZED VIEW copies (a, b) AS SELECT t.g, count % 2 FROM t JOIN sums USING (g)",
    );
    let is_over = AtomicBool::new(false);
    let outcomes = thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = database.connect();
            loop {
                writer.run("INSERT INTO t (g, x) VALUES (1, 0.1), (2, '-0'), (NULL, NULL)");
                writer.run("DELETE FROM t WHERE id % 7 = 0");
                if is_over.load(Ordering::SeqCst) {
                    break;
                }
            }
        });
        let views = ["VERIFY sums", "VERIFY copies"].repeat(15);
        let outcomes: Vec<_> = views.iter().map(|own| db.execute(own).map(drop)).collect();
        is_over.store(true, Ordering::SeqCst);
        outcomes
    });
    outcomes.into_iter().for_each(Result::unwrap);
    assert_eq!(verified(&mut db, "sums"), 3);
    db.execute_script("BEGIN; INSERT INTO t (g) VALUES (9)")
        .unwrap();
    assert_eq!(verified(&mut db, "sums"), 4);
}

#[test]
fn a_view_that_differs_fails_with_its_rows() {
    for mode in MODES {
        let mut hooks = Interceptors::new();
        let falsify = |event: &mut PreInsert| {
            if event.row().values()[0] == Value::Integer(777) {
                event.row_mut().set("n", 5)?;
                event.row_mut().set("s", Value::Null)?;
            }
            Ok(())
        };
        hooks.on::<PreInsert>(Kind::View, "*", falsify).unwrap();
        let mut db = Database::builder()
            .interceptors(hooks)
            .open()
            .unwrap()
            .connect();
        db.run("CREATE TABLE t (n BIGINT, s TEXT)");
        db.run(&format!(
            "CREATE MATERIALIZED VIEW v WITH (mode = '{mode}') AS SELECT * FROM t"
        ));
        db.run("INSERT INTO t SELECT n % 500, NULL FROM generate_series(1, 20000) n");
        assert_eq!(verified(&mut db, "v"), 20_000);
        db.run("INSERT INTO t VALUES (777, 'x'), (777, 'x')");
        let error = db.execute("VERIFY v").unwrap_err();
        assert_eq!(
            error.to_string(),
            "view \"v\" differs from its query, in rows such as these:\n  2 too many of (5, NULL)\n  2 too few of (777, x)"
        );
        db.run("DELETE FROM t WHERE n = 777");
        assert_eq!(verified(&mut db, "v"), 20_000);
    }
}

#[test]
fn names_mean_what_they_meant_at_create() {
    let dir = tempfile::tempdir().unwrap();
    let script = "CREATE SCHEMA s; CREATE TABLE s.t (a INTEGER, b INTEGER); CREATE TABLE u (a INTEGER, c INTEGER);
         INSERT INTO s.t VALUES (1, 2), (3, 4); INSERT INTO u VALUES (1, 4);
         CREATE MATERIALIZED VIEW low AS SELECT a, c, 0 AS unused FROM u;
         CREATE MATERIALIZED VIEW v AS SELECT * FROM s.t NATURAL JOIN u WHERE EXISTS (SELECT 1 FROM low WHERE c > b);
         ALTER TABLE s.t ADD c INTEGER DEFAULT 9; ALTER TABLE u RENAME a TO z; ALTER TABLE u RENAME c TO a;
         ALTER TABLE u RENAME TO w; CREATE TABLE u (a TEXT); ALTER SCHEMA s RENAME TO r;
         CREATE OR REPLACE MATERIALIZED VIEW low AS SELECT 100 AS b, a AS c, z AS a FROM w";
    open(dir.path()).execute_script(script).unwrap();
    assert_eq!(verified(&mut open(dir.path()), "v"), 1);
}

#[test]
fn rows_that_tie_are_chosen_as_the_view_chose_them() {
    let (_database, mut db) = database(
        "CREATE TABLE t (g INTEGER, n INTEGER);
         INSERT INTO t SELECT n % 3, n * 37 % 101 FROM generate_series(1, 100) n;
         CREATE MATERIALIZED VIEW limited AS SELECT * FROM t ORDER BY g LIMIT 5;
         CREATE MATERIALIZED VIEW firsts AS SELECT DISTINCT ON (g) g, n FROM t",
    );
    assert_eq!(verified(&mut db, "limited"), 5);
    assert_eq!(verified(&mut db, "firsts"), 3);
}

#[test]
fn only_a_readable_materialized_view_is_verified() {
    let (_database, mut db) = database(
        "CREATE TABLE t (n INTEGER); CREATE VIEW p AS SELECT * FROM t;
         CREATE MATERIALIZED VIEW v AS SELECT 1 / n AS q FROM t; INSERT INTO t VALUES (0)",
    );
    assert_refused(&mut db, "VERIFY v", Execution, "division by zero");
    assert_refused(
        &mut db,
        "VERIFY t",
        Invalid,
        "\"t\" is not a materialized view",
    );
    assert_refused(
        &mut db,
        "VERIFY p",
        Invalid,
        "\"p\" is not a materialized view",
    );
    assert_refused(&mut db, "VERIFY x", Invalid, "\"x\" does not exist");
}

#[test]
fn a_view_of_a_source_is_verified_until_it_stops() {
    let Some(mut db) =
        Fixture::start("space('t', 'id unsigned, n integer') box.space.t:insert{1, 5}")
    else {
        return;
    };
    db.view("v", "SELECT * FROM shop.t");
    db.write("box.space.t:format{{'id', 'unsigned'}, {'m', 'integer'}, {'o', 'string', is_nullable = true}}");
    db.write("box.space.t:insert{2, 6, 'x'}");
    assert_eq!(verified(db.connection(), "v"), 2);
    db.tarantool.eval("box.space.t:drop()");
    db.fails("FLUSH", &["has stopped"]);
    db.fails("VERIFY v", &["has stopped"]);
}
