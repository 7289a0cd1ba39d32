//! What sets the modes apart.

use sluicedb::ErrorKind::{Execution, Invalid, Lagged, Stopped};
use sluicedb::{Database, Subscription};
use sluicedb_harness::DEADLINE;

use super::{assert_refused, database, text};
use crate::support::Session;
use crate::support::fixture::Fixture;

const TABLE: &str =
    "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO t VALUES (1, 5);";

/// The next version's changes, sorted.
fn changes(subscription: &mut Subscription) -> (u64, Vec<(i64, i64)>) {
    let mut rows = Vec::new();
    loop {
        let update = subscription.recv_timeout(DEADLINE).unwrap().unwrap();
        rows.extend(update.deserialize::<i64>().unwrap());
        if update.is_last() {
            rows.sort();
            return (update.version(), rows);
        }
    }
}

#[test]
fn a_failing_row_fails_the_writer_of_a_transactional_view_at_any_level() {
    let (_database, mut db) = database(&format!(
        "{TABLE}
         CREATE MATERIALIZED VIEW total WITH (mode = 'transactional') AS SELECT sum(n) AS n FROM t;
         CREATE MATERIALIZED VIEW share WITH (mode = 'transactional') AS SELECT 100 / n::INTEGER AS part FROM total"
    ));
    let db = &mut db;
    assert_refused(
        db,
        "INSERT INTO t VALUES (2, -5)",
        Execution,
        "\"share\" can't take the change: division by zero",
    );
    db.execute_script("BEGIN; INSERT INTO t VALUES (2, 5)")
        .unwrap();
    assert_eq!(text(db, "SELECT * FROM total, share"), "10,10");
    db.run("UPDATE t SET n = 0");
    assert_refused(db, "COMMIT", Execution, "division by zero");
    db.run("INSERT INTO t VALUES (3, 15)");
    assert_eq!(text(db, "SELECT * FROM total, share"), "20,5");
    let broken = "CREATE MATERIALIZED VIEW broken WITH (mode = 'transactional') AS SELECT 1 / (n - 5) FROM t";
    assert_refused(db, broken, Execution, "division by zero");
    assert_refused(db, "SELECT * FROM broken", Invalid, "does not exist");
}

#[test]
fn a_failing_row_of_a_deferred_view_stops_only_its_readers_until_it_changes() {
    let (_database, mut db) = database(&format!(
        "{TABLE}
         CREATE MATERIALIZED VIEW parts AS SELECT 100 / n AS part FROM t;
         CREATE MATERIALIZED VIEW total AS SELECT sum(part) FROM parts"
    ));
    let db = &mut db;
    let mut subscription = db.subscribe("SUBSCRIBE TO total").unwrap();
    assert_eq!(changes(&mut subscription).1, [(20, 1)]);
    db.run("INSERT INTO t VALUES (2, 0)");
    assert_refused(db, "SELECT * FROM total", Execution, "division by zero");
    assert!(
        subscription
            .recv_timeout(DEADLINE)
            .unwrap_err()
            .to_string()
            .contains("division by zero")
    );
    db.run("UPDATE t SET n = 50 WHERE id = 2");
    assert_eq!(text(db, "SELECT * FROM total"), "22");

    db.execute_script("BEGIN; DELETE FROM t").unwrap();
    assert_refused(
        db,
        "SELECT * FROM total",
        Invalid,
        "this transaction has written to \"t\"",
    );
    db.run("ROLLBACK");
    let above = "CREATE MATERIALIZED VIEW v WITH (mode = 'transactional') AS SELECT * FROM parts";
    assert_refused(
        db,
        above,
        Invalid,
        "can read only tables and transactional views",
    );
}

#[test]
fn writers_on_both_sides_of_a_join_find_each_other() {
    let (database, mut left) = database(
        "CREATE TABLE a (k INTEGER PRIMARY KEY); CREATE TABLE b (k INTEGER PRIMARY KEY);
         CREATE MATERIALIZED VIEW pairs WITH (mode = 'transactional') AS SELECT a.k, b.k AS other FROM a LEFT JOIN b ON a.k = b.k",
    );
    let mut right = database.connect();
    left.execute_script("BEGIN; INSERT INTO a VALUES (1)")
        .unwrap();
    right
        .execute_script("BEGIN; INSERT INTO b VALUES (1); COMMIT")
        .unwrap();
    assert_eq!(text(&mut left, "SELECT * FROM pairs"), "1,-");
    left.run("COMMIT");
    assert_eq!(text(&mut right, "SELECT * FROM pairs"), "1,1");
}

