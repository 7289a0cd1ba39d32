//! The journal: what it brings back, what it shows, and when it lets go.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb::Database;
use sluicedb::hooks::{Interceptors, Kind, PreInsert};
use sluicedb_harness::{seed, wait_until};

use super::{Time, text};
use crate::support::Session;
use crate::support::shell::{Shell, binary};

fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    assert!(
        Command::new("cp")
            .arg("-R")
            .args([from, to])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_kill_loses_no_acknowledged_commit_and_splits_none() {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed(3)));
    let mut shell = Shell::spawn(dir.path(), 2);
    shell.run(
        "CREATE TABLE entries (id BIGSERIAL PRIMARY KEY, account INTEGER, amount INTEGER);
         CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT account, sum(amount) AS total FROM entries GROUP BY account;
         CREATE MATERIALIZED VIEW later AS SELECT account, sum(amount) AS total FROM entries GROUP BY account;
         CREATE MATERIALIZED VIEW above AS SELECT sum(total) AS total FROM now",
    );
    let transfer = "BEGIN; INSERT INTO entries (account, amount) VALUES (1, -1); INSERT INTO entries (account, amount) VALUES (2, 1); COMMIT;";
    let mut acknowledged = 0;
    for round in 0..8 {
        shell.run(&transfer.repeat(3));
        acknowledged += 3;
        shell.run_for(
            &transfer.repeat(300),
            Duration::from_millis(random.random_range(5..150)),
        );
        shell.kill();
        shell = Shell::spawn(dir.path(), 1 + round % 2);
        let count = shell.select("SELECT count(*) FROM entries")[0][0]
            .clone()
            .unwrap();
        let transfers = count.parse::<i64>().unwrap() / 2;
        assert!(transfers >= acknowledged, "{transfers} of {acknowledged}");
        acknowledged = transfers;
        let totals = [
            [Some((-transfers).to_string())],
            [Some(transfers.to_string())],
        ];
        for view in [
            "now",
            "later",
            "(SELECT account, sum(amount) AS total FROM entries GROUP BY account) AS q",
        ] {
            assert_eq!(
                shell.select(&format!("SELECT total FROM {view} ORDER BY account")),
                totals,
                "{view}"
            );
        }
        assert_eq!(
            shell.select("SELECT * FROM above"),
            [[Some("0".to_owned())]]
        );
    }
}

#[test]
fn the_journal_alone_brings_back_every_kind_of_commit_without_a_hook() {
    let (dir, old) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    Database::open(dir.path()).unwrap().close().unwrap();
    let put_back = ["tables", "epochs"].map(|part| (dir.path().join(part), old.path().join(part)));
    put_back.iter().for_each(|(part, saved)| copy(part, saved));

    let mut hooks = Interceptors::new();
    hooks
        .on::<PreInsert>(Kind::View, "*.colors", |event| {
            Ok(event.row_mut().set("note", "hooked")?)
        })
        .unwrap();
    let database = Database::builder()
        .data_dir(dir.path())
        .interceptors(hooks)
        .open()
        .unwrap();
    let script = "
        CREATE DICTIONARY d FOR TEXT;
        CREATE TABLE t (id SERIAL PRIMARY KEY, color TEXT DICTIONARY d, price NUMERIC(8,2), at TIMESTAMPTZ, doc JSON);
        INSERT INTO t (color, price, at, doc) VALUES ('red', 1.5, '2024-01-01 10:00+02', '{\"a\": 1}'), ('blue', NULL, NULL, NULL);
        CREATE MATERIALIZED VIEW colors WITH (mode = 'transactional') AS SELECT color, 'plain' AS note FROM t;
        CREATE MATERIALIZED VIEW later AS SELECT note, count(*) FROM colors GROUP BY note;
        CREATE OR REPLACE MATERIALIZED VIEW later AS SELECT note, count(*) FROM colors GROUP BY note HAVING count(*) > 0;
        ALTER TABLE t ADD extra INTEGER DEFAULT 7;
        UPDATE t SET color = 'green' WHERE id = 2;
        CREATE RING BUFFER r (n INTEGER) WITH (capacity = 2); INSERT INTO r VALUES (1), (2), (3);
        CREATE TABLE gone (n INTEGER); INSERT INTO gone VALUES (1); TRUNCATE gone; INSERT INTO gone VALUES (2);
        CREATE USER ada PASSWORD 'hunter2'";
    let everything = |database: &Database| {
        let relations = [
            "d",
            "t",
            "colors",
            "later",
            "r",
            "gone",
            "system.identities",
        ];
        relations.map(|name| {
            text(
                &mut database.connect(),
                &format!("SELECT * FROM {name} ORDER BY 1"),
            )
        })
    };
    database.connect().execute_script(script).unwrap();
    let before = everything(&database);
    assert_eq!(before[3], "hooked,2");
    database.close().unwrap();

    let listing = Command::new(binary())
        .args(["log", "cat", "--format", "json", "--show-system"])
        .arg(dir.path().join("journal"))
        .output();
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    assert!(
        listing.contains("\"green\"") && listing.contains("DELETE"),
        "{listing}"
    );
    assert!(!listing.contains("hunter2") && !listing.contains("SCRAM"));

    put_back.iter().for_each(|(part, saved)| copy(saved, part));
    let database = Database::open(dir.path()).unwrap();
    assert_eq!(everything(&database), before);
    let db = &mut database.connect();
    db.execute_script("INSERT INTO r VALUES (4); DELETE FROM t WHERE id = 1")
        .unwrap();
    assert_eq!(
        text(db, "INSERT INTO t (color) VALUES ('red') RETURNING id"),
        "3"
    );
    assert_eq!(text(db, "SELECT * FROM r"), "3; 4");
    assert_eq!(
        text(db, "SELECT * FROM later ORDER BY 1"),
        "hooked,1; plain,1"
    );
}

