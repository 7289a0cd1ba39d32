//! A lookup by key or index reads only its rows, and answers as a scan does.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb::ErrorKind::{Invalid, TooLarge};
use sluicedb::{Connection, Database};
use sluicedb_harness::seed;

use super::{MODES, assert_refused, database, sorted, text};
use crate::support::Session;
use crate::support::fixture::Fixture;

const TABLE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, a BIGINT, b TEXT);
    INSERT INTO t SELECT n, n / 10, 'b' || n % 10 FROM generate_series(0, 1999) n";

/// The rows that a statement reads.
#[track_caller]
fn reads(database: &Database, db: &mut Connection, statement: &str) -> u64 {
    let before = database.statistics().rows_read;
    db.execute_script(statement).unwrap();
    database.statistics().rows_read - before
}

#[track_caller]
fn assert_lookups(database: &Database, db: &mut Connection, relation: &str) {
    for (condition, count) in [
        ("a = 7 AND b = 'b3'", 1),
        ("a = 7", 10),
        ("a IN (7, 9, 5000)", 20),
        ("a = 7 AND b >= 'b8'", 2),
        ("a BETWEEN 10 AND 12", 30),
        ("a IS NULL", 0),
    ] {
        for list in ["*", "count(*)"] {
            let query = format!("SELECT {list} FROM {relation} WHERE {condition}");
            assert_eq!(reads(database, db, &query), count, "{query}");
        }
        let query = format!("SELECT count(*) FROM {relation} WHERE {condition}");
        assert_eq!(text(db, &query), count.to_string());
    }
}

#[test]
fn local_times_are_found_by_instants_across_clock_changes() {
    let (database, mut db) = database(
        "CREATE TABLE t (ts TIMESTAMP, day DATE); SET TimeZone = 'Europe/Vienna';
        INSERT INTO t SELECT ts, ts::date FROM generate_series(TIMESTAMP '2024-03-26', '2024-04-05', '30 min') ts;
        INSERT INTO t SELECT ts + '210 days', day + 210 FROM t;
        CREATE INDEX ON t (ts); CREATE INDEX ON t (day); CREATE TABLE plain (ts TIMESTAMP, day DATE);
        INSERT INTO plain SELECT * FROM t",
    );
    for instant in [
        "03-30 23:00",
        "03-31 01:00",
        "03-31 01:30",
        "10-27 00:30",
        "10-27 01:30",
    ] {
        let at = format!("TIMESTAMPTZ '2024-{instant}Z'");
        for column in ["ts", "day"] {
            for test in [
                format!("= {at}"),
                format!("BETWEEN {at} AND {at} + '25 h'"),
                format!("BETWEEN {at} - INTERVAL '25 h' AND {at}"),
            ] {
                let query = |table| format!("SELECT * FROM {table} WHERE {column} {test}");
                assert_eq!(
                    sorted(db.select(&query("t"))),
                    sorted(db.select(&query("plain")))
                );
                assert!(
                    reads(&database, &mut db, &query("t")) <= 3 * 48,
                    "{column} {test}"
                );
            }
        }
    }
}

#[test]
fn lookups_in_a_table_read_only_their_rows() {
    let (database, mut db) = database(TABLE);
    assert_eq!(
        reads(&database, &mut db, "SELECT * FROM t WHERE a = 7"),
        2000
    );
    db.execute_script(
        "CREATE INDEX ON t (b); CREATE INDEX ab ON t (a, b DESC); CREATE VIEW v AS SELECT * FROM t",
    )
    .unwrap();
    assert_lookups(&database, &mut db, "t");
    assert_lookups(&database, &mut db, "v");
    for (statement, count) in [
        ("SELECT * FROM t WHERE id = 70 AND a = 7", 1),
        ("SELECT * FROM t WHERE id >= 0 AND a = 7", 10),
        ("BEGIN", 0),
        ("UPDATE t SET a = -1 WHERE a = 7", 10),
        ("INSERT INTO t VALUES (-1, -1, NULL)", 0),
        ("DELETE FROM t WHERE a = -1", 11),
        ("COMMIT", 0),
        ("SELECT * FROM t WHERE a IN (-1, 7)", 0),
        ("DROP INDEX ab", 0),
        ("SELECT * FROM t WHERE a = 8", 1990),
    ] {
        assert_eq!(reads(&database, &mut db, statement), count, "{statement}");
    }
    db.execute_script(&format!("TRUNCATE t; {}", TABLE.split_once(';').unwrap().1))
        .unwrap();
    assert_eq!(
        reads(&database, &mut db, "SELECT * FROM v WHERE b = 'b1'"),
        200
    );
}

