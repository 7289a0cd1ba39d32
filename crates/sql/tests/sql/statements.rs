use sluicedb_catalog::{Ddl, Mode, ObjectKind};
use sluicedb_sql::{CreateView, Error, Name, Statement, parse};

fn name(namespace: Option<&str>, name: &str) -> Name {
    Name {
        namespace: namespace.map(str::to_owned),
        name: name.to_owned(),
    }
}

#[test]
fn sources() {
    let sql = r"create source if not exists Shop with (Dir = 'a''\b', n = 5, e = E'\t', on_ = TRUE, q = $$'$$);";
    let Statement::CreateSource {
        name,
        if_not_exists,
        options,
        ..
    } = parse(sql).unwrap()
    else {
        panic!("another statement");
    };
    assert_eq!((&*name, if_not_exists), ("shop", true));
    let options: Vec<_> = options
        .iter()
        .map(|(key, value)| (&**key, &**value))
        .collect();
    assert_eq!(
        options,
        [
            ("dir", r"a'\b"),
            ("e", "\t"),
            ("n", "5"),
            ("on_", "true"),
            ("q", "'")
        ]
    );

    let altered = parse(r#"ALTER SOURCE "Shop" SET (dir = 'x')"#).unwrap();
    assert!(
        matches!(altered, Statement::AlterSource { name, options } if name == "Shop" && options["dir"] == "x")
    );
}

#[test]
fn views_drops_and_flush() {
    let sql = "CREATE MATERIALIZED VIEW IF NOT EXISTS R.\"V\" (a) WITH (mode = 'deferred') AS SELECT x FROM t WITH DATA";
    assert!(
        matches!(parse(sql).unwrap(), Statement::CreateView(CreateView { name: view, if_not_exists: true, or_replace: false, mode: Some(Mode::Deferred), query, text })
        if view == name(Some("r"), "V") && query.to_string() == "SELECT x FROM t" && text == "SELECT x FROM t")
    );
    assert!(
        matches!(parse("DROP MATERIALIZED VIEW IF EXISTS a, b.c CASCADE").unwrap(),
        Statement::Ddl { ddl: Ddl::Drop { kind: ObjectKind::View, names, if_exists: true, cascade: true }, .. }
        if names == [name(None, "a"), name(Some("b"), "c")])
    );
    assert!(matches!(parse("DROP SOURCE s RESTRICT").unwrap(),
        Statement::Ddl { ddl: Ddl::Drop { kind: ObjectKind::Source, names, if_exists: false, cascade: false }, .. }
        if names == [name(None, "s")]));
    assert!(matches!(
        parse("/* now */ flush; -- done").unwrap(),
        Statement::Flush
    ));
}

#[test]
fn other_statements_are_refused_by_name() {
    for (sql, feature) in [
        (
            "MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE",
            "MERGE",
        ),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", "SERIALIZABLE"),
        ("COMMIT AND CHAIN", "AND CHAIN"),
        ("CREATE TABLE t (x int UNIQUE)", "UNIQUE"),
        (
            "CREATE TABLE t (x int, CONSTRAINT c CHECK (x > 0))",
            "CHECK",
        ),
        ("CREATE TABLE t (x int REFERENCES u)", "REFERENCES"),
        ("CREATE TABLE t (x int[][])", "the type INT[][]"),
        ("ALTER TABLE t DROP COLUMN x", "ALTER … DROP"),
        ("GRANT SELECT ON t TO PUBLIC", "a grant to PUBLIC"),
        ("CREATE USER a CREATEDB", "CREATEDB"),
        (
            "WITH d AS (DELETE FROM t RETURNING x) SELECT * FROM d",
            "DELETE inside another statement",
        ),
        (
            "WITH d AS (DELETE FROM t RETURNING x) INSERT INTO t SELECT * FROM d",
            "DELETE inside another statement",
        ),
        ("CREATE TABLE t AS SELECT 1", "CREATE TABLE … AS"),
        (
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'f'",
            "CREATE EXTERNAL TABLE",
        ),
        (
            "CREATE OR REPLACE TABLE t (x int)",
            "CREATE OR REPLACE TABLE",
        ),
        ("CREATE TEMP VIEW v AS SELECT 1", "CREATE TEMP VIEW"),
        (
            "CREATE VIEW v AS SELECT 1 WITH CHECK OPTION",
            "WITH CHECK OPTION",
        ),
        ("CREATE UNIQUE INDEX ON t (x)", "CREATE UNIQUE INDEX"),
        ("CREATE INDEX ON t (lower(x))", "an index on an expression"),
        ("CREATE INDEX ON t (x) WHERE x > 0", "a partial index"),
        (
            "CREATE INDEX ON t USING gin (x)",
            "an index method other than btree or hash",
        ),
        ("COPY t TO PROGRAM 'cat'", "PROGRAM"),
        ("SET ROLE ada", "ROLE"),
        ("FETCH BACKWARD 1 FROM c", "BACKWARD"),
        ("EXPLAIN SELECT 1", "EXPLAIN"),
        ("SELECT 1 INTO t", "SELECT INTO"),
        (
            "CREATE MATERIALIZED VIEW v AS SELECT x FROM t WITH NO DATA",
            "WITH NO DATA",
        ),
        (
            "CREATE SOURCE s (x int NOT NULL) WITH (a = 'b')",
            "NOT NULL in a source",
        ),
    ] {
        let error = parse(sql).unwrap_err();
        assert!(
            matches!(error, Error::Unsupported { .. }),
            "{sql}: {error:?}"
        );
        assert!(
            error
                .to_string()
                .starts_with(&format!("{feature} is not supported")),
            "{error}"
        );
    }
}

#[test]
fn errors_point_at_their_place() {
    for (sql, position, message) in [
        ("SELEC 1", (1, 1), "found SELEC"),
        ("", (1, 1), "found the end of the statement"),
        (
            "SELECT 'é',\n  1 +",
            (2, 6),
            "found the end of the statement",
        ),
        ("SELECT 'é', )", (1, 13), "expected an expression, found )"),
        ("SELECT\n 'open", (2, 2), "unterminated string"),
        ("SELECT 1; SELECT 2", (1, 11), "only one statement"),
        (
            "CREATE TABLE t (a int PRIMARY KEY, PRIMARY KEY (a))",
            (1, 36),
            "only one primary key",
        ),
        (
            "CREATE TABLE t (a text GENERATED ALWAYS AS IDENTITY)",
            (1, 17),
            "must be SMALLINT",
        ),
        (
            "CREATE RING BUFFER r (a int) WITH (capacity = 0)",
            (1, 30),
            "at least 1",
        ),
        ("SUBSCRIBE TO t AFTER x", (1, 22), "expected a version"),
        ("FLUSH TABLES", (1, 7), "expected the end of the statement"),
        (
            "CREATE SOURCE s WITH (a = b)",
            (1, 27),
            "a value in single quotes",
        ),
        ("CREATE SOURCE WITH (a = 'b')", (1, 15), "expected a name"),
        (
            "CREATE SOURCE s WITH (a = 'b', A = 'c')",
            (1, 32),
            "option \"a\" is given more than once",
        ),
        (
            "CREATE MATERIALIZED VIEW v WITH (x = 1) AS SELECT 1",
            (1, 33),
            "unknown option \"x\"",
        ),
    ] {
        let error = parse(sql).unwrap_err();
        assert_eq!(error.position(), Some(position), "{sql}: {error}");
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
fn a_default_is_kept_as_it_was_written() {
    let default = r"'é\''''' || 'b'";
    let sql =
        format!("CREATE TABLE t (é text\n DEFAULT {default} -- why\n NOT NULL, n int DEFAULT -1)");
    let Statement::Ddl {
        ddl: Ddl::CreateTable(table),
        ..
    } = parse(&sql).unwrap()
    else {
        panic!("another statement");
    };
    let rules: Vec<_> = table
        .columns
        .iter()
        .map(|own| (own.rules.default.as_deref(), own.rules.not_null))
        .collect();
    assert_eq!(rules, [(Some(default), true), (Some("-1"), false)]);
}

#[test]
fn a_misplaced_password_is_in_no_message() {
    for sql in [
        "CREATE USER a PASSWORD hunter2",
        "CREATE USER a 'hunter2'",
        "ALTER USER a PASSWORD 'x' 'hunter2'",
    ] {
        let error = parse(sql).unwrap_err().to_string();
        assert!(
            error.contains("PASSWORD and a text") && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert!(
        !format!("{:?}", parse("CREATE USER a PASSWORD 'hunter2'").unwrap()).contains("hunter2")
    );
}
