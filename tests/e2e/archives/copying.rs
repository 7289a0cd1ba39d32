use std::fs;

use sluicedb::ErrorKind;

use super::on_server;
use crate::support::Session;
use crate::support::sql::{Reference, assert_refused, database, text};

#[test]
fn an_export_crosses_backends_and_comes_back_equal() {
    let Some(reference) = Reference::start() else {
        return;
    };
    let (dir, (_database, mut sql)) = (tempfile::tempdir().unwrap(), database(""));
    sql.set_base_dir(dir.path());
    let backends = [
        "backend = 'parquet'".to_owned(),
        on_server(&reference.server.url()),
    ];
    for (name, backend) in [
        ("a", &backends[0]),
        ("b", &backends[1]),
        ("c", &backends[0]),
    ] {
        sql.execute_script(&format!(
            "CREATE ARCHIVE {name} (v DOUBLE PRECISION, n BIGINT NOT NULL, t TEXT, half DOUBLE PRECISION GENERATED ALWAYS AS (v / 2)) WITH ({backend});
             CREATE ROLLUP {name}_hours ON {name} (sum(n), last(t), twavg(half)) WITH (bucket = '1 hour', look_back = '1 hour')"
        )).unwrap();
    }
    sql.run("INSERT INTO a SELECT TIMESTAMPTZ '1969-12-31 22:00' + n * INTERVAL '1.000001 seconds', 'é' || n % 5, n / 7.0::float8, 9223372036854775807 - n, nullif(chr(n % 50 + 1), '!') FROM generate_series(1, 9000) n");
    sql.run("INSERT INTO a VALUES ('2000-01-01', 'odd', 'NaN', 0), ('2000-01-02', 'odd', '-Infinity', 0), ('2000-01-03', 'odd', '-0', 0)");
    for suffix in ["_hours", ""] {
        for (from, to) in [("a", "b"), ("b", "c")] {
            let rows = sql
                .execute(format!("COPY {from}{suffix} TO '{from}.ndjson'"))
                .unwrap()
                .row_count();
            assert_eq!(
                sql.execute(format!("COPY {to}{suffix} FROM '{from}.ndjson'"))
                    .unwrap()
                    .row_count(),
                rows
            );
        }
        sql.run(&format!("COPY c{suffix} TO 'c.ndjson'"));
        let [a, b, c] = ["a", "b", "c"]
            .map(|own| fs::read_to_string(dir.path().join(format!("{own}.ndjson"))).unwrap());
        assert!(
            a.lines().count() > 20
                && a.lines().skip(1).eq(b.lines().skip(1))
                && a.lines().skip(1).eq(c.lines().skip(1))
        );
    }
    sql.run("INSERT INTO c VALUES ('2000-01-01', 'odd', 0, 5)");
    let mended = "SELECT sum(n_sum) FROM c_hours WHERE entity = 'odd'";
    assert_eq!(text(&mut sql, mended), "0");
    sql.run("ALTER ROLLUP c_hours UNFREEZE");
    assert_eq!(text(&mut sql, mended), "5");
}

#[test]
fn copy_takes_a_window_and_a_mode_and_says_what_is_wrong() {
    let (_database, mut sql) = database(
        "CREATE ARCHIVE m (v INT); INSERT INTO m VALUES ('2026-01-01', 'a', 1), ('2026-01-02', 'a', 2), ('2026-01-03', 'a', 3)",
    );
    let dir = tempfile::tempdir().unwrap();
    sql.set_base_dir(dir.path());
    sql.run("COPY m TO 'out' WITH (from = '2026-01-02', to = '2026-02-01')");
    sql.run("INSERT INTO m SELECT ts, entity, 0 FROM m");
    for (options, values) in [("", "0; 0; 0"), ("WITH (mode = 'upsert')", "0; 2; 3")] {
        sql.run(&format!("COPY m FROM 'out' {options}"));
        assert_eq!(text(&mut sql, "SELECT v FROM m ORDER BY ts"), values);
    }
    let whole = fs::read_to_string(dir.path().join("out")).unwrap();
    fs::write(
        dir.path().join("short"),
        whole.trim_end().rsplit_once('\n').unwrap().0,
    )
    .unwrap();
    let outcome = sql.execute("COPY m FROM 'short'").unwrap();
    assert!(outcome.done().unwrap().warnings()[0].contains("announces 2 rows and has 1"));
    fs::write(dir.path().join("bad"), whole.replace(":3}", ":3.5}")).unwrap();
    assert_refused(
        &mut sql,
        "COPY m FROM 'bad'",
        ErrorKind::Constraint,
        "bad: the row at index 1: \"v\" must be of type integer, unlike 3.5 (line 3)",
    );
    assert_refused(
        &mut sql,
        "COPY m FROM 'none'",
        ErrorKind::Execution,
        "none: No such file",
    );
    assert_refused(
        &mut sql,
        "COPY m TO 'none/out'",
        ErrorKind::Execution,
        "none/out: ",
    );
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 3);
}

#[test]
fn an_import_keeps_to_the_declared_types() {
    let dir = tempfile::tempdir().unwrap();
    for (wide, narrow, value) in [
        ("TEXT", "VARCHAR(2)", "'abc'"),
        ("INTEGER", "SMALLINT", "32768"),
        ("DOUBLE PRECISION", "REAL", "'1e39'"),
        ("DOUBLE PRECISION", "REAL", "'1e-50'"),
        ("TIMESTAMPTZ", "DATE", "'2026-01-01 01:00'"),
    ] {
        let (_database, mut sql) = database(&format!(
            "CREATE ARCHIVE a (v {wide}); CREATE ARCHIVE b (v {narrow}); INSERT INTO a VALUES (now(), 'a', NULL), (now(), 'b', {value})"
        ));
        sql.set_base_dir(dir.path());
        sql.run("COPY a TO 'out'");
        assert_refused(
            &mut sql,
            "COPY b FROM 'out'",
            ErrorKind::Constraint,
            "index 1: \"v\"",
        );
    }
}
