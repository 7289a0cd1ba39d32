//! Views stay equal to their queries while watermarks free their state and the clock drops their rows.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb::{Connection, Database};
use sluicedb_harness::seed;

use super::{MODES, Time, sorted, text};
use crate::support::Session;

const TUMBLE: &str = "tumble(a, ts, INTERVAL '20' SECOND)";

/// Each query, and whether it frees most of its state.
fn queries() -> Vec<(String, bool)> {
    let per_key = format!("SELECT window_end, k, count(*) AS n FROM {TUMBLE} GROUP BY 1, 2");
    let near =
        "b.k = a.k AND b.ts BETWEEN a.ts - INTERVAL '9 seconds' AND a.ts + INTERVAL '5 seconds'";
    vec![
        (format!("SELECT window_start, min(v), count(DISTINCT k), string_agg(k::text, '') FROM {TUMBLE} GROUP BY 1"), true),
        ("SELECT window_end, max(v), count(DISTINCT v) FROM hop(a, ts, '10 seconds', '35 seconds') GROUP BY 1".into(), true),
        ("SELECT date_trunc('minute', ts), max(v), count(DISTINCT v) FROM (SELECT * FROM a UNION ALL SELECT * FROM b) s GROUP BY 1".into(), true),
        (format!("SELECT DISTINCT ON (window_start) window_start, v FROM {TUMBLE} ORDER BY window_start, v DESC"), true),
        (format!("SELECT * FROM ({per_key}) p WHERE n = (SELECT max(n) FROM ({per_key}) q WHERE q.window_end = p.window_end)"), true),
        (format!("SELECT a.v, b.v AS w FROM a JOIN b ON {near}"), true),
        (format!("SELECT a.v, b.v AS w FROM a FULL JOIN b ON {near}"), true),
        (format!("SELECT date_trunc('minute', b.ts), count(*), max(a.v) FROM a LEFT JOIN b ON {near} GROUP BY 1"), true),
        (format!("SELECT v FROM a WHERE NOT EXISTS (SELECT FROM b WHERE {near})"), true),
        ("SELECT k, window_start, window_end, count(*) FROM session(a, ts, '6 seconds', k) GROUP BY 1, 2, 3".into(), true),
        ("SELECT window_end, max(v) FROM session((SELECT v, ts + '1 day' AS ts FROM a), ts, '3 seconds') GROUP BY 1".into(), true),
        // No row leaves, so only the greatest is kept.
        ("SELECT k, max(v) FROM a GROUP BY k".into(), true),
        // A late row can still meet any of these.
        ("SELECT k, max(v), count(DISTINCT v) FROM a GROUP BY k".into(), false),
        ("SELECT extract(second FROM ts), max(v), count(DISTINCT v) FROM a GROUP BY 1".into(), false),
        ("SELECT a.k, count(*) FROM a JOIN b ON a.v = b.v AND b.ts >= a.ts GROUP BY 1".into(), false),
        ("SELECT last, count(*) FROM (SELECT max(ts) AS last FROM a GROUP BY v) s GROUP BY last".into(), false),
        // One session that never ends.
        ("SELECT window_end - window_start AS length, v FROM session(a, ts, '10 minutes') WHERE v < 90".into(), false),
    ]
}

/// The rows of state that a view has beside its own.
fn state_rows(db: &mut Connection, view: &str) -> i64 {
    let all = format!("SELECT sum(state_rows) FROM system.fragments WHERE view = '{view}'");
    let own = format!("SELECT count(*) FROM (SELECT DISTINCT * FROM {view}) s");
    let [all, own] = [all, own].map(|query| text(db, &query).parse::<i64>().unwrap());
    all - own
}

