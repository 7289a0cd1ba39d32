//! `CREATE OR REPLACE MATERIALIZED VIEW`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb::ErrorKind::{Execution, Invalid};
use sluicedb::{Connection, Database};
use sluicedb_harness::{DEADLINE, seed};

use super::{assert_refused, database, sorted, text};
use crate::support::Session;
use crate::support::shell::Shell;

const MODES: [&str; 2] = ["deferred", "transactional"];
const TABLES: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY, k INTEGER, n INTEGER, pad TEXT);
    CREATE TABLE u (k INTEGER, name TEXT);
    INSERT INTO u SELECT nullif(n % 45, 7), 'g' || n % 6 FROM generate_series(1, 50) AS g(n);";

/// All have the columns `name` and `total`. Neighbours share a join, an aggregate, or neither.
const QUERIES: [&str; 10] = [
    "SELECT name, sum(n) AS total FROM t JOIN u USING (k) GROUP BY name",
    "SELECT sum(n) * 2 AS total, name, 1 AS extra FROM t JOIN u USING (k) GROUP BY name HAVING sum(n) % 3 <> 0",
    "SELECT name, sum(n) AS total FROM t JOIN u USING (k) WHERE n % 2 = 0 GROUP BY name",
    "SELECT name, max(n)::BIGINT AS total FROM t JOIN u USING (k) GROUP BY name",
    "SELECT name, n::BIGINT AS total FROM t FULL JOIN u ON t.k = u.k AND n % 4 <> 1",
    "SELECT name, count(n) AS total FROM t FULL JOIN u ON t.k = u.k AND n % 4 <> 1 GROUP BY name",
    "SELECT 'k' || k AS name, sum(n) AS total FROM t GROUP BY k",
    "SELECT u.name, s.total FROM (SELECT k, sum(n) AS total FROM t GROUP BY k) s LEFT JOIN u ON s.k = u.k",
    "SELECT 'all' AS name, count(*) AS total FROM t",
    "SELECT 'any' AS name, count(*) + 1 AS total FROM t",
];
const ABOVE: &str = "SELECT name, count(*) AS n, sum(total) AS total FROM v GROUP BY name";

fn fill(rows: usize, width: usize) -> String {
    let pad = "x".repeat(width);
    format!(
        "{TABLES} INSERT INTO t SELECT n, nullif(n % 50, 3), n, '{pad}' FROM generate_series(1, {rows}) AS g(n);"
    )
}

fn replace(mode: &str, query: &str) -> String {
    format!("CREATE OR REPLACE MATERIALIZED VIEW v WITH (mode = '{mode}') AS {query}")
}

fn random_write(random: &mut StdRng) -> String {
    let (id, k) = (random.random_range(1..1500), random.random_range(0..50));
    match random.random_range(0..6) {
        0 => format!("DELETE FROM t WHERE id = {id}"),
        1 => format!("INSERT INTO t VALUES ({id}, nullif({k}, 3), {id}) ON CONFLICT DO NOTHING"),
        2 => format!("UPDATE u SET k = nullif({}, 7) WHERE k = {k}", id % 50),
        3 => format!("UPDATE t SET k = nullif({k}, 3) WHERE id = {id}"),
        _ => format!("UPDATE t SET n = n + 1 WHERE id BETWEEN {id} AND {id} + 2"),
    }
}

/// Holds each view to the query that the catalog has for it.
fn assert_views_equal_their_queries(db: &mut impl Session) -> usize {
    db.run("FLUSH");
    db.run("BEGIN");
    let views = db.select("SELECT name, definition FROM system.views");
    for view in &views {
        let [name, definition] = [0, 1].map(|at| view[at].as_deref().unwrap());
        let query = definition.split_once(" AS ").unwrap().1;
        assert_eq!(
            sorted(db.select(&format!("SELECT * FROM {name}"))),
            sorted(db.select(query)),
            "{definition}"
        );
    }
    db.run("COMMIT");
    views.len()
}

/// Goes on to a neighbouring query more often than not, so that state is kept.
fn random_change(random: &mut StdRng, mode: &str, number: &mut usize) -> String {
    *number = match random.random_range(0..4) {
        0 => random.random_range(0..QUERIES.len()),
        1 => *number ^ 1,
        _ => (*number + 1) % QUERIES.len(),
    };
    let drop = if random.random_ratio(1, 8) {
        "DROP MATERIALIZED VIEW IF EXISTS v CASCADE;"
    } else {
        ""
    };
    format!(
        "{drop} SET streaming_parallelism = {}; {}; CREATE MATERIALIZED VIEW IF NOT EXISTS later AS {ABOVE};
         CREATE MATERIALIZED VIEW IF NOT EXISTS same WITH (mode = '{mode}') AS {ABOVE};",
        random.random_range(1..4),
        replace(mode, QUERIES[*number]),
    )
}

