//! Changes of definition beside views and other transactions, and the limits on a table.

use sluicedb::Database;
use sluicedb::ErrorKind::{Conflict, Constraint, Invalid, TooLarge};

use super::{assert_refused, database, text};
use crate::support::Session;

const SHOP: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER);
    INSERT INTO t VALUES (1, 10);
    CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT sum(n) AS n FROM t;
    CREATE MATERIALIZED VIEW later AS SELECT sum(n) AS n FROM t";

#[test]
fn views_go_on_through_renames_and_added_columns() {
    let (_database, mut db) = database(SHOP);
    db.execute_script(
        "ALTER TABLE t RENAME n TO amount; ALTER TABLE t ADD n INTEGER DEFAULT 3; ALTER TABLE t RENAME TO u;
         ALTER MATERIALIZED VIEW later RENAME TO soon;
         BEGIN;
         INSERT INTO u VALUES (2, 5, 4);
         CREATE MATERIALIZED VIEW added AS SELECT sum(n) FROM u;
         CREATE MATERIALIZED VIEW above AS SELECT * FROM added;
         UPDATE u SET amount = 20 WHERE id = 1;
         COMMIT",
    )
    .unwrap();
    assert_eq!(text(&mut db, "SELECT * FROM now, soon, above"), "25,25,7");
    db.run("DELETE FROM u WHERE id = 1");
    assert_eq!(text(&mut db, "SELECT * FROM now, soon, above"), "5,5,4");
    assert_refused(
        &mut db,
        "DROP TABLE u",
        Invalid,
        "now, soon, added, above; use CASCADE",
    );
    assert_refused(
        &mut db,
        "DROP TABLE now",
        Invalid,
        "is a materialized view, not a table",
    );
    assert_refused(&mut db, "DELETE FROM now", Invalid, "read-only");
    db.run("DROP TABLE u CASCADE");
    assert_eq!(text(&mut db, "SELECT count(*) FROM system.views"), "0");
}

#[test]
fn a_transaction_loses_to_a_change_of_what_it_relied_on() {
    for (own, other) in [
        ("INSERT INTO t VALUES (2, 1)", "ALTER TABLE t ADD m INTEGER"),
        ("INSERT INTO t VALUES (2, 1)", "DROP TABLE t CASCADE"),
        ("INSERT INTO empty VALUES (2)", "TRUNCATE empty"),
        ("TRUNCATE empty", "INSERT INTO empty VALUES (2)"),
        ("TRUNCATE t", "INSERT INTO t VALUES (2, 1)"),
        ("UPDATE t SET n = 11", "UPDATE t SET n = n"),
        ("CREATE TABLE u (a INTEGER)", "CREATE TABLE u (b TEXT)"),
        (
            "ALTER TABLE empty ADD m INTEGER NOT NULL",
            "INSERT INTO empty VALUES (1)",
        ),
    ] {
        let (database, mut db) = database(&format!(
            "{SHOP}; CREATE TABLE empty (a INTEGER); BEGIN; {own}"
        ));
        database.connect().run(other);
        assert_refused(&mut db, "COMMIT", Conflict, "run it again");
    }
}

#[test]
fn a_new_view_has_what_others_committed_while_it_was_being_defined() {
    let (database, mut db) = database(SHOP);
    db.execute_script(
        "BEGIN; CREATE MATERIALIZED VIEW v WITH (mode = 'transactional') AS SELECT count(*) FROM t",
    )
    .unwrap();
    database.connect().run("INSERT INTO t VALUES (2, 1)");
    assert_eq!(text(&mut db, "SELECT * FROM v"), "1");
    db.run("COMMIT");
    assert_eq!(text(&mut db, "SELECT * FROM v"), "2");
}

#[test]
fn keys_need_to_be_unique_only_at_the_end_of_an_update() {
    let (_database, mut db) = database(&format!(
        "{SHOP}; INSERT INTO t VALUES (2, 20), (3, 30); UPDATE t SET id = id + 1"
    ));
    assert_eq!(text(&mut db, "SELECT * FROM t"), "2,10; 3,20; 4,30");
    assert_refused(
        &mut db,
        "UPDATE t SET id = 3 WHERE id = 2",
        Constraint,
        "key (id)=(3) already exists",
    );
}

#[test]
fn limits_are_named() {
    let database = Database::builder().memory_limit(16 << 20).open().unwrap();
    let db = &mut database.connect();
    db.run("CREATE TABLE t (key TEXT PRIMARY KEY, body TEXT)");
    let error = db
        .execute_with("INSERT INTO t VALUES ($1)", ["k".repeat(40_000)])
        .unwrap_err();
    assert!(
        error.kind() == TooLarge && error.to_string().contains("the limit is 32000"),
        "{error}"
    );
    assert!(
        db.query_with("SELECT * FROM t WHERE key = $1", ["k".repeat(40_000)])
            .unwrap()
            .into_text()
            .unwrap()
            .is_empty()
    );
    let large = "INSERT INTO t SELECT n::TEXT, $1 FROM generate_series(1, 80) AS g(n)";
    let error = db.execute_with(large, ["x".repeat(1 << 20)]).unwrap_err();
    assert!(
        error.kind() == TooLarge && error.to_string().contains("64 MiB"),
        "{error}"
    );
    assert_eq!(text(db, "SELECT count(*) FROM t"), "0");
}

#[test]
fn grants_go_with_their_objects_and_grantees() {
    let (_database, mut db) = database(
        "CREATE TABLE t (a INTEGER); CREATE TABLE u (a INTEGER); CREATE USER ada; CREATE ROLE readers;
         GRANT readers TO ada; GRANT ALL ON t, u TO ada; GRANT SELECT ON t TO readers;
         REVOKE INSERT, UPDATE, TRUNCATE ON t FROM ada; DROP TABLE u; TRUNCATE t",
    );
    let (db, grants) = (
        &mut db,
        "SELECT grantee, relation, privilege FROM system.privileges ORDER BY 1, 3",
    );
    assert_eq!(
        text(db, grants),
        "ada,t,DELETE; ada,t,SELECT; readers,t,SELECT"
    );
    db.execute_script("DROP ROLE readers; ALTER USER ada RENAME TO eve")
        .unwrap();
    assert_eq!(text(db, grants), "eve,t,DELETE; eve,t,SELECT");
    assert_eq!(text(db, "SELECT * FROM system.granted_roles"), "");
    assert_refused(
        db,
        "CREATE ROLE eve",
        Invalid,
        "user \"eve\" already exists",
    );
    assert_refused(
        db,
        "GRANT USAGE ON t TO eve",
        Invalid,
        "USAGE is not a privilege on a table",
    );
    for statement in [
        "DROP USER root",
        "ALTER USER root NOLOGIN",
        "ALTER USER root RENAME TO r",
    ] {
        assert_refused(db, statement, Invalid, "\"root\"");
    }
}
