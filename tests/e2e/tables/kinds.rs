//! Ring buffers, series and dictionaries.

use sluicedb::ErrorKind::{Conflict, Constraint, Invalid};

use super::{assert_refused, database, text};
use crate::support::Session;

#[test]
fn a_ring_buffer_keeps_the_newest_rows_of_each_partition() {
    let (database, mut db) = database(
        "CREATE RING BUFFER r (host TEXT, n INTEGER) WITH (capacity = 2, partition_by = 'Host');
         CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT sum(n) AS n FROM r;
         CREATE MATERIALIZED VIEW later AS SELECT sum(n) AS n FROM r;
         INSERT INTO r VALUES ('a', 1), ('b', 2), ('a', 3), ('a', 4), (NULL, 5), ('a', 6)",
    );
    let db = &mut db;
    assert_eq!(text(db, "SELECT * FROM r"), "a,4; a,6; b,2; -,5");
    db.run("DELETE FROM r WHERE n = 6");
    db.run("INSERT INTO r VALUES ('a', 7)");
    assert_eq!(text(db, "SELECT n FROM r WHERE host = 'a'"), "4; 7");
    // A row that moves keeps its age, and is the next to go.
    db.run("UPDATE r SET host = 'a' WHERE host = 'b'");
    assert_eq!(text(db, "SELECT n FROM r WHERE host = 'a'"), "2; 7");
    db.run("INSERT INTO r VALUES ('a', 8)");
    assert_eq!(text(db, "SELECT * FROM r"), "a,7; a,8; -,5");
    assert_eq!(text(db, "SELECT * FROM now, later"), "20,20");

    db.execute_script("BEGIN; INSERT INTO r VALUES (NULL, 9)")
        .unwrap();
    database.connect().run("INSERT INTO r VALUES (NULL, 10)");
    assert_refused(db, "COMMIT", Conflict, "\"r\"");
    db.execute_script("TRUNCATE r; INSERT INTO r SELECT 'a', * FROM generate_series(1, 9)")
        .unwrap();
    assert_eq!(text(db, "SELECT n FROM r"), "8; 9");
}

#[test]
fn a_series_is_read_newest_first_and_fills_in_its_key() {
    let (_database, mut db) = database(
        "CREATE SERIES ticks (at BIGINT, v TEXT) WITH (key = 'at');
         INSERT INTO ticks (v) VALUES ('first');
         INSERT INTO ticks VALUES (-5, 'early'), (7, 'a'), (7, 'b'), (NULL, 'next');
         CREATE SERIES times (ts TIMESTAMP) WITH (key = 'ts', precision = 's');
         INSERT INTO times VALUES ('1969-12-31 23:59:58.9'), ('2024-01-01 10:00:00.999'), (NULL)",
    );
    let db = &mut db;
    assert_eq!(
        text(db, "SELECT * FROM ticks"),
        "8,next; 7,b; 7,a; 1,first; -5,early"
    );
    assert_eq!(
        text(db, "SELECT v FROM ticks WHERE at > -5 AND at <= 7"),
        "b; a; first"
    );
    db.run("UPDATE ticks SET at = 0 WHERE v = 'next'");
    assert_eq!(text(db, "SELECT at FROM ticks"), "7; 7; 1; 0; -5");
    assert_refused(db, "UPDATE ticks SET at = NULL", Constraint, "not-null");
    assert_eq!(
        text(db, "SELECT ts FROM times WHERE ts < '2025-01-01'"),
        "2024-01-01 10:00:00; 1969-12-31 23:59:58"
    );
    assert_eq!(
        text(
            db,
            "SELECT count(*) FROM times WHERE ts > now() - INTERVAL '1 hour'"
        ),
        "1"
    );
    assert_refused(
        db,
        "CREATE SERIES s (a TEXT) WITH (key = 'a')",
        Invalid,
        "an integer or a timestamp",
    );
    assert_refused(
        db,
        "CREATE SERIES s (a INTEGER)",
        Invalid,
        "needs WITH (key",
    );
}

#[test]
fn a_dictionary_numbers_values_and_guards_those_in_use() {
    let (database, mut db) = database(
        "CREATE DICTIONARY d FOR TEXT AS SMALLINT;
         CREATE TABLE t (id INTEGER PRIMARY KEY, color TEXT DICTIONARY d);
         CREATE MATERIALIZED VIEW v AS SELECT color, count(*) AS n FROM t GROUP BY color;
         INSERT INTO t VALUES (1, 'red'), (2, 'blue'), (3, 'red'), (4, NULL)",
    );
    let db = &mut db;
    assert_eq!(
        text(
            db,
            "INSERT INTO d VALUES ('blue'), ('green'), ('teal') RETURNING id"
        ),
        "2; 3; 4"
    );
    db.run("UPDATE t SET color = 'pink' WHERE id = 2");
    assert_eq!(text(db, "SELECT * FROM t"), "1,red; 2,pink; 3,red; 4,-");
    assert_eq!(text(db, "SELECT * FROM v ORDER BY 1"), "pink,1; red,2; -,1");
    assert_refused(db, "DELETE FROM d WHERE id = 1", Constraint, "is in use");
    assert_refused(
        db,
        "UPDATE d SET value = 'red' WHERE id = 2",
        Constraint,
        "already exists",
    );
    assert_refused(db, "INSERT INTO d VALUES (NULL)", Constraint, "not-null");
    assert_refused(
        db,
        "DROP DICTIONARY d CASCADE",
        Invalid,
        "column \"color\" of \"t\" is bound",
    );
    assert_refused(
        db,
        "CREATE TABLE u (n INTEGER DICTIONARY d)",
        Invalid,
        "holds TEXT",
    );
    db.execute_script("UPDATE d SET value = 'navy' WHERE id = 2; INSERT INTO d VALUES ('blue')")
        .unwrap();
    assert_eq!(
        text(db, "SELECT * FROM d"),
        "1,red; 2,navy; 3,green; 4,teal; 5,pink; 6,blue"
    );

    // Whichever commits first, no row is left with an id that is gone.
    for [first, second] in [
        [
            "DELETE FROM d WHERE value = 'green'",
            "INSERT INTO t VALUES (5, 'green')",
        ],
        [
            "INSERT INTO t VALUES (6, 'teal')",
            "DELETE FROM d WHERE value = 'teal'",
        ],
    ] {
        db.run("BEGIN");
        db.run(first);
        database.connect().run(second);
        assert_refused(db, "COMMIT", Conflict, "run it again");
    }
    assert_eq!(text(db, "SELECT * FROM t WHERE id > 4"), "5,green");
    db.execute_script("BEGIN; INSERT INTO t VALUES (7); ALTER TABLE t ADD trim TEXT DEFAULT 'gold' DICTIONARY d; COMMIT").unwrap();
    assert_eq!(
        text(db, "SELECT count(*) FROM t JOIN d ON d.value = t.trim"),
        "6"
    );
    let many = "INSERT INTO d SELECT 'v' || n FROM generate_series(1, 33000) AS g(n)";
    assert_refused(db, many, Constraint, "32768 is out of range for SMALLINT");
}