#[test]
fn lookups_in_a_view_read_only_their_rows_after_a_replace_and_a_restart() {
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::open(dir.path()).unwrap();
        let mut db = database.connect();
        db.execute_script(&format!(
            "{TABLE}; CREATE MATERIALIZED VIEW v WITH (mode = '{mode}') AS SELECT * FROM t; CREATE INDEX ON v (a, b);
             CREATE MATERIALIZED VIEW grouped WITH (mode = '{mode}') AS SELECT a, b, count(*) FROM t GROUP BY a, b"
        )).unwrap();
        assert_lookups(&database, &mut db, "v");
        assert_lookups(&database, &mut db, "grouped");
        let without_key = "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT id, a FROM t";
        assert_refused(&mut db, without_key, Invalid, "index \"v_a_b_idx\" uses it");
        db.run("CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT b, -id AS other, a FROM t");
        assert_lookups(&database, &mut db, "v");
        database.close().unwrap();
        let database = Database::open(dir.path()).unwrap();
        assert_lookups(&database, &mut database.connect(), "v");
    }
}

#[test]
fn an_index_changes_no_answer() {
    const VALUES: [&str; 7] = ["NULL", "0", "'-0'", "1.5", "-1.5", "'NaN'", "7"];
    let mut random = StdRng::seed_from_u64(seed(11));
    let script = "CREATE TABLE t (id INTEGER, x DOUBLE PRECISION, y INTEGER);
        CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT x, y FROM t;
        CREATE MATERIALIZED VIEW later AS SELECT x, y FROM t";
    let [(_plain, mut plain), (_indexed, mut indexed)] = [script; 2].map(database);
    let mut is_in_block = false;
    for step in 0..100 {
        let [x, other] =
            [(); 2].map(|()| format!("{}::FLOAT8", VALUES[random.random_range(0..VALUES.len())]));
        let y = random.random_range(0..3);
        let condition = match random.random_range(0..6) {
            0 => format!("x = {x}"),
            1 => format!("x = {x} AND y = {y}"),
            2 => format!("x >= {x} AND x <= {other}"),
            3 => format!("x IN ({x}, {other}) AND y <> 1 AND y >= {y}"),
            4 => format!("x IS NULL OR x < {x}"),
            _ => format!("y = {y} AND x > {x}"),
        };
        let statement = match random.random_range(0..10) {
            0 | 1 => {
                is_in_block = !is_in_block;
                (if is_in_block {
                    "BEGIN"
                } else if y == 0 {
                    "ROLLBACK"
                } else {
                    "COMMIT"
                })
                .to_owned()
            }
            2 => format!("DELETE FROM t WHERE ({condition}) AND id % 2 = 0"),
            3 | 4 => format!("UPDATE t SET x = {other}, y = {y} WHERE {condition}"),
            _ => format!("INSERT INTO t VALUES ({step}, {x}, {y}), ({step}, {other}, 1)"),
        };
        for db in [&mut plain, &mut indexed] {
            db.run(&statement);
        }
        if step % 25 == 10 {
            for relation in ["t", "now", "later"] {
                let key = ["x, y", "y, x"][step / 25 % 2];
                indexed.run(&format!("DROP INDEX IF EXISTS of_{relation}"));
                indexed.run(&format!("CREATE INDEX of_{relation} ON {relation} ({key})"));
            }
        }
        for relation in &["t", "now", "later"][..3 - usize::from(is_in_block)] {
            let query = format!("SELECT * FROM {relation} WHERE {condition}");
            assert_eq!(
                sorted(indexed.select(&query)),
                sorted(plain.select(&query)),
                "{query}"
            );
        }
    }
}

