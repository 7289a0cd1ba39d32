//! Tables with a watermark: what is late, and what `system.watermarks` says.

use sluicedb::ErrorKind::{Constraint, Invalid, Unsupported};
use sluicedb::{Connection, Database};

use super::{MODES, assert_refused, database, next_changes, open, text};
use crate::support::Session;

const TABLE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, ts TIMESTAMPTZ, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)";
const STANDING: &str =
    "SELECT name, extract(epoch FROM watermark)::BIGINT, late_rows FROM system.watermarks";

/// Inserts rows of an id and a second, and returns how many were stored.
#[track_caller]
fn insert(db: &mut Connection, rows: &[(i64, i64)]) -> u64 {
    let rows: Vec<_> = rows
        .iter()
        .map(|(id, second)| format!("({id}, to_timestamp({second}))"))
        .collect();
    let statement = format!(
        "INSERT INTO t VALUES {} ON CONFLICT DO NOTHING",
        rows.join(", ")
    );
    db.execute(statement).unwrap().row_count()
}

#[test]
fn lateness_is_decided_row_by_row_and_outlives_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let mut db = open(dir.path());
    db.run(TABLE);
    assert_eq!(text(&mut db, STANDING), "t,-,0");
    // The order of the rows counts, not that of their keys. A row at the watermark is in time.
    assert_eq!(
        insert(&mut db, &[(9, 1), (8, 10), (7, 5), (6, 6), (9, 99)]),
        3
    );
    assert_eq!(text(&mut db, STANDING), "t,6,1");
    drop(db);
    let mut db = open(dir.path());
    assert_eq!(insert(&mut db, &[(5, 5)]), 0);
    db.execute_script("BEGIN; SAVEPOINT s").unwrap();
    assert_eq!(insert(&mut db, &[(4, 50), (3, 7)]), 1);
    db.run("ROLLBACK TO s");
    assert_eq!(insert(&mut db, &[(2, 7)]), 1);
    db.execute_script("ALTER TABLE t RENAME TO u; COMMIT")
        .unwrap();
    assert_eq!(text(&mut db, STANDING), "u,6,2");
    assert_eq!(text(&mut db, "SELECT id FROM u"), "2; 6; 8; 9");
    db.run("DROP TABLE u");
    assert_eq!(text(&mut db, STANDING), "");
}

#[test]
fn writers_conflict_only_if_one_makes_the_other_late() {
    let (database, mut first) = database(TABLE);
    let mut second = database.connect();
    first.run("BEGIN");
    insert(&mut first, &[(1, 10), (2, 1)]);
    insert(&mut second, &[(3, 14), (4, 1)]);
    first.run("COMMIT");
    assert_eq!(text(&mut first, STANDING), "t,10,2");
    first.run("BEGIN");
    insert(&mut first, &[(5, 11)]);
    insert(&mut second, &[(6, 16)]);
    assert!(first.execute("COMMIT").unwrap_err().is_retryable());
    assert_eq!(insert(&mut first, &[(5, 11)]), 0);
    assert_eq!(text(&mut first, STANDING), "t,12,3");
}

#[test]
fn views_get_the_watermark_with_the_rows_that_raised_it() {
    let settled = "SELECT id FROM t, system.watermarks WHERE extract(epoch FROM ts) < extract(epoch FROM watermark)";
    for mode in MODES {
        let (_database, mut db) = database(TABLE);
        insert(&mut db, &[(1, 1), (2, 10)]);
        db.run(&format!(
            "CREATE MATERIALIZED VIEW v WITH (mode = '{mode}') AS {settled}"
        ));
        let mut subscriptions =
            [settled, "v"].map(|what| db.subscribe(format!("SUBSCRIBE TO {what}")).unwrap());
        insert(&mut db, &[(3, 11), (4, 20)]);
        for changes in &mut subscriptions {
            assert_eq!(next_changes(changes), [(1, 1)]);
            assert_eq!(next_changes(changes), [(2, 1), (3, 1)]);
        }
        db.run("VERIFY v");
    }
}

#[test]
fn a_view_that_frees_state_is_filled_before_it_sees_the_watermark() {
    let windows =
        "SELECT count(*) AS n FROM tumble(t, ts, INTERVAL '10' SECOND) GROUP BY window_start";
    let mut db = Database::builder()
        .memory_limit(8 << 20)
        .open()
        .unwrap()
        .connect();
    db.run(TABLE);
    db.run("ALTER TABLE t ADD padding TEXT DEFAULT repeat('x', 500)");
    // Keys are in no order of time, and the rows take several steps to read.
    db.run("INSERT INTO t (id, ts) SELECT n * 7919 % 9001, to_timestamp(n / 90) FROM generate_series(0, 8999) n");
    for mode in MODES {
        db.run(&format!(
            "CREATE MATERIALIZED VIEW {mode}_counts WITH (mode = '{mode}') AS {windows}"
        ));
        let query = format!("SELECT n, count(*) FROM {mode}_counts GROUP BY n");
        assert_eq!(text(&mut db, &query), "900,10");
        db.run(&format!(
            "CREATE OR REPLACE MATERIALIZED VIEW {mode}_counts AS {windows} HAVING count(*) > 0"
        ));
        assert_eq!(text(&mut db, &query), "900,10");
    }
    let mut changes = db.subscribe(format!("SUBSCRIBE {windows}")).unwrap();
    assert_eq!(next_changes(&mut changes), [(900, 10)]);
}

#[test]
fn such_a_table_only_grows() {
    let (_database, mut db) = database(TABLE);
    for statement in [
        "UPDATE t SET id = 1",
        "DELETE FROM t",
        "TRUNCATE t",
        "INSERT INTO t VALUES (1, now()) ON CONFLICT (id) DO UPDATE SET id = 2",
    ] {
        assert_refused(&mut db, statement, Invalid, "append-only");
    }
    assert_refused(
        &mut db,
        "INSERT INTO t VALUES (1, NULL)",
        Constraint,
        "not-null",
    );
    assert_refused(
        &mut db,
        "ALTER TABLE t ADD WATERMARK FOR ts AS ts",
        Unsupported,
        "WATERMARK",
    );
    for (clause, part) in [
        ("n AS n", "needs a TIMESTAMP"),
        ("x AS x", "does not exist"),
        ("ts AS n", "its column less an interval"),
        (
            "ts AS ts + INTERVAL '1 second'",
            "its column less an interval",
        ),
        (
            "ts AS ts - INTERVAL '1 second' * 2",
            "its column less an interval",
        ),
        ("ts AS ts - INTERVAL '1 month'", "days or less"),
        ("ts AS ts - INTERVAL '-1 second'", "not negative"),
        ("ts AS ts, WATERMARK FOR ts AS ts", "only one"),
    ] {
        let statement = format!("CREATE TABLE u (n INTEGER, ts TIMESTAMP, WATERMARK FOR {clause})");
        assert_refused(&mut db, &statement, Invalid, part);
    }
    db.run("CREATE TABLE u (WATERMARK FOR watermark AS watermark, watermark TIMESTAMP)");
}