#[test]
fn the_journal_is_trimmed_once_nothing_needs_it() {
    let dir = tempfile::tempdir().unwrap();
    let journal_bytes = || {
        let files = fs::read_dir(dir.path().join("journal")).unwrap().flatten();
        files
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum::<u64>()
    };
    let database = Database::open(dir.path()).unwrap();
    let db = &mut database.connect();
    db.execute_script(
        "CREATE TABLE t (n INTEGER, body TEXT); INSERT INTO t VALUES (0, '');
         CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t",
    )
    .unwrap();
    let body = "x".repeat(4 << 20);
    for _ in 0..12 {
        db.execute_with("UPDATE t SET n = n + 1, body = $1", [&*body])
            .unwrap();
    }
    wait_until("the journal shrinks", || journal_bytes() < 40 << 20);
    database.close().unwrap();
    assert_eq!(
        text(
            &mut Database::open(dir.path()).unwrap().connect(),
            "SELECT * FROM v"
        ),
        "12"
    );
}

#[test]
fn replay_rebuilds_indexes_watermarks_and_the_clock() {
    let (dir, time) = (tempfile::tempdir().unwrap(), Time::default());
    let (data, older) = (dir.path().join("data"), dir.path().join("older"));
    let open = || time.builder().data_dir(&data).open().unwrap();
    drop(open());
    copy(&data.join("tables"), &older);
    time.set(100);
    open().connect().execute_script(
"CREATE TABLE t (n BIGINT, ts TIMESTAMPTZ, WATERMARK FOR ts AS ts);
         INSERT INTO t VALUES (1, to_timestamp(50)), (2, to_timestamp(40));
         CREATE INDEX ON t (n);
         CREATE MATERIALIZED VIEW v WITH (mode = 'transactional') AS SELECT n FROM t, system.clock c WHERE ts < c.now;
         CREATE INDEX ON v (n);
         INSERT INTO t VALUES (3, to_timestamp(60)), (4, to_timestamp(200))").unwrap();
    copy(&older, &data.join("tables"));
    time.set(0);
    let database = open();
    let mut db = database.connect();
    assert_eq!(text(&mut db, "SELECT n FROM t WHERE n <= 3"), "1; 3");
    assert_eq!(text(&mut db, "SELECT n FROM v WHERE n IN (3, 4)"), "3");
    assert_eq!(database.statistics().rows_read, 3);
    assert_eq!(
        text(
            &mut db,
            "SELECT watermark, late_rows FROM system.watermarks"
        ),
        "1970-01-01 00:03:20,1"
    );
}
