//! The three sinks.

use std::fs;

use sluicedb_harness::wait_until;

use super::folder::{Folder, changes, published, replay};
use super::upstream::upstream_with;
use crate::support::Session;
use crate::support::sql::{database, sorted};

const ORDERS: &str = "CREATE TABLE orders (id INT PRIMARY KEY, country TEXT, amount INT);
    INSERT INTO orders VALUES (1, 'AT', 10), (2, 'AT', 5), (3, 'JP', 7);
    CREATE MATERIALIZED VIEW revenue AS SELECT country, sum(amount) AS total FROM orders GROUP BY 1";
const TO_FILES: &str =
    "CREATE SINK out FROM revenue WITH (connector = 'file', path = '~/out', format = 'csv')";
const TYPES: &str = "CREATE TABLE t (id INT PRIMARY KEY, ok BOOLEAN, u BIGINT UNSIGNED, f DOUBLE PRECISION, n NUMERIC(6,2), s TEXT, j JSON,
        b BYTEA, g UUID, d DATE, tm TIME, ts TIMESTAMP, tz TIMESTAMPTZ, i INTERVAL, a TEXT[]);
    INSERT INTO t VALUES (1, true, 18446744073709551615, 'NaN', -1.5, E' =a,\"b\"\\n\\t\\\\N', '{\"k\": [1]}', '\\x00ff',
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '2026-03-04', '10:00', '2026-03-04 05:06:07.000008', '2026-03-04 05:06+02',
        '1 mon 2 days 00:00:00.000003', ARRAY['x y', NULL, '\"']);
    INSERT INTO t (id, s) VALUES (2, ''), (3, NULL)";

/// The changes after a version, as in `-1 AT,15; 1 AT,20`.
fn after(ours: &mut Folder, version: u64) -> String {
    ours.run("FLUSH");
    let later = changes(&ours.path("out"))
        .into_iter()
        .filter(|own| own.0 > version);
    later
        .map(|(_, diff, row)| format!("{diff} {row}"))
        .collect::<Vec<_>>()
        .join("; ")
}

#[test]
fn files_get_the_rows_and_then_each_net_change() {
    let mut ours = Folder::new();
    ours.run(ORDERS);
    ours.run(TO_FILES);
    let first = fs::read_to_string(ours.path("out/out-00000000000000000001.csv")).unwrap();
    assert!(
        first.starts_with("sluice_version,sluice_diff,country,total\n"),
        "{first}"
    );
    assert_eq!(replay(&changes(&ours.path("out"))), ["AT,15", "JP,7"]);
    ours.run("BEGIN;; UPDATE orders SET amount = 0;; UPDATE orders SET amount = 10 - 3 * (id / 3);; COMMIT");
    assert_eq!(after(&mut ours, 1), "-1 AT,15; 1 AT,20");

    // A reader takes the files away.
    published(&ours.path("out"))
        .into_iter()
        .for_each(|own| fs::remove_file(own).unwrap());
    ours.reopen();
    ours.run("CREATE OR REPLACE MATERIALIZED VIEW revenue AS SELECT country, sum(amount) AS total FROM orders WHERE id > 1 GROUP BY 1");
    assert_eq!(after(&mut ours, 0), "-1 AT,20; 1 AT,10");
    ours.run("DELETE FROM orders");
    wait_until("the sink to deliver by itself", || {
        published(&ours.path("out")).len() == 2
    });
    assert_eq!(
        ours.flushed("SELECT * FROM system.sinks"),
        "out,file,SELECT * FROM revenue,4,0,0,-"
    );

    ours.fails(
        "CREATE OR REPLACE MATERIALIZED VIEW revenue AS SELECT country FROM orders",
        &["sink \"out\" uses it"],
    );
    ours.fails(
        "DROP MATERIALIZED VIEW revenue",
        &["views or sinks depend on it: out"],
    );
    ours.fails(TO_FILES, &["sink \"out\" already exists"]);
    ours.warns(
        &TO_FILES.replace("SINK", "SINK IF NOT EXISTS"),
        &["skipping"],
    );
    ours.fails(
        "ALTER SINK out SET (format = 'ndjson')",
        &["can't be changed"],
    );
    ours.run("DROP SINK out");
    ours.fails(TO_FILES, &["files of another sink"]);
    assert_eq!(ours.text("SELECT count(*) FROM system.sinks"), "0");
}