#[test]
fn a_subscriber_resumes_within_the_retention_and_hears_of_a_drop() {
    for mode in ["transactional", "deferred"] {
        let database = Database::builder().memory_limit(64 << 20).open().unwrap();
        let db = &mut database.connect();
        db.execute_script(&format!(
            "{TABLE} CREATE MATERIALIZED VIEW v WITH (mode = '{mode}') AS SELECT n FROM t"
        ))
        .unwrap();
        let (start, first) = changes(&mut db.subscribe("SUBSCRIBE v").unwrap());
        assert_eq!(first, [(5, 1)]);
        db.execute_script("UPDATE t SET n = 6; FLUSH; UPDATE t SET id = 2; FLUSH; TRUNCATE t")
            .unwrap();
        let resume = format!("SUBSCRIBE TO v AFTER {start}");
        let mut resumed = db.subscribe(resume.as_str()).unwrap();
        assert_eq!(changes(&mut resumed).1, [(5, -1), (6, 1)]);
        assert_eq!(changes(&mut resumed).1, [(6, -1)]);

        db.run("CREATE TABLE wide (text TEXT)");
        db.run(&format!(
            "CREATE MATERIALIZED VIEW w WITH (mode = '{mode}') AS SELECT * FROM wide"
        ));
        let mut slow = db.subscribe("SUBSCRIBE TO w").unwrap();
        changes(&mut slow);
        for _ in 0..12 {
            db.execute_with("INSERT INTO wide VALUES ($1)", ["x".repeat(1 << 20)])
                .unwrap();
            db.run("FLUSH");
        }
        assert_eq!(slow.recv_timeout(DEADLINE).unwrap_err().kind(), Lagged);
        assert_refused(db, &resume, Lagged, "no longer kept");
        db.run("DROP MATERIALIZED VIEW v");
        assert_eq!(resumed.recv_timeout(DEADLINE).unwrap_err().kind(), Stopped);
    }
}

#[test]
fn a_view_and_a_subscription_join_a_table_with_a_source() {
    let Some(mut fixture) =
        Fixture::start("space('sales', 'id unsigned, n integer') box.space.sales:insert{1, 5}")
    else {
        return;
    };
    let query = "SELECT t.id * s.id AS product FROM t JOIN shop.sales s ON s.n = t.n";
    let db = fixture.connection();
    db.execute_script(&format!("{TABLE} CREATE MATERIALIZED VIEW v AS {query}"))
        .unwrap();
    let mut subscription = db
        .subscribe(format!("SUBSCRIBE TO ({query})").as_str())
        .unwrap();
    assert_eq!(changes(&mut subscription).1, [(1, 1)]);
    db.run("INSERT INTO t VALUES (2, 5)");
    assert_eq!(changes(&mut subscription).1, [(2, 1)]);
    fixture.tarantool.eval("box.space.sales:insert{10, 5}");
    assert_eq!(changes(&mut subscription).1, [(10, 1), (20, 1)]);
    drop(subscription);
    fixture.reopen(1);
    fixture.run("DELETE FROM t WHERE id = 1");
    assert_eq!(
        text(fixture.connection(), "SELECT * FROM v ORDER BY 1"),
        "2; 20"
    );
}

#[test]
fn a_subscriber_cannot_resume_from_before_a_column_was_added() {
    let (_database, mut db) = database(TABLE);
    let mut early = db.subscribe("SUBSCRIBE TO (SELECT n FROM t)").unwrap();
    let (start, _) = changes(&mut early);
    db.execute_script("INSERT INTO t VALUES (2, 6); ALTER TABLE t ADD m INTEGER DEFAULT 7; INSERT INTO t VALUES (3, 8)").unwrap();
    assert_refused(
        &mut db,
        &format!("SUBSCRIBE TO t AFTER {start}"),
        Lagged,
        "without AFTER",
    );
    assert_eq!(
        [changes(&mut early).1, changes(&mut early).1],
        [[(6, 1)], [(8, 1)]]
    );
}

#[test]
fn a_transaction_reads_one_view_though_its_writes_do_not_yet_suit_another() {
    let (_database, mut db) = database(&format!(
        "{TABLE}
         CREATE MATERIALIZED VIEW parts WITH (mode = 'transactional') AS SELECT 100 / n FROM t;
         CREATE MATERIALIZED VIEW total WITH (mode = 'transactional') AS SELECT sum(n) FROM t;
         BEGIN; INSERT INTO t VALUES (2, 0)"
    ));
    assert_eq!(text(&mut db, "SELECT * FROM total"), "5");
    assert_refused(
        &mut db,
        "SELECT * FROM parts",
        Execution,
        "division by zero",
    );
}
