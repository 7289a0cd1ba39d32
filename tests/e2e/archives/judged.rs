//! Random points, with PostgreSQL's GROUP BY over a plain table as the judge.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_harness::seed;

use super::on_server;
use crate::support::Session;
use crate::support::sql::{Reference, database, sorted};

/// Each zone changes its clocks a day or two after its time: by half an hour, or at midnight.
const CHANGES: [(&str, &str); 5] = [
    ("Europe/Vienna", "2025-03-29"),
    ("Europe/Vienna", "2025-10-25"),
    ("Australia/Lord_Howe", "2024-10-04"),
    ("America/Sao_Paulo", "2018-11-03"),
    ("America/Sao_Paulo", "2018-02-16"),
];

const FUNCTIONS: &str =
    "count(*), count(v), sum(v), min(v), max(v), avg(v), first(v, ts), last(v, ts)";
const JUDGED: &str = "count(*), count(v), sum(v), min(v), max(v), avg(v), \
    (array_agg(v ORDER BY ts))[1], (array_agg(v ORDER BY ts DESC))[1]";

fn compare(options: impl Fn(&Reference) -> String) {
    let Some(mut reference) = Reference::start() else {
        return;
    };
    let mut random = StdRng::seed_from_u64(seed(11));
    for (zone, start) in CHANGES {
        let (_database, mut sql) = database(&format!(
            "CREATE ARCHIVE m (v DOUBLE PRECISION) WITH ({})",
            options(&reference)
        ));
        reference.run("DROP TABLE IF EXISTS m; CREATE TABLE m (ts TIMESTAMPTZ, entity TEXT, v FLOAT8, PRIMARY KEY (ts, entity))").unwrap();
        let rollups = [
            ("quarters", "m"),
            ("day", "m"),
            ("week", "day"),
            ("month", "day"),
            ("year", "quarters"),
        ];
        for round in 0..4 {
            let mut rows = Vec::new();
            for _ in 0..60 {
                let minutes = 15 * random.random_range(0..300) - random.random_range(0..2) * 40_000;
                let value = Some(random.random_range(-9..40)).filter(|own| own % 7 != 0);
                let value = value.map_or("NULL".to_owned(), |own| own.to_string());
                rows.push(format!(
                    "(TIMESTAMPTZ '{start}' + INTERVAL '{minutes} minutes', 'e{}', {value})",
                    random.random_range(0..2)
                ));
            }
            sql.run(&format!("INSERT INTO m VALUES {}", rows.join(", ")));
            let upsert = |row| {
                format!(
                    "INSERT INTO m VALUES {row} ON CONFLICT (ts, entity) DO UPDATE SET v = excluded.v;"
                )
            };
            reference
                .run(&rows.iter().map(upsert).collect::<String>())
                .unwrap();
            if round == 2 {
                sql.run("VACUUM");
            }
            for (unit, source) in rollups {
                let (width, bucket) = match unit {
                    "quarters" => (
                        "15 minutes".to_owned(),
                        "date_bin('15 minutes', ts, '2000-01-01')".to_owned(),
                    ),
                    _ => (
                        format!("1 {unit}"),
                        format!("date_trunc('{unit}', ts, '{zone}')"),
                    ),
                };
                sql.run(&format!("CREATE ROLLUP IF NOT EXISTS \"{unit}\" ON \"{source}\" ({FUNCTIONS}) WITH (bucket = '{width}', time_zone = '{zone}')"));
                let expected = reference
                    .run(&format!(
                        "SELECT {bucket}, entity, {JUDGED} FROM m GROUP BY 1, 2"
                    ))
                    .unwrap()
                    .0;
                let mut rolled = sql.select(&format!("SELECT * FROM \"{unit}\""));
                rolled.iter_mut().for_each(|row| drop(row.remove(1)));
                assert_eq!(sorted(rolled), expected, "{unit} in {zone}, round {round}");
                let query = format!(
                    "SELECT time_bucket('{width}', ts, '{zone}'), entity, {FUNCTIONS} FROM m GROUP BY 1, 2"
                );
                assert_eq!(sorted(sql.select(&query)), expected, "{query}");
            }
        }
    }
}

