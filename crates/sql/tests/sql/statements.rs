use sluicedb_sql::{DropKind, Error, Name, Statement, parse};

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
        matches!(parse(sql).unwrap(), Statement::CreateView { name: view, if_not_exists: true, query }
        if view == name(Some("r"), "V") && query.to_string() == "SELECT x FROM t")
    );
    assert!(
        matches!(parse("DROP MATERIALIZED VIEW IF EXISTS a, b.c CASCADE").unwrap(),
        Statement::Drop { kind: DropKind::View, names, if_exists: true, cascade: true }
        if names == [name(None, "a"), name(Some("b"), "c")])
    );
    assert!(matches!(parse("DROP SOURCE s RESTRICT").unwrap(),
        Statement::Drop { kind: DropKind::Source, names, if_exists: false, cascade: false }
        if names == [name(None, "s")]));
    assert!(matches!(
        parse("/* now */ flush; -- done").unwrap(),
        Statement::Flush
    ));
}

#[test]
fn other_statements_are_refused_by_name() {
    for (sql, feature) in [
        ("INSERT INTO t VALUES (1)", "INSERT"),
        ("update t set x = 1", "UPDATE"),
        (
            "WITH d AS (DELETE FROM t RETURNING x) SELECT * FROM d",
            "DELETE",
        ),
        (
            "WITH d AS (SELECT 1) INSERT INTO t SELECT * FROM d",
            "INSERT",
        ),
        ("CREATE TABLE t (x int)", "CREATE TABLE"),
        (
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'f'",
            "CREATE EXTERNAL TABLE",
        ),
        (
            "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT 1",
            "CREATE OR REPLACE MATERIALIZED VIEW",
        ),
        ("CREATE VIEW v AS SELECT 1", "CREATE VIEW"),
        ("DROP TABLE t", "DROP TABLE"),
        ("COPY t TO 'f'", "COPY"),
        ("SET datafusion.execution.batch_size = 1", "SET"),
        ("EXPLAIN SELECT 1", "EXPLAIN"),
        ("SELECT 1 INTO t", "SELECT INTO"),
        (
            "CREATE MATERIALIZED VIEW v WITH (mode = 'transactional') AS SELECT 1",
            "mode = 'transactional'",
        ),
        (
            "CREATE MATERIALIZED VIEW v AS SELECT x FROM t WITH NO DATA",
            "WITH NO DATA",
        ),
        (
            "CREATE SOURCE s (x int) WITH (a = 'b')",
            "a column list in CREATE SOURCE",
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
