//! SIGKILL in the middle of each kind of work.

use std::path::Path;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_archive::{AggregateQuery, Aggregation, Archives, Function, Repository, Scope};
use sluicedb_archive_parquet::ParquetArchives;
use sluicedb_archive_postgres::PostgresArchives;
use sluicedb_harness::{Postgres, seed, wait_until};

use super::on_server;
use crate::support::shell::Shell;
use crate::support::{Session, row};

/// More than one page of a backfill, in more than one chunk of buckets.
const ROWS: i64 = 72_000;
const ENTITIES: i64 = 20;
const ROWS_PER_BUCKET: i64 = 10;

/// Gives every point the same value.
fn fill(value: i64) -> String {
    format!(
        "INSERT INTO m SELECT TIMESTAMPTZ '2026-01-01' + n / {ENTITIES} * INTERVAL '1 minute', 'e' || n % {ENTITIES}, {value} \
         FROM generate_series(0, {ROWS} - 1) n"
    )
}

/// Reads the rollup as the kill has left it, since a query in SQL would mend it first.
fn check_buckets(archives: &Archives) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let all = runtime.block_on(archives.list()).unwrap();
    let rollup = all
        .iter()
        .find(|own| own.rollup.is_some())
        .unwrap()
        .definition
        .id();
    let query =
        [Function::Count, Function::Min, Function::Max].map(|own| Aggregation::new(own, "v"));
    let query = query.into_iter().fold(
        AggregateQuery::new(Scope::all()).group_by("window_start"),
        AggregateQuery::aggregate,
    );
    let buckets = runtime
        .block_on(archives.aggregate(rollup, &query))
        .unwrap();
    let counts =
        vec![(ENTITIES * ROWS_PER_BUCKET).into(); (ROWS / ENTITIES / ROWS_PER_BUCKET) as usize];
    assert_eq!(buckets.column("v_count").unwrap(), counts);
    assert_eq!(buckets.column("v_min"), buckets.column("v_max"));
}

fn kill_in_each(options: &str, open: impl Fn(&Path) -> Archives) {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed(5)));
    let mut shell = Shell::spawn(dir.path(), 2);
    shell.run(&format!(
        "CREATE ARCHIVE m (v BIGINT, x BIGINT GENERATED ALWAYS AS (v + 0)) WITH ({options}); {};
         CREATE ROLLUP r ON m (count(v), min(v), max(v)) WITH (bucket = '{ROWS_PER_BUCKET} minutes')",
        fill(0)
    ));
    let (mut value, mut added) = (0, 0);
    for work in ["ingest", "compaction", "backfill", "recompute"] {
        // The first run is whole, and tells how long the work takes.
        let (mut whole, mut kills) = (None, 0);
        while kills < 2 {
            if matches!(work, "compaction" | "recompute") {
                value += 1;
                shell.run(&fill(value));
            }
            let (statement, after) = match work {
                "ingest" => (fill(value + 1), (value + 1, added)),
                "compaction" => {
                    shell.run("SELECT count(*) FROM r");
                    ("VACUUM".to_owned(), (value, added))
                }
                "backfill" => (
                    format!(
                        "ALTER ARCHIVE m ALTER x SET EXPRESSION AS (v + {})",
                        added + 1
                    ),
                    (value, added + 1),
                ),
                _ => ("SELECT count(*) FROM r".to_owned(), (value, added)),
            };
            let Some(patience) =
                whole.map(|own: Duration| own.mul_f64(random.random_range(0.3..0.95)))
            else {
                let started = Instant::now();
                shell.run(&statement);
                (whole, (value, added)) = (Some(started.elapsed()), after);
                continue;
            };
            let is_acknowledged = shell.run_for(&statement, patience).is_some();
            shell.kill();
            kills += usize::from(!is_acknowledged);
            whole = if is_acknowledged {
                Some(patience)
            } else {
                whole
            };
            check_buckets(&open(dir.path()));

            shell = Shell::spawn(dir.path(), 2);
            let found = shell.select("SELECT v, x - v, count(*) FROM m GROUP BY 1, 2");
            let uniform = |(value, added): (i64, i64)| {
                vec![row([
                    &value.to_string(),
                    &added.to_string(),
                    &ROWS.to_string(),
                ])]
            };
            assert!(
                found == uniform(after) || (!is_acknowledged && found == uniform((value, added))),
                "{work}: {found:?}"
            );
            if work == "backfill" {
                shell.run(&statement);
            }
            if found == uniform(after) || work == "backfill" {
                (value, added) = after;
            }
            let (least, rows) = (value.to_string(), ROWS.to_string());
            assert_eq!(
                shell.select("SELECT min(v_min), max(v_max), sum(v_count) FROM r"),
                [row([&least, &least, &rows])],
                "{work}"
            );
        }
    }
}

#[test]
fn a_kill_loses_no_point_in_files_and_halves_no_bucket() {
    kill_in_each("backend = 'parquet'", |dir| {
        ParquetArchives::open(dir.join("archives"))
            .unwrap()
            .tenant("local")
            .unwrap()
    });
}

#[test]
fn a_kill_loses_no_point_on_a_server_and_halves_no_bucket() {
    let Some(server) = Postgres::available().then(Postgres::start) else {
        return;
    };
    kill_in_each(&on_server(&server.url()), |_| {
        PostgresArchives::new(&server.url())
            .unwrap()
            .tenant("default")
            .unwrap()
    });
}

#[tokio::test]
async fn the_catalog_follows_a_change_of_columns_that_was_cut_short() {
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Shell::spawn(dir.path(), 1);
    shell.run("CREATE ARCHIVE m (v INT, gone INT GENERATED ALWAYS AS (1), x INT GENERATED ALWAYS AS (V)); INSERT INTO m (entity, v) VALUES ('a', 3)");
    shell.kill();
    let archives = ParquetArchives::open(dir.path().join("archives"))
        .unwrap()
        .tenant("local")
        .unwrap();
    let id = archives.list().await.unwrap()[0].definition.id().to_owned();
    let new =
        sluicedb_archive::ComputedColumn::new("new", sluicedb_archive::ColumnType::BigInt, "v * 3");
    archives.remove_computed_column(&id, "gone").await.unwrap();
    archives.change_formula(&id, "x", "-v").await.unwrap();
    archives.add_computed_column(&id, &new).await.unwrap();
    drop(archives);

    let mut shell = Shell::spawn(dir.path(), 1);
    let formulas =
        "SELECT name, default_value FROM system.columns WHERE relation = 'm' AND position > 3";
    let expected = [
        row(["x", "GENERATED ALWAYS AS (-v)"]),
        row(["new", "GENERATED ALWAYS AS (v * 3)"]),
    ];
    wait_until("the catalog to follow", || {
        shell.select(formulas) == expected
    });
    assert_eq!(shell.select("SELECT x, new FROM m"), [row(["-3", "9"])]);
}
