//! The tables that describe the database.

use sluicedb::{Connection, Database};

fn rows(connection: &mut Connection, query: &str) -> Vec<String> {
    let rows: Vec<Vec<Option<String>>> = connection.query_as(query, ()).unwrap();
    let line = |row: Vec<Option<String>>| {
        let values: Vec<_> = row.into_iter().map(Option::unwrap_or_default).collect();
        values.join("|")
    };
    let mut lines: Vec<_> = rows.into_iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn system_tables_describe_definitions_as_the_transaction_sees_them() {
    let database = Database::in_memory().unwrap();
    let db = &mut database.connect();
    db.execute_script(
        "BEGIN;
         CREATE SCHEMA s;
         CREATE TABLE s.t (a VARCHAR(5) DEFAULT 'x', b INTEGER GENERATED ALWAYS AS IDENTITY,
             c DATE, PRIMARY KEY (b, a));
         CREATE RING BUFFER r (n INTEGER) WITH (capacity = 2);
         CREATE SERIES e (ts TIMESTAMP) WITH (key = 'ts');
         CREATE DICTIONARY d FOR TEXT;
         CREATE MATERIALIZED VIEW v WITH (mode = 'transactional') AS SELECT a FROM s.t;
         CREATE MATERIALIZED VIEW s.w AS SELECT a FROM s.t;
         CREATE USER ada PASSWORD 'secret';
         CREATE ROLE readers;
         GRANT readers TO ada;
         GRANT USAGE ON SCHEMA s TO readers;
         GRANT SELECT, INSERT ON s.t TO ada",
    )
    .unwrap();
    assert_eq!(
        rows(
            &mut database.connect(),
            "SELECT count(*) FROM system.tables"
        ),
        ["0"]
    );
    for _ in ["inside the transaction", "after it"] {
        let schemas = ["public|schema", "system|system", "s|schema"];
        assert_eq!(rows(db, "SELECT * FROM system.schemas"), schemas);
        assert_eq!(
            rows(db, "SELECT * FROM system.tables"),
            [
                "public|d|dictionary|",
                "public|e|series|",
                "public|r|ring buffer|",
                "s|t|table|"
            ]
        );
        assert_eq!(
            rows(db, "SELECT namespace, name, mode, error FROM system.views"),
            ["public|v|transactional|", "s|w|deferred|"]
        );
        assert_eq!(
            rows(db, "SELECT * FROM system.columns WHERE relation = 't'"),
            [
                "s|t|1|a|VARCHAR(5)|false|'x'|2",
                "s|t|2|b|INTEGER|false|GENERATED ALWAYS AS IDENTITY|1",
                "s|t|3|c|DATE|true||",
            ]
        );
        assert_eq!(
            rows(db, "SELECT * FROM system.identities"),
            ["ada|true|false|true", "root|true|true|false"]
        );
        assert_eq!(rows(db, "SELECT * FROM system.roles"), ["readers"]);
        assert_eq!(
            rows(db, "SELECT * FROM system.granted_roles"),
            ["ada|readers"]
        );
        assert_eq!(
            rows(db, "SELECT * FROM system.privileges"),
            ["ada|s|t|INSERT", "ada|s|t|SELECT", "readers|s||USAGE"]
        );
        db.execute("COMMIT").unwrap();
    }
    let statement = db.prepare("ALTER USER ada PASSWORD 'secret'").unwrap();
    assert!(!format!("{statement:?}").contains("secret"));
}