#[test]
fn watermarks_free_only_state_that_no_row_can_reach() {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed(3)));
    let open = |workers| {
        let builder = Database::builder().data_dir(dir.path()).workers(workers);
        builder.open().unwrap().connect()
    };
    let (mut db, queries) = (open(2), queries());
    let columns = "k INTEGER, v INTEGER, ts TIMESTAMPTZ";
    db.execute_script(&format!(
        "CREATE TABLE a ({columns}, WATERMARK FOR ts AS ts - INTERVAL '10' SECOND);
         CREATE TABLE b ({columns}, WATERMARK FOR ts AS ts - INTERVAL '25' SECOND);
         SET streaming_max_parallelism = 2"
    ))
    .unwrap();
    for (number, (query, _)) in queries.iter().enumerate() {
        let mode = MODES[number % 2];
        db.run(&format!(
            "CREATE MATERIALIZED VIEW v{number} WITH (mode = '{mode}') AS {query}"
        ));
    }
    for round in 0..60 {
        // The second table starts late, and lags.
        for (table, lag) in [("a", 0), ("b", 70)]
            .into_iter()
            .take(if round < 5 { 1 } else { 2 })
        {
            let row = |_| {
                let second = 30 * round - lag + random.random_range(-25..30);
                let (k, v) = (random.random_range(0..4), random.random_range(0..900));
                format!("({k}, {v}, to_timestamp({second}))")
            };
            let rows: Vec<_> = (0..30).map(row).collect();
            db.run(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")));
        }
        db.run("FLUSH");
        if round == 25 {
            drop(db);
            db = open(1);
        }
    }
    assert_eq!(
        text(
            &mut db,
            "SELECT count(*) FROM system.watermarks WHERE late_rows > 100"
        ),
        "2"
    );

    db.execute_script(&format!(
        "CREATE TABLE plain_a ({columns}); INSERT INTO plain_a SELECT * FROM a;
         CREATE TABLE plain_b ({columns}); INSERT INTO plain_b SELECT * FROM b"
    ))
    .unwrap();
    for (number, (query, frees)) in queries.iter().enumerate() {
        let plain = "WITH a AS (SELECT * FROM plain_a), b AS (SELECT * FROM plain_b)";
        db.run(&format!(
            "CREATE MATERIALIZED VIEW all{number} AS {plain} {query}"
        ));
        let [kept, all] = ["v", "all"].map(|name| format!("{name}{number}"));
        let rows = sorted(db.select(&format!("SELECT * FROM {kept}")));
        assert!(
            rows.len() > 1 && rows == sorted(db.select(query)),
            "{query}"
        );
        let [kept, all] = [kept, all].map(|view| state_rows(&mut db, &view));
        assert_eq!(3 * kept < all, *frees, "{kept} of {all}: {query}");
    }
}

#[test]
fn conditions_on_the_time_let_rows_in_and_out() {
    const HOUR: u64 = 3600;
    let queries = [
        "SELECT n FROM t WHERE ts >= date_trunc('day', now()) AND n % 2 = 0",
        "SELECT n FROM t WHERE ts::date = current_date",
        "SELECT n FROM t WHERE localtimestamp BETWEEN ts::timestamp AND ts::timestamp + INTERVAL '20 hours'",
        "SELECT count(*), max(n) FROM t WHERE ts + INTERVAL '30 hours' > current_timestamp",
        "SELECT n % 3 AS k FROM t GROUP BY 1 HAVING max(ts) FILTER (WHERE n < 12) > now() - INTERVAL '5 hours'",
        "SELECT a.n, b.n AS m FROM t a LEFT JOIN t b ON b.n = a.n + 1 AND b.ts < now()",
        "SELECT a.n FROM t a JOIN t b ON b.n = a.n + 2 AND greatest(a.ts, b.ts) < now()",
        "WITH limits AS (SELECT now() - INTERVAL '1 day' AS since) SELECT n FROM t, limits WHERE ts > since",
        "SELECT n FROM t WHERE n - 3 IN (SELECT n FROM t WHERE ts > now() - INTERVAL '9 hours')",
    ];
    let time = Time::default();
    let mut db = time.builder().workers(2).open().unwrap().connect();
    db.execute_script(
        "SET TimeZone = 'Asia/Tokyo';
         CREATE TABLE t (n INTEGER, ts TIMESTAMPTZ);
         INSERT INTO t SELECT n, to_timestamp(4 * 3600 * nullif(n, 7)) FROM generate_series(0, 20) n",
    )
    .unwrap();
    for (number, query) in queries.iter().enumerate() {
        for mode in MODES {
            db.run(&format!(
                "CREATE MATERIALIZED VIEW {mode}{number} WITH (mode = '{mode}') AS {query}"
            ));
        }
    }
    let mut results = vec![Vec::new(); queries.len()];
    for hour in [1, 14, 15, 16, 38, 39, 45, 70, 200] {
        time.set(hour * HOUR);
        db.run(&format!(
            "UPDATE t SET ts = ts - INTERVAL '7 hours' WHERE n = {}",
            hour % 20
        ));
        db.run("FLUSH");
        let now = format!("to_timestamp({})", hour * HOUR);
        for (number, query) in queries.iter().enumerate() {
            let query = (query
                .replace("now()", &now)
                .replace("current_timestamp", &now))
            .replace("current_date", &format!("{now}::date"))
            .replace("localtimestamp", &format!("{now}::timestamp"));
            let expected = sorted(db.select(&query));
            for mode in MODES {
                let rows = sorted(db.select(&format!("SELECT * FROM {mode}{number}")));
                assert_eq!(rows, expected, "{mode}: {query}");
            }
            results[number].push(expected);
        }
    }
    for (mut results, query) in results.into_iter().zip(queries) {
        results.dedup();
        assert!(
            results.len() > 2,
            "the time made too little difference to {query}"
        );
    }
}