#[test]
fn each_format_reads_back_as_it_was() {
    let mut ours = Folder::new();
    ours.run(TYPES);
    let columns = TYPES[15..TYPES.find(';').unwrap()].replace(" PRIMARY KEY", "");
    for format in ["csv", "ndjson", "parquet"] {
        ours.run(&format!("CREATE SINK {format} FROM t WITH (connector = 'file', path = '~/{format}', format = '{format}')"));
        ours.run(&format!(
            "CREATE SOURCE from_{format} {columns} WITH (connector = 'file', path = '~/{format}')"
        ));
        assert_eq!(
            ours.text(&format!("SELECT * FROM from_{format} ORDER BY id")),
            ours.text("SELECT * FROM t ORDER BY id"),
            "{format}"
        );
    }
    ours.run("CREATE SINK sheet FROM (SELECT '=1+1' AS text, -1 AS n) WITH (connector = 'file', path = '~/out', format = 'csv', spreadsheet = true)");
    assert_eq!(after(&mut ours, 0), "1 \"'=1+1\",-1");
}

#[test]
fn a_change_larger_than_memory_is_netted_too() {
    let mut ours = Folder::new();
    ours.run(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, pad TEXT);
         INSERT INTO t SELECT n, n, repeat('x', 50) FROM generate_series(1, 8000) g(n);
         CREATE SINK out FROM (SELECT v, pad FROM t) WITH (connector = 'file', path = '~/out', format = 'csv');
         UPDATE t SET v = v + 1",
    );
    let pad = "x".repeat(50);
    assert_eq!(after(&mut ours, 1), format!("-1 1,{pad}; 1 8001,{pad}"));
    assert_eq!(replay(&changes(&ours.path("out"))).len(), 8000);
}

#[test]
fn a_failing_row_holds_a_sink_back_until_it_heals() {
    let mut ours = Folder::new();
    ours.run(ORDERS);
    ours.run("CREATE SINK out FROM (SELECT id, 70 / amount AS n FROM orders) WITH (connector = 'file', path = '~/out', format = 'csv')");
    ours.run("UPDATE orders SET amount = 0 WHERE id = 1");
    ours.fails("FLUSH", &["sink \"out\" is held back", "division by zero"]);
    ours.run("UPDATE orders SET amount = 35 WHERE id = 1");
    assert_eq!(after(&mut ours, 1), "-1 1,7; 1 1,2");
}

#[test]
fn a_table_is_kept_equal_through_duplicates_nulls_and_every_type() {
    let Some(mut pg) = upstream_with(&[], "CREATE SCHEMA copies") else {
        return;
    };
    let (mut ours, url) = (Folder::new(), pg.server.url());
    ours.run(ORDERS);
    ours.run(TYPES);
    let sinks = [
        ("revenue", "revenue", "revenue", ""),
        (
            "bag",
            "(SELECT country, amount % 2 AS odd FROM orders)",
            "copies.\"The Bag\"",
            ", table = 'copies.\"The Bag\"'",
        ),
        ("typed", "t", "typed", ""),
        ("unkeyed", "(SELECT j, s, f, a, i, b FROM t)", "unkeyed", ""),
    ];
    for (name, from, _, options) in sinks {
        ours.run(&format!(
            "CREATE SINK {name} FROM {from} WITH (connector = 'postgres', url = '{url}'{options})"
        ));
    }
    for change in [
        "INSERT INTO orders VALUES (4, NULL, 1), (5, NULL, 1), (6, NULL, NULL), (7, 'AT', 5), (8, 'AT', 5)",
        "UPDATE orders SET amount = amount + 1 WHERE id IN (4, 7);; UPDATE t SET f = 1",
        "DELETE FROM orders WHERE id IN (2, 5, 6);; DELETE FROM t WHERE id = 3",
        "TRUNCATE orders",
    ] {
        ours.run(&format!("{change};; FLUSH"));
        for (_, from, table, _) in sinks {
            let mut theirs = pg.run(&format!("SELECT * FROM {table}")).unwrap().0;
            theirs
                .iter_mut()
                .flatten()
                .filter(|own| own.as_deref() == Some("t"))
                .for_each(|own| *own = Some("true".to_owned()));
            assert_eq!(
                sorted(ours.db.select(&format!("SELECT * FROM {from} AS q"))),
                theirs,
                "{table}"
            );
        }
    }
}

