//! Time is an input of views: `system.clock`.

use sluicedb::Connection;
use sluicedb::ErrorKind::{Execution, Invalid};
use sluicedb_harness::DEADLINE;

use super::{MODES, Time, assert_refused, next_changes, text};
use crate::support::Session;

const EVENTS: &str = "CREATE TABLE t (n BIGINT, ts TIMESTAMPTZ);
    INSERT INTO t SELECT n, to_timestamp(100 * n) FROM generate_series(0, 3) n";
const RECENT: &str =
    "SELECT n FROM t, system.clock c WHERE ts <= c.now AND ts > c.now - INTERVAL '150 seconds'";

fn at(time: &Time, seconds: u64, db: &mut Connection) {
    time.set(seconds);
    db.run("FLUSH");
}

#[test]
fn views_follow_the_clock_which_never_goes_back() {
    let by_now = "SELECT n FROM t WHERE ts <= now() AND ts > now() - INTERVAL '150 seconds'";
    for (mode, query) in MODES
        .into_iter()
        .flat_map(|mode| [(mode, RECENT), (mode, by_now)])
    {
        let (time, dir) = (Time::default(), tempfile::tempdir().unwrap());
        let open = || {
            time.builder()
                .data_dir(dir.path())
                .open()
                .unwrap()
                .connect()
        };
        let (mut db, rows) = (open(), "SELECT n FROM v ORDER BY n");
        db.execute_script(EVENTS).unwrap();
        time.set(100);
        db.run(&format!(
            "CREATE MATERIALIZED VIEW v WITH (mode = '{mode}') AS {query}"
        ));
        assert_eq!(text(&mut db, rows), "0; 1");
        at(&time, 200, &mut db);
        assert_eq!(text(&mut db, rows), "1; 2");
        at(&time, 50, &mut db);
        assert_eq!(
            text(&mut db, "SELECT * FROM system.clock"),
            "1970-01-01 00:03:20+00"
        );
        db.run("VERIFY v");
        drop(db);
        time.set(400);
        assert_eq!(text(&mut open(), rows), "3", "{mode}");
    }
}

#[test]
fn the_clock_ticks_by_itself_and_only_while_it_is_read() {
    let time = Time::default();
    let database = time.builder().open().unwrap();
    let mut db = database.connect();
    db.execute_script(EVENTS).unwrap();
    let commits_at = |seconds: u64, db: &mut Connection| {
        db.run("FLUSH");
        let before = database.statistics().commits;
        at(&time, seconds, db);
        database.statistics().commits - before
    };
    assert_eq!(commits_at(10, &mut db), 0);
    let mut changes = db.subscribe(format!("SUBSCRIBE TO ({RECENT})")).unwrap();
    assert_eq!(next_changes(&mut changes), [(0, 1)]);
    time.set(200);
    assert_eq!(next_changes(&mut changes), [(0, -1), (1, 1), (2, 1)]);
    assert_eq!(commits_at(210, &mut db), 1);
    drop(changes);
    assert_eq!(commits_at(210, &mut db), 0);
    assert_eq!(commits_at(220, &mut db), 0);
}

#[test]
fn a_tick_conflicts_with_no_transaction() {
    let time = Time::default();
    let database = time.builder().open().unwrap();
    let (mut db, mut other) = (database.connect(), database.connect());
    db.execute_script(EVENTS).unwrap();
    db.run("BEGIN");
    db.run(&format!(
        "CREATE MATERIALIZED VIEW v WITH (mode = 'transactional') AS {RECENT}"
    ));
    assert_eq!(text(&mut db, "SELECT n FROM v"), "0");
    db.execute_script("COMMIT; BEGIN; CREATE TABLE u (n INTEGER); DELETE FROM t WHERE n = 2")
        .unwrap();
    at(&time, 200, &mut other);
    db.run("COMMIT");
    assert_eq!(text(&mut db, "SELECT n FROM v"), "1");
    for statement in [
        "DELETE FROM system.clock",
        "TRUNCATE system.clock",
        "DROP TABLE system.watermarks",
    ] {
        assert_refused(&mut db, statement, Invalid, "system");
    }
}

#[test]
fn a_row_that_fails_at_a_tick_holds_up_no_other_view() {
    for mode in MODES {
        let time = Time::default();
        let mut db = time.builder().open().unwrap().connect();
        db.execute_script(EVENTS).unwrap();
        db.execute_script(&format!(
            "CREATE MATERIALIZED VIEW v WITH (mode = '{mode}') AS SELECT 6 / (n - 2) AS q FROM ({RECENT}) r;
             CREATE MATERIALIZED VIEW above AS SELECT * FROM v;
             CREATE MATERIALIZED VIEW other AS {RECENT}"
        )).unwrap();
        let mut changes = db.subscribe("SUBSCRIBE TO v").unwrap();
        assert_eq!(next_changes(&mut changes), [(-3, 1)]);
        at(&time, 200, &mut db);
        assert_eq!(text(&mut db, "SELECT n FROM other ORDER BY n"), "1; 2");
        assert_refused(&mut db, "SELECT * FROM v", Execution, "division by zero");
        assert_refused(
            &mut db,
            "SELECT * FROM above",
            Execution,
            "division by zero",
        );
        assert_eq!(
            changes.recv_timeout(DEADLINE).unwrap_err().kind(),
            Execution
        );
        db.run("DELETE FROM t WHERE n = 2");
        assert_eq!(text(&mut db, "SELECT * FROM v, above"), "-6,-6");
    }
}