#[test]
fn a_large_index_is_filled_whole_or_not_at_all() {
    let (database, mut db) = database(
        "CREATE TABLE t (id TEXT PRIMARY KEY, a INTEGER, b TEXT);
         INSERT INTO t SELECT n || repeat('x', 30000), n, '' FROM generate_series(100, 699) n;
         INSERT INTO t VALUES ('z', 0, repeat('x', 40000))",
    );
    assert_refused(
        &mut db,
        "CREATE INDEX ON t (b)",
        TooLarge,
        "index \"t_b_idx\"",
    );
    db.run("CREATE INDEX ON t (a)");
    assert_eq!(text(&mut db, "SELECT name FROM system.indexes"), "t_a_idx");
    assert_eq!(
        reads(&database, &mut db, "SELECT a FROM t WHERE a >= 200"),
        500
    );
    // Their keys would take more memory than a lookup may hold.
    assert_eq!(
        reads(&database, &mut db, "SELECT a FROM t WHERE a >= 100"),
        600
    );
}

#[test]
fn a_writer_that_began_before_the_index_misses_no_entry() {
    let (database, mut db) = database(&format!("{TABLE}; BEGIN; CREATE INDEX ON t (a)"));
    database.connect().run("INSERT INTO t VALUES (-1, -1, '')");
    db.run("COMMIT");
    assert_eq!(text(&mut db, "SELECT id FROM t WHERE a = -1"), "-1");
    db.execute_script("BEGIN; INSERT INTO t VALUES (-2, -2, 'x')")
        .unwrap();
    database.connect().run("CREATE INDEX ON t (b)");
    assert!(db.execute("COMMIT").unwrap_err().is_retryable());
}

#[test]
fn indexes_are_named_listed_and_dropped_with_their_relation() {
    let (_database, mut db) = database(
        "CREATE TABLE t (a INTEGER, b TEXT, i INTERVAL); CREATE MATERIALIZED VIEW m AS SELECT * FROM t; CREATE VIEW v AS SELECT * FROM t;
         CREATE INDEX ON t (a, b); CREATE INDEX ON t (a, b); CREATE INDEX mine ON m (b);
         CREATE INDEX IF NOT EXISTS mine ON t (i); ALTER TABLE t RENAME b TO c",
    );
    let listed = "SELECT name, relation, columns, error FROM system.indexes ORDER BY name";
    assert_eq!(
        text(&mut db, listed),
        "mine,m,b,-; t_a_b_idx,t,a, c,-; t_a_b_idx1,t,a, c,-"
    );
    assert_eq!(
        text(&mut db, "SELECT name FROM system.views ORDER BY name"),
        "m; v"
    );
    for (statement, part) in [
        (
            "CREATE INDEX mine ON t (a)",
            "index \"mine\" already exists",
        ),
        ("CREATE INDEX m ON t (a)", "view \"m\" already exists"),
        (
            "CREATE TABLE mine (a INTEGER)",
            "index \"mine\" already exists",
        ),
        (
            "CREATE INDEX ON t (z)",
            "column \"z\" of \"t\" does not exist",
        ),
        ("CREATE INDEX ON t (a, a)", "twice"),
        ("CREATE INDEX ON v (a)", "which is a view"),
        ("CREATE INDEX ON m (i)", "INTERVAL"),
        ("CREATE INDEX ON system.clock (now)", "system"),
        ("DROP INDEX t", "is a table, not an index"),
        ("DROP MATERIALIZED VIEW mine", "is an index"),
        ("DROP INDEX nothing", "does not exist"),
        ("SELECT * FROM mine", "does not exist"),
    ] {
        assert_refused(&mut db, statement, Invalid, part);
    }
    assert_refused(
        &mut db,
        "INSERT INTO t VALUES (1, repeat('x', 40000))",
        TooLarge,
        "index \"t_a_b_idx\"",
    );
    db.execute_script("DROP MATERIALIZED VIEW m; DROP INDEX t_a_b_idx1")
        .unwrap();
    assert_eq!(text(&mut db, listed), "t_a_b_idx,t,a, c,-");
    db.run("DROP TABLE t CASCADE");
    assert_eq!(text(&mut db, listed), "");
}