#[test]
fn random_replaces_drops_and_rescales_under_writes_leave_every_view_right() {
    for (mode, width) in MODES.into_iter().zip([10, 2500]) {
        let (seed, dir, mut number) = (seed(6), tempfile::tempdir().unwrap(), QUERIES.len() - 1);
        let mut random = StdRng::seed_from_u64(seed);
        for round in 0..4 {
            let builder = Database::builder()
                .data_dir(dir.path())
                .memory_limit(4 << 20);
            let database = builder.workers(random.random_range(1..4)).open().unwrap();
            let (db, mut writer) = (&mut database.connect(), database.connect());
            if round == 0 {
                db.execute_script(&fill(1200, width)).unwrap();
            }
            let (is_over, mut writes) =
                (AtomicBool::new(false), StdRng::seed_from_u64(seed + round));
            thread::scope(|scope| {
                scope.spawn(|| {
                    while !is_over.load(Relaxed) {
                        writer.run(&random_write(&mut writes));
                        thread::sleep(Duration::from_millis(3));
                    }
                });
                let changes = scope.spawn(|| {
                    for _ in 0..5 {
                        db.execute_script(&random_change(&mut random, mode, &mut number))
                            .unwrap();
                        assert_eq!(assert_views_equal_their_queries(db), 3);
                    }
                });
                let outcome = changes.join();
                is_over.store(true, Relaxed);
                outcome.unwrap();
            });
        }
    }
}

#[test]
fn kills_at_any_moment_of_a_replace_leave_every_view_right() {
    for mode in MODES {
        let (dir, mut random, mut number) = (
            tempfile::tempdir().unwrap(),
            StdRng::seed_from_u64(seed(7)),
            0,
        );
        let mut shell = Shell::spawn(dir.path(), 2);
        shell.run(&(fill(1500, 6000) + &replace(mode, QUERIES[0])));
        for _ in 0..8 {
            let script = random_change(&mut random, mode, &mut number);
            shell.run_for(&script, Duration::from_millis(random.random_range(20..500)));
            shell.kill();
            // These meet a view whose filling has been taken up again.
            shell = Shell::spawn(dir.path(), random.random_range(1..4));
            shell.run(
                &(0..20)
                    .map(|_| random_write(&mut random))
                    .collect::<Vec<_>>()
                    .join(";"),
            );
            assert_views_equal_their_queries(&mut shell);
        }
    }
}

