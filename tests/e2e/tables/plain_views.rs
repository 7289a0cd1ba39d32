//! Ordinary views: names for queries.

use sluicedb::ErrorKind::{Invalid, Stopped};

use super::{MODES, Reference, assert_refused, database, next_changes, open, sorted, text};
use crate::support::Session;
use crate::support::fixture::Fixture;

const TABLE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT); INSERT INTO t VALUES (1, 10), (2, 20), (3, NULL)";

#[test]
fn views_answer_and_are_refused_as_in_postgresql() {
    let Some(mut reference) = Reference::start() else {
        return;
    };
    let (_database, mut db) = database("");
    let statements = [
        "CREATE VIEW v (key) AS SELECT * FROM t WHERE n > 0",
        "CREATE VIEW w AS WITH t AS (SELECT key, 'it''s' AS s FROM v) SELECT * FROM t ORDER BY key DESC LIMIT 1",
        "SELECT * FROM v JOIN w USING (key)",
        "WITH t AS (SELECT 7 AS id, 7 AS n), v AS (SELECT 8 AS key) SELECT * FROM w",
        "SELECT id, (SELECT count(*) FROM v WHERE key < id) FROM t",
        "ALTER TABLE t ADD m INTEGER",
        "ALTER TABLE t RENAME n TO o",
        "ALTER TABLE t RENAME m TO n",
        "ALTER TABLE t RENAME TO u",
        "SELECT * FROM v",
        "CREATE VIEW v AS SELECT 1",
        "CREATE VIEW twice AS SELECT id, id FROM u",
        "CREATE VIEW long (a, b) AS SELECT id FROM u",
        "CREATE OR REPLACE VIEW u AS SELECT 1",
        "CREATE OR REPLACE VIEW v AS SELECT id AS key FROM u",
        "CREATE OR REPLACE VIEW v AS SELECT id, o AS n FROM u",
        "CREATE OR REPLACE VIEW v AS SELECT id AS key, 'x'::text AS n FROM u",
        "CREATE OR REPLACE VIEW v AS SELECT id AS key, o AS n, 5 AS s FROM u",
        "SELECT * FROM v",
        "SELECT * FROM w",
        "ALTER VIEW v RENAME TO x",
        "INSERT INTO u SELECT key + 10, key FROM w",
        "SELECT * FROM w",
        "TRUNCATE u",
        "INSERT INTO u VALUES (4, 4)",
        "SELECT * FROM x, w",
        "DROP TABLE u",
        "DROP VIEW x",
        "DROP TABLE w",
        "DROP MATERIALIZED VIEW w",
        "DROP VIEW u",
        "DROP VIEW IF EXISTS nothing",
        "DROP TABLE u CASCADE",
        "SELECT * FROM w",
        "CREATE VIEW w AS VALUES (1, NULL)",
        "SELECT * FROM w",
    ];
    for statement in TABLE.split("; ").chain(statements) {
        let ours = db.execute(statement).and_then(|outcome| match outcome {
            sluicedb::Outcome::Rows(rows) => rows.into_text().map(sorted),
            _ => Ok(Vec::new()),
        });
        let theirs = reference.run(statement).map(|(rows, _)| rows);
        assert_eq!(
            ours.as_ref().ok(),
            theirs.as_ref().ok(),
            "{statement}: {ours:?}"
        );
    }
}

#[test]
fn materialized_views_and_subscriptions_read_them() {
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        open(dir.path()).execute_script(&format!(
            "{TABLE}; CREATE VIEW big AS SELECT n FROM t WHERE n > 10;
             CREATE MATERIALIZED VIEW total WITH (mode = '{mode}') AS SELECT sum(n)::BIGINT AS n, 1 AS one FROM big;
             CREATE VIEW shown AS SELECT n FROM total"
        )).unwrap();
        let mut db = open(dir.path());
        let mut changes = db.subscribe("SUBSCRIBE TO shown").unwrap();
        assert_eq!(next_changes(&mut changes), [(20, 1)]);
        db.run("INSERT INTO t VALUES (4, 40)");
        assert_eq!(next_changes(&mut changes), [(20, -1), (60, 1)]);
        db.run("VERIFY total");
        for (statement, part) in [
            (
                "CREATE OR REPLACE VIEW big AS SELECT n FROM t",
                "materialized view \"total\"",
            ),
            (
                "CREATE OR REPLACE VIEW shown AS SELECT n FROM shown",
                "depend on itself",
            ),
            (
                "CREATE OR REPLACE MATERIALIZED VIEW total AS SELECT n, 1 AS one FROM shown",
                "depend on itself",
            ),
            (
                "CREATE OR REPLACE MATERIALIZED VIEW total AS SELECT 1 AS one FROM t",
                "view \"shown\" uses it",
            ),
            ("DROP VIEW big", "these views depend on it: total, shown"),
            (
                "CREATE VIEW p AS SELECT n FROM t WHERE n = $1",
                "parameters",
            ),
            ("INSERT INTO big VALUES (1)", "read-only"),
        ] {
            assert_refused(&mut db, statement, Invalid, part);
        }
        db.run("DROP VIEW big CASCADE");
        assert_eq!(text(&mut db, "SELECT count(*) FROM system.views"), "0");
    }
}

#[test]
fn they_are_listed_granted_and_rolled_back() {
    let (_database, mut db) = database(&format!(
        "{TABLE}; CREATE SCHEMA s; CREATE VIEW s.v AS SELECT id, n::TEXT FROM t; CREATE USER ada;
         CREATE VIEW IF NOT EXISTS s.v AS SELECT nothing; GRANT SELECT ON s.v TO ada;
         CREATE VIEW listed AS SELECT name, mode, definition FROM system.views WHERE namespace <> 'public';
         BEGIN; DROP VIEW s.v; CREATE VIEW s.w AS SELECT 1; SELECT * FROM s.w; ROLLBACK; ALTER SCHEMA s RENAME TO r"
    ));
    assert_eq!(
        text(&mut db, "SELECT * FROM listed"),
        "v,ordinary,CREATE VIEW s.v AS SELECT id, n::TEXT FROM t"
    );
    assert_eq!(
        text(
            &mut db,
            "SELECT name, type FROM system.columns WHERE relation = 'v'"
        ),
        "id,BIGINT; n,TEXT"
    );
    assert_eq!(text(&mut db, "SELECT name FROM system.tables"), "t");
    assert_eq!(
        text(&mut db, "SELECT * FROM system.privileges"),
        "ada,r,v,SELECT"
    );
    assert_refused(&mut db, "DROP SCHEMA r", Invalid, "r.v");
    db.run("DROP SCHEMA r CASCADE");
    assert_eq!(text(&mut db, "SELECT count(*) FROM system.privileges"), "0");
}

#[test]
fn a_column_that_a_source_changes_fails_only_those_who_use_it() {
    let Some(mut db) =
        Fixture::start("space('t', 'id unsigned, n unsigned') box.space.t:insert{1, 5}")
    else {
        return;
    };
    db.run("CREATE VIEW v AS SELECT * FROM shop.t");
    db.write("box.space.t:format{{'id', 'unsigned'}}");
    assert_eq!(db.rows("SELECT id FROM v"), ["1"]);
    for prefix in ["", "CREATE MATERIALIZED VIEW m AS", "SUBSCRIBE"] {
        let error = db.fails(
            &format!("{prefix} SELECT n FROM v"),
            &["column \"n\" of shop.t"],
        );
        assert_eq!(error.kind(), Stopped);
    }
    db.fails("DROP SOURCE shop", &["these views depend on it: v"]);
}