#[test]
fn the_index_of_a_source_follows_it_and_gives_way_to_a_scan() {
    let rows = "space('t', 'id unsigned, a integer, b string')
        box.atomic(function() for n = 0, 1999 do box.space.t:insert{n, math.floor(n / 10), 'b' .. n % 10} end end)";
    let Some(mut fixture) = Fixture::start(rows) else {
        return;
    };
    fixture.run("CREATE INDEX ab ON shop.t (a, b)");
    fixture.close();
    let database = Database::open(fixture.data.path()).unwrap();
    let mut db = database.connect();
    assert_lookups(&database, &mut db, "shop.t");
    let query = "SELECT * FROM shop.t WHERE a = -1";
    for (change, answer, count) in [
        ("box.space.t:replace{5, -1, 'x'}", "5,-1,x", 1),
        (
            "box.space.t:format{{'id', 'unsigned'}, {'a', 'integer'}}",
            "5,-1",
            2000,
        ),
    ] {
        fixture.tarantool.eval(change);
        db.run("FLUSH");
        assert_eq!(
            (&*text(&mut db, query), reads(&database, &mut db, query)),
            (answer, count)
        );
    }
    assert!(
        text(&mut db, "SELECT error FROM system.indexes").contains("index \"shop.ab\" has stopped")
    );
    fixture.tarantool.eval("box.space.t:drop()");
    db.execute_script("FLUSH; DROP SOURCE shop").unwrap();
    assert_eq!(text(&mut db, "SELECT * FROM system.indexes"), "");
}

#[test]
fn an_index_serves_more_rows_than_a_lookup_can_sort() {
    let (database, mut db) = database(
        "CREATE TABLE t (id TEXT PRIMARY KEY, a INTEGER); CREATE INDEX ON t (a);
        INSERT INTO t SELECT n || repeat('x', 20000), n / 500 FROM generate_series(0, 1099) n",
    );
    let query = "SELECT count(*) FROM t WHERE a <= 1";
    // Each of these rows then has two entries in the range.
    for change in ["BEGIN", "UPDATE t SET a = -1 WHERE a = 0", "COMMIT"] {
        db.run(change);
        assert_eq!(
            (&*text(&mut db, query), reads(&database, &mut db, query)),
            ("1000", 1000)
        );
    }
}

#[test]
fn the_primary_key_of_a_space_finds_its_rows() {
    let rows = "space('t', 'id unsigned, a integer, b string')
        box.atomic(function() for n = 0, 299 do box.space.t:insert{n, -n, 'b' .. n} end end)";
    let Some(mut fixture) = Fixture::start(rows) else {
        return;
    };
    fixture.close();
    let database = Database::open(fixture.data.path()).unwrap();
    let mut db = database.connect();
    let by_others = "box.space.t.index.primary:alter{parts = {{3, 'string'}, {2, 'integer'}}}";
    let strict = "box.space.t:format{{'id', 'unsigned'}, {'a', 'integer'}, {'b', 'string'}}";
    let any_case =
        "box.space.t.index.primary:alter{parts = {{3, 'string', collation = 'unicode_ci'}}}";
    for (change, condition, answer, count) in [
        ("", "id = 200", "200", 1),
        ("box.space.t:delete(8)", "id IN (7, 8, 1000)", "7", 1),
        (strict, "id > 298", "299", 299),
        (by_others, "b = 'b200' AND a = -200", "200", 1),
        ("", "b = 'b200'", "200", 299),
        ("", "id = 200", "200", 299),
        (any_case, "b = 'b200'", "200", 299),
    ] {
        fixture.tarantool.eval(change);
        db.run("FLUSH");
        let query = format!("SELECT id FROM shop.t WHERE {condition}");
        assert_eq!(
            (&*text(&mut db, &query), reads(&database, &mut db, &query)),
            (answer, count),
            "{query}"
        );
    }
}