#[test]
fn state_is_kept_where_it_means_the_same() {
    let (_database, mut db) = database(&(fill(100, 1) + &replace("deferred", QUERIES[0])));
    let mut fate = |query: &str| {
        let lines = db
            .select(&format!("EXPLAIN {}", replace("deferred", query)))
            .into_iter()
            .flatten()
            .flatten();
        let fates = lines.filter(|line| line.starts_with("Keep") || line.starts_with("Rebuild"));
        fates
            .map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(
        fate(QUERIES[1]),
        "Keep Inner, Keep Aggregate, Rebuild Materialize"
    );
    assert_eq!(
        fate(QUERIES[3]),
        "Keep Inner, Rebuild Aggregate, Rebuild Materialize"
    );
    assert_eq!(fate(QUERIES[2]), "Rebuild everything");

    let tables = |db: &mut Connection| {
        let plan = text(db, "EXPLAIN MATERIALIZED VIEW v");
        assert!(
            plan.contains("Scan t (k, n)") && plan.contains(": hash [0]"),
            "{plan}"
        );
        ["state: left", "state: groups"].map(|kind| {
            plan.split_once(kind)
                .unwrap()
                .1
                .split(']')
                .next()
                .unwrap()
                .to_owned()
        })
    };
    let before = tables(&mut db);
    db.run(&replace("deferred", QUERIES[1]));
    assert_eq!(tables(&mut db), before);
    db.run(&replace("deferred", QUERIES[3]));
    let after = tables(&mut db);
    assert!(after[0] == before[0] && after[1] != before[1]);
}

const SMALL: &str =
    "CREATE TABLE t (k INTEGER, n INTEGER); INSERT INTO t VALUES (1, 10), (2, 20), (3, 0);";

#[test]
fn readers_get_just_the_difference() {
    for mode in MODES {
        let (_database, mut db) = database(
            &(SMALL.to_owned() + &replace(mode, "SELECT k, sum(n) AS n FROM t GROUP BY k")),
        );
        let mut subscription = db.subscribe("SUBSCRIBE TO v").unwrap();
        let mut next = || {
            let mut rows = Vec::new();
            loop {
                let update = subscription.recv_timeout(DEADLINE).unwrap().unwrap();
                rows.extend(update.deserialize::<(i32, i64)>().unwrap());
                if update.is_last() {
                    rows.sort();
                    return rows;
                }
            }
        };
        assert_eq!(next().len(), 3);
        db.run(&replace(
            mode,
            "SELECT 'new' AS note, least(sum(n), 15) AS n, k FROM t GROUP BY k HAVING k < 3",
        ));
        assert_eq!(next(), [((2, 15), 1), ((2, 20), -1), ((3, 0), -1)]);
        db.run("INSERT INTO t VALUES (1, 1)");
        assert_eq!(next(), [((1, 10), -1), ((1, 11), 1)]);
        assert_eq!(text(&mut db, "SELECT * FROM v WHERE k = 1"), "new,11,1");
    }
}

#[test]
fn a_replace_that_is_refused_or_fails_leaves_the_old_view_running() {
    for mode in MODES {
        let above = format!(
            "CREATE MATERIALIZED VIEW above WITH (mode = '{mode}') AS SELECT sum(n) AS n FROM v"
        );
        let (_database, mut db) = database(&format!(
            "{SMALL} {}; {above}",
            replace(mode, "SELECT k, n FROM t")
        ));
        let db = &mut db;
        for (query, kind, cause) in [
            (
                "SELECT k FROM t",
                Invalid,
                "column \"n\" would be dropped, and view \"above\" uses it",
            ),
            (
                "SELECT n::TEXT AS n FROM t",
                Invalid,
                "column \"n\" would change from INTEGER to TEXT",
            ),
            (
                "SELECT n::INTEGER AS n FROM above",
                Invalid,
                "would depend on itself",
            ),
            ("SELECT 100 / n AS n FROM t", Execution, "division by zero"),
        ] {
            assert_refused(db, &replace(mode, query), kind, cause);
        }
        assert_refused(
            db,
            &replace(MODES[usize::from(mode == MODES[0])], "SELECT n FROM t"),
            Invalid,
            "mode can't be changed",
        );
        db.run("INSERT INTO t VALUES (4, 5)");
        assert_eq!(text(db, "SELECT * FROM above"), "35");

        // It may come to read a view that is younger than itself.
        db.run(&format!(
            "CREATE MATERIALIZED VIEW young WITH (mode = '{mode}') AS SELECT n + 1 AS n FROM t"
        ));
        db.execute_script("CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT n FROM young; INSERT INTO t VALUES (5, 0)").unwrap();
        assert_eq!(text(db, "SELECT * FROM above"), "40");
        assert_refused(db, "DROP MATERIALIZED VIEW young", Invalid, "v, above");
    }
}

#[test]
fn a_replace_mends_a_view_with_a_failing_row() {
    let (_database, mut db) = database(&format!(
        "{SMALL} {}; CREATE MATERIALIZED VIEW above AS SELECT sum(part) FROM v",
        replace(
            "deferred",
            "SELECT k, 100 / sum(n) AS part FROM t GROUP BY k"
        )
    ));
    assert_refused(
        &mut db,
        "SELECT * FROM above",
        Execution,
        "division by zero",
    );
    db.run(&replace(
        "deferred",
        "SELECT k, 100 / nullif(sum(n), 0) AS part FROM t GROUP BY k",
    ));
    assert_eq!(text(&mut db, "SELECT * FROM above"), "15");
}

#[test]
fn a_replace_knows_of_the_commit_just_before_it_and_warns_of_a_reader_that_it_breaks() {
    let (_database, mut db) = database(&format!(
        "{SMALL} DELETE FROM t WHERE n = 0; {}; CREATE MATERIALIZED VIEW above AS SELECT 10 / part FROM v",
        replace(
            "deferred",
            "SELECT k, 100 / sum(n) AS part FROM t GROUP BY k"
        )
    ));
    db.run("INSERT INTO t VALUES (3, 0)");
    let mend = replace(
        "deferred",
        "SELECT k, coalesce(100 / nullif(sum(n), 0), 0) AS part FROM t GROUP BY k",
    );
    let outcome = db.execute(mend.as_str()).unwrap();
    assert_eq!(
        outcome.done().unwrap().warnings(),
        ["view \"above\" has a failing row: division by zero"]
    );
    assert_eq!(text(&mut db, "SELECT part FROM v ORDER BY k"), "10; 5; 0");
}