#[test]
fn rollups_in_files_equal_group_by() {
    compare(|_| "backend = 'parquet'".to_owned());
}

#[test]
fn rollups_on_a_server_equal_group_by() {
    compare(|reference| on_server(&reference.server.url()));
}

#[test]
fn conditions_and_functions_give_postgresqls_rows() {
    let Some(mut reference) = Reference::start() else {
        return;
    };
    let fill = "INSERT INTO m SELECT TIMESTAMPTZ '2026-01-01' + n * n * INTERVAL '1 minute', 'e' || n % 3, nullif(n % 7, 0) FROM generate_series(0, 99) n";
    let (_database, mut sql) = database(&format!(
        "CREATE ARCHIVE m (v INT); {fill}; CREATE ROLLUP r ON m (count(*)) WITH (bucket = '1 day'); VACUUM"
    ));
    reference.run(&format!(
        "CREATE TABLE m (ts TIMESTAMPTZ, entity TEXT, v INT); {fill};
         CREATE VIEW r AS SELECT date_trunc('day', ts) AS window_start, entity, count(*) FROM m GROUP BY 1, 2"
    )).unwrap();
    let mut check = |own: &str, judged: &str| {
        assert_eq!(
            sorted(sql.select(own)),
            reference.run(judged).unwrap().0,
            "{own}"
        )
    };
    for condition in [
        "T = '2026-01-01'",
        "T >= '2026-01-02' AND T < DATE '2026-01-04'",
        "T BETWEEN '2026-01-01' AND '2026-01-02 00:04' AND entity = 'e2'",
        "T > '2026-01-05' AND entity IN ('e0', 'e1', 'x', '')",
        "(entity = 'e0' AND T <= '2026-01-02') OR (entity = 'e1' AND T > '2026-01-06')",
        "entity = 'e0' OR T < '2026-01-02'",
        "entity > 'e0' AND T::date = '2026-01-03'",
        "entity IS NULL OR T IS NULL OR T = NULL",
        "entity = 'e0' AND entity = 'e1'",
        "T < '12000-01-01' AND T > '0001-01-01' AND entity <> 'e1'",
    ] {
        for (table, time) in [("m", "ts"), ("r", "window_start")] {
            for order in ["", " ORDER BY 1"] {
                let condition = condition
                    .replace("T ", &format!("{time} "))
                    .replace("T::", &format!("{time}::"));
                let query = format!("SELECT {time}, entity FROM {table} WHERE {condition}{order}");
                check(&query, &query);
            }
        }
    }
    check(
        "SELECT entity, twavg(v, ts), time_weighted_avg(v, ts, '2026-01-05') FROM m GROUP BY 1",
        "SELECT entity, sum(v * a)::float8 / sum(a) FILTER (WHERE v IS NOT NULL)::float8,
                sum(v * b)::float8 / sum(b) FILTER (WHERE v IS NOT NULL)::float8
         FROM (SELECT *, extract(epoch FROM lead(ts) OVER w - ts) AS a,
                      greatest(0, extract(epoch FROM least(lead(ts) OVER w, '2026-01-05') - ts)) AS b
               FROM m WINDOW w AS (PARTITION BY entity ORDER BY ts)) t GROUP BY 1",
    );
    check(
        "SELECT time_bucket('7 hours', ts, TIMESTAMPTZ '2026-01-03 01:00'), time_bucket('1 week', ts), time_bucket('3 months', ts::timestamp) FROM m",
        "SELECT date_bin('7 hours', ts, '2026-01-03 01:00'), date_trunc('week', ts), date_trunc('quarter', ts::timestamp) FROM m",
    );
    let hours = "FROM (SELECT TIMESTAMPTZ '2025-10-25 22:10Z' + n * INTERVAL '30 minutes' AS ts FROM generate_series(0, 9) n) t";
    for zone in ["Europe/Vienna", "Asia/Kolkata"] {
        check(
            &format!("SELECT time_bucket('1 hour', ts, z) {hours}, (SELECT '{zone}'::text AS z) u"),
            &format!("SELECT date_trunc('hour', ts, '{zone}') {hours}"),
        );
    }
}