#[test]
fn a_sink_that_is_down_falls_behind_and_stops_nothing_else() {
    let Some(mut pg) = upstream_with(
        &[],
        "CREATE TABLE taken (country text, total numeric); INSERT INTO taken VALUES ('x', 1)",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    let url = pg.server.url_of("postgres:swordfish", "postgres");
    let create =
        format!("CREATE SINK mirror FROM revenue WITH (connector = 'postgres', url = '{url}')");
    ours.run(ORDERS);
    ours.fails(
        &create.replace("url =", "table = 'taken', url ="),
        &["has rows that no sink has written"],
    );
    ours.run(&create);
    ours.run(TO_FILES);
    pg.server.kill();
    ours.run("UPDATE orders SET amount = 1");
    ours.fails("FLUSH", &["sink \"mirror\" has stopped", "cannot connect"]);
    assert_eq!(replay(&changes(&ours.path("out"))), ["AT,2", "JP,1"]);
    let status =
        "SELECT lag_versions, lag_bytes > 0, error IS NULL FROM system.sinks WHERE name = 'mirror'";
    assert_eq!(ours.text(status), "1,true,false");
    assert!(
        !ours
            .text("SELECT * FROM system.sinks")
            .contains("swordfish")
    );
    ours.reopen();
    pg.restart();
    wait_until("the sink to catch up", || {
        pg.text("SELECT * FROM mirror") == "AT,2; JP,1"
    });

    pg.must("DELETE FROM mirror WHERE country = 'JP'");
    ours.run("UPDATE orders SET amount = 2");
    ours.fails(
        "FLUSH",
        &["something else has changed it", "create it again"],
    );
    ours.run(&format!("DROP SINK mirror;; {create}"));
    assert_eq!(pg.text("SELECT * FROM mirror"), "AT,4; JP,2");
    for (version, cause) in [
        (9, "ahead of the database"),
        (0, "restored, removed or taken over"),
    ] {
        pg.must(&format!(
            "UPDATE sluicedb_sinks SET version = {version} WHERE target = 'mirror'::regclass"
        ));
        ours.reopen();
        ours.fails("FLUSH", &["sink \"mirror\" has stopped", cause]);
    }
}

#[test]
fn an_archive_keeps_each_row_that_comes_as_a_point() {
    let mut ours = Folder::new();
    ours.run(
        "CREATE TABLE now (entity TEXT PRIMARY KEY, ts TIMESTAMPTZ, kwh INT);
         CREATE ARCHIVE meters (kwh DOUBLE PRECISION NOT NULL);
         CREATE ROLLUP daily ON meters (max(kwh)) WITH (bucket = '1 day')",
    );
    let create = "CREATE SINK history FROM now WITH (connector = 'archive', archive = 'meters')";
    ours.fails(
        &create.replace("'meters'", "'now'"),
        &["archive \"now\" does not exist"],
    );
    ours.fails(
        &create.replace("now", "(SELECT entity, ts FROM now)"),
        &["needs a column \"kwh\""],
    );
    ours.fails(
        &create.replace("now", "(SELECT *, 1 AS extra FROM now)"),
        &["extra"],
    );
    ours.run(create);
    ours.run("INSERT INTO now VALUES ('m1', '2026-01-01 10:00Z', 1);; FLUSH;; UPDATE now SET ts = '2026-01-01 11:00Z', kwh = 4;; FLUSH");
    ours.reopen();
    ours.run("DELETE FROM now");
    assert_eq!(ours.flushed("SELECT kwh FROM meters ORDER BY ts"), "1; 4");
    assert_eq!(ours.text("SELECT entity, kwh_max FROM daily"), "m1,4");
}

#[test]
fn without_a_directory_closing_delivers_what_is_left() {
    let ours = Folder::new();
    let create = TO_FILES.replace('~', ours.path("").to_str().unwrap());
    drop(database(&format!(
        "{ORDERS}; {create}; DELETE FROM orders WHERE id = 1"
    )));
    assert_eq!(replay(&changes(&ours.path("out"))), ["AT,5", "JP,7"]);
}
