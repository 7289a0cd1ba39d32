use std::fs;

use sluicedb::hooks::{Interceptors, Kind, PreDrop};
use sluicedb::{Database, ErrorKind};
use sluicedb_harness::wait_until;

use super::on_server;
use crate::support::Session;
use crate::support::sql::{Reference, assert_refused, database, text};

const METERS: &str = "
    CREATE ARCHIVE meters (kwh DOUBLE PRECISION NOT NULL, state VARCHAR(3) DEFAULT 'on');
    INSERT INTO meters (ts, entity, kwh) VALUES
        ('2026-03-28 22:30Z', 'a', 1), ('2026-03-28 23:00Z', 'a', 2), ('2026-03-29 21:00Z', 'a', 4),
        ('2026-03-29 12:00Z', 'b', 8);
    CREATE ROLLUP daily ON meters (avg(kwh), max(kwh), count(*)) WITH (bucket = '1 day', time_zone = 'Europe/Vienna')";

#[test]
fn a_rollup_has_all_history_and_mends_itself() {
    let dir = tempfile::tempdir().unwrap();
    Database::open(&dir)
        .unwrap()
        .connect()
        .execute_script(METERS)
        .unwrap();
    let mut sql = Database::open(&dir).unwrap().connect();
    assert_eq!(
        text(
            &mut sql,
            "SELECT * FROM daily WHERE entity = 'a' ORDER BY 1"
        ),
        "2026-03-27 23:00:00+00,2026-03-28 23:00:00+00,a,1,1,1; 2026-03-28 23:00:00+00,2026-03-29 22:00:00+00,a,3,4,2"
    );
    sql.run("CREATE ROLLUP yearly ON daily (avg(kwh), sum(kwh), count(*) AS n) WITH (bucket = '1 year', time_zone = 'europe/vienna')");
    sql.run("INSERT INTO meters VALUES ('2026-03-29 21:00Z', 'a', 9), ('2025-01-01', 'a', 5)");
    assert_eq!(
        text(
            &mut sql,
            "SELECT entity, kwh_avg, kwh_sum, n FROM yearly ORDER BY 1, 2"
        ),
        "a,4,12,3; a,5,5,1; b,8,8,1"
    );
    sql.execute_script("CREATE TABLE places (id TEXT PRIMARY KEY, room TEXT); INSERT INTO places VALUES ('b', 'cellar')").unwrap();
    assert_eq!(
        text(
            &mut sql,
            "SELECT room, kwh_max, state FROM daily d JOIN places ON id = d.entity JOIN meters USING (entity)"
        ),
        "cellar,8,on"
    );
    sql.run("ALTER ARCHIVE meters RENAME TO power");
    sql.run("CREATE ARCHIVE IF NOT EXISTS power (other TEXT)");
    assert_eq!(
        text(
            &mut sql,
            "SELECT name, source, backend, bucket, rows, earliest, error FROM system.archives WHERE name <> 'yearly'"
        ),
        "power,-,parquet,-,5,2025-01-01 00:00:00+00,-; daily,power,parquet,1 day in Europe/Vienna,4,2024-12-31 23:00:00+00,-"
    );

    assert_refused(
        &mut sql,
        "DROP ARCHIVE power",
        ErrorKind::Invalid,
        "these rollups depend on it: daily, yearly",
    );
    sql.execute_script("BEGIN; DROP ARCHIVE power CASCADE; ROLLBACK; VACUUM")
        .unwrap();
    let folders = || {
        fs::read_dir(dir.path().join("archives/data/local"))
            .unwrap()
            .count()
    };
    assert_eq!(
        (
            text(&mut sql, "SELECT count(*) FROM power").as_str(),
            folders()
        ),
        ("5", 3)
    );
    sql.run("DROP ARCHIVE power CASCADE");
    wait_until("the files to go", || folders() == 0);
}

#[test]
fn every_type_comes_back() {
    let (_database, mut sql) = database(
        "CREATE ARCHIVE m (b BOOLEAN, s SMALLINT, i INT, l BIGINT, r REAL, \"Mixed.Case\" TEXT, d DATE, t TIMESTAMP, z TIMESTAMPTZ, n INTERVAL);
         INSERT INTO m VALUES ('2026-01-01', 'a', true, -3, 4, 9223372036854775807, 0.1, 'x', '1969-12-31', '2000-01-01 01:02:03.000004', '2000-01-01 00:00+02', '36 hours');
         INSERT INTO m (ts, entity, l, s) VALUES ('2026-01-01 00:20', 'a', 1, 5);
         CREATE ROLLUP r ON m (min(d), max(r), first(t, ts), last(s), sum(l), sum(n), count(\"Mixed.Case\"), state_duration(s, -3), state_duration(b, true))
             WITH (bucket = '1 hour', time_zone = 'Europe/Vienna', look_back = '0 seconds')",
    );
    assert_eq!(
        text(&mut sql, "SELECT * FROM m WHERE b"),
        "2026-01-01 00:00:00+00,a,true,-3,4,9223372036854775807,0.1,x,1969-12-31,2000-01-01 01:02:03.000004,1999-12-31 22:00:00+00,1 day 12:00:00"
    );
    assert_eq!(
        text(&mut sql, "SELECT * FROM r"),
        "2026-01-01 00:00:00+00,2026-01-01 01:00:00+00,a,1969-12-31,0.1,2000-01-01 01:02:03.000004,5,9223372036854775808,1 day 12:00:00,1,00:20:00,00:20:00"
    );
    assert_refused(
        &mut sql,
        "INSERT INTO m (entity, n) VALUES ('a', '1 month')",
        ErrorKind::Constraint,
        "months",
    );
}

#[test]
fn a_rollup_on_a_rollup_has_the_types_of_the_original_columns() {
    let (_database, mut sql) = database(
        "CREATE ARCHIVE m (v REAL, n INTERVAL, hours INT GENERATED ALWAYS AS (extract(hour FROM n)));
         INSERT INTO m VALUES ('9999-12-31 23:00', 'a', 2.7, '36 hours');
         CREATE ROLLUP r ON m (count(v) AS v, max(v), max(hours) AS n) WITH (bucket = '1 day');
         CREATE ROLLUP s ON r (max(v), min(n)) WITH (bucket = '1 year')",
    );
    assert_eq!(text(&mut sql, "SELECT v_max, n_min FROM s"), "2.7,12");
    assert_eq!(
        text(&mut sql, "SELECT max(latest) FROM system.archives"),
        "10000-01-01 00:00:00+00"
    );
}

#[test]
fn computed_columns_are_added_changed_and_dropped() {
    let (_database, mut sql) = database(
        "CREATE ARCHIVE m (v INT, twice BIGINT GENERATED ALWAYS AS (v * 2) STORED); INSERT INTO m VALUES ('2026-01-01', 'a', 3);
         ALTER ARCHIVE m ADD COLUMN ratio DOUBLE PRECISION GENERATED ALWAYS AS (12.0 / twice);
         INSERT INTO m VALUES ('2026-01-01', 'b', 0); CREATE ROLLUP r ON m (sum(ratio)) WITH (bucket = '1 month')",
    );
    let values = |sql: &mut _| {
        text(
            sql,
            "SELECT v, twice, ratio, ratio_sum FROM m JOIN r USING (entity) ORDER BY entity",
        )
    };
    assert_eq!(values(&mut sql), "3,6,2,2; 0,0,-,-");
    sql.run("ALTER ARCHIVE m ALTER ratio SET EXPRESSION AS (v + 0.5)");
    assert_eq!(values(&mut sql), "3,6,3.5,3.5; 0,0,0.5,0.5");
    for (statement, words) in [
        ("INSERT INTO m VALUES (now(), 'a', 1, 2)", "it is computed"),
        ("ALTER ARCHIVE m DROP ratio", "\"ratio\" is used by \"r\""),
        ("ALTER ARCHIVE m DROP v", "is not computed"),
        ("ALTER ARCHIVE m ADD w INT", "only a computed column"),
        (
            "ALTER ARCHIVE m ADD w INT GENERATED ALWAYS AS (nothing)",
            "column \"nothing\" does not exist",
        ),
        (
            "ALTER ARCHIVE m ALTER twice SET EXPRESSION AS (twice)",
            "uses itself",
        ),
    ] {
        assert_refused(&mut sql, statement, ErrorKind::Invalid, words);
    }
    sql.run("ALTER ARCHIVE m DROP COLUMN twice");
    sql.run("ALTER ARCHIVE m DROP IF EXISTS twice");
    sql.run("ALTER ROLLUP r ADD high BOOLEAN GENERATED ALWAYS AS (ratio_sum > 1)");
    sql.run("INSERT INTO m VALUES ('2026-01-01', 'b', 7)");
    assert_eq!(
        text(
            &mut sql,
            "SELECT m.*, high FROM m JOIN r USING (entity) WHERE v = 7"
        ),
        "2026-01-01 00:00:00+00,b,7,7.5,true"
    );
}

#[test]
fn retention_drops_points_and_keeps_their_rollups() {
    let (_database, mut sql) = database(
        "CREATE ARCHIVE m (v INT) WITH (retention = '1 year');
         INSERT INTO m VALUES (now() - INTERVAL '100 days', 'a', 1), (now(), 'a', 2);
         CREATE ROLLUP r ON m (sum(v)) WITH (bucket = '1 day');
         INSERT INTO m VALUES (now() - INTERVAL '200 days', 'a', 4);
         ALTER ARCHIVE m SET (retention = '90 days'); VACUUM m",
    );
    assert_eq!(
        text(&mut sql, "SELECT retention, rows FROM system.archives"),
        "90 days,1; -,3"
    );
    assert_eq!(text(&mut sql, "SELECT sum(v_sum) FROM r"), "7");
    let old = "INSERT INTO m VALUES (now(), 'b', 1), (now() - INTERVAL '91 days', 'a', 1)";
    assert_refused(
        &mut sql,
        old,
        ErrorKind::Constraint,
        "the retention keeps only rows from",
    );
    sql.run("ALTER ARCHIVE m RESET (retention)");
    assert_eq!(text(&mut sql, "SELECT v FROM m"), "2");
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    use ErrorKind::{Constraint, Execution, Invalid, Unsupported};
    let (_database, mut sql) =
        database(&format!("{METERS}; CREATE TABLE t (ts TIMESTAMPTZ, v INT)"));
    let rollup = |rest: &str| format!("CREATE ROLLUP x ON meters {rest}");
    for (statement, kind, words) in [
        (
            "INSERT INTO meters VALUES (now(), 'a', 1), (now(), 'b', NULL)",
            Constraint,
            "index 1: \"kwh\" is required",
        ),
        (
            "INSERT INTO meters (kwh) VALUES (1)",
            Constraint,
            "\"entity\" is required",
        ),
        (
            "INSERT INTO meters VALUES (now(), 'a', 1, 'long')",
            Constraint,
            "too long",
        ),
        (
            "INSERT INTO meters SELECT now(), n::text, 1 / (9000 - n) FROM generate_series(1, 9000) n",
            Execution,
            "division by zero",
        ),
        (
            "INSERT INTO meters VALUES (now(), 'a', 1) RETURNING *",
            Unsupported,
            "RETURNING",
        ),
        (
            "INSERT INTO meters VALUES (now(), 'a', 1) ON CONFLICT DO NOTHING",
            Unsupported,
            "always overwrite",
        ),
        (
            "INSERT INTO daily (entity) VALUES ('a')",
            Invalid,
            "rollups are read-only",
        ),
        ("UPDATE meters SET kwh = 1", Invalid, "insert a point again"),
        ("DELETE FROM meters", Invalid, "retention"),
        ("TRUNCATE meters", Invalid, "is an archive, not a table"),
        (
            "ALTER TABLE meters ADD x INT",
            Invalid,
            "is an archive, not a table",
        ),
        ("DROP ARCHIVE daily", Invalid, "is a rollup, not an archive"),
        (
            "CREATE MATERIALIZED VIEW v AS SELECT * FROM daily",
            Unsupported,
            "reading the archive",
        ),
        (
            "CREATE MATERIALIZED VIEW v AS SELECT last(v, ts) FROM t",
            Unsupported,
            "last",
        ),
        ("CREATE ARCHIVE meters (v INT)", Invalid, "already exists"),
        (
            "CREATE ARCHIVE x (ts TIMESTAMPTZ)",
            Invalid,
            "has by itself",
        ),
        (
            "CREATE ARCHIVE x (v NUMERIC(9, 2))",
            Unsupported,
            "can't store",
        ),
        (
            "CREATE ARCHIVE x (v INT DEFAULT 'x')",
            Execution,
            "invalid input",
        ),
        (
            "CREATE ARCHIVE x (v INT) WITH (retention = '90')",
            Invalid,
            "needs a unit",
        ),
        (
            "CREATE ARCHIVE x (v INT) WITH (retenton = '1 day')",
            Invalid,
            "unknown option",
        ),
        (
            "CREATE ARCHIVE x (v INT) WITH (backend = 'postgres')",
            Invalid,
            "needs the option \"url\"",
        ),
        (
            "CREATE ARCHIVE nowhere.x (v INT)",
            Invalid,
            "schema \"nowhere\" does not exist",
        ),
        (
            "CREATE ROLLUP x ON t (sum(v)) WITH (bucket = '1 day')",
            Invalid,
            "is not an archive",
        ),
        (
            "CREATE ROLLUP x ON daily (min(kwh)) WITH (bucket = '1 day', time_zone = 'Europe/Vienna')",
            Invalid,
            "rollup \"daily\" stores",
        ),
        (&rollup("(sum(kwh))"), Invalid, "needs WITH (bucket"),
        (
            &rollup("(sum(kwh * 2)) WITH (bucket = '1 day')"),
            Invalid,
            "add a computed one",
        ),
        (
            &rollup("(median(kwh)) WITH (bucket = '1 day')"),
            Invalid,
            "no such median",
        ),
        (
            &rollup("(sum(state)) WITH (bucket = '1 day')"),
            Invalid,
            "needs numbers",
        ),
        (
            &rollup("(sum(kwh)) WITH (bucket = '2 months')"),
            Invalid,
            "'3 months'",
        ),
        (
            &rollup("(sum(kwh)) WITH (bucket = '1 day', time_zone = 'Vienna')"),
            Invalid,
            "is unknown",
        ),
        (
            &rollup("(sum(kwh)) WITH (bucket = '1 hour', time_zone = 'Asia/Kolkata')"),
            Invalid,
            "counted in UTC",
        ),
        (
            "SELECT first(kwh) FROM meters",
            Invalid,
            "the time or integer that orders it",
        ),
        (
            "SELECT time_bucket('1 day', ts, 'Mars') FROM meters",
            Invalid,
            "not recognized",
        ),
        (
            "SELECT time_bucket('1 month 1 day', ts) FROM meters",
            Execution,
            "can't mix",
        ),
        (
            "SELECT twavg(kwh, ts ORDER BY ts) FROM meters",
            Unsupported,
            "ORDER BY in twavg",
        ),
        (
            "SELECT last(kwh, ts) OVER (ORDER BY ts ROWS 1 PRECEDING) FROM meters",
            Unsupported,
            "whose start moves",
        ),
        (
            &rollup("(state_duration(state, NULL)) WITH (bucket = '1 day')"),
            Unsupported,
            "NULL",
        ),
        (
            "CREATE ROLLUP x ON daily (max(kwh)) WITH (bucket = '1 year', look_back = '1 day')",
            Invalid,
            "of its source",
        ),
        ("COPY t TO 'x'", Unsupported, "only for archives"),
    ] {
        assert_refused(&mut sql, statement, kind, words);
    }
    for statement in [
        "INSERT INTO meters VALUES (now(), 'a', 1)",
        "CREATE ARCHIVE x (v INT)",
        "VACUUM",
    ] {
        sql.run("BEGIN");
        assert_refused(&mut sql, statement, Invalid, "inside a transaction block");
        sql.run("ROLLBACK");
    }
    assert_eq!(
        text(&mut sql, "SELECT name, rows FROM system.archives"),
        "meters,4; daily,3"
    );
}

#[test]
fn a_hook_can_keep_an_archive_and_a_lost_folder_is_noticed() {
    let (dir, mut hooks) = (tempfile::tempdir().unwrap(), Interceptors::new());
    hooks
        .on::<PreDrop>(Kind::Archive, "*", |_| Err("it stays".into()))
        .unwrap();
    let mut sql = Database::builder()
        .data_dir(dir.path())
        .interceptors(hooks)
        .open()
        .unwrap()
        .connect();
    sql.execute_script(METERS).unwrap();
    assert_refused(&mut sql, "DROP ROLLUP daily", ErrorKind::Vetoed, "it stays");
    drop(sql);
    let other = tempfile::tempdir().unwrap();
    fs::rename(dir.path().join("archives"), other.path().join("archives")).unwrap();
    assert!(
        Database::open(&other)
            .unwrap_err()
            .to_string()
            .contains("is newer than the rest")
    );
    fs::rename(other.path().join("archives"), dir.path().join("archives")).unwrap();
    assert_eq!(
        text(
            &mut Database::open(&dir).unwrap().connect(),
            "SELECT count(*) FROM meters"
        ),
        "4"
    );
    for part in ["archives/manifest", "archives"] {
        fs::remove_dir_all(dir.path().join(part)).unwrap();
        assert!(
            Database::open(&dir)
                .unwrap_err()
                .to_string()
                .contains("is missing")
        );
    }
}

#[test]
fn an_archive_on_a_server_hides_its_password_and_goes_when_dropped() {
    let Some(mut reference) = Reference::start() else {
        return;
    };
    let (dir, url) = (
        tempfile::tempdir().unwrap(),
        reference
            .server
            .url()
            .replace("postgres@", "postgres:s3cret@"),
    );
    let create = |options: &str| format!("CREATE ARCHIVE m (v INT) WITH ({options})");
    let mut sql = Database::open(&dir).unwrap().connect();
    for options in [
        on_server(&format!("{url}_missing")),
        on_server(&format!("{url}?x")),
        format!("url '{url}'"),
        format!("'{url}'"),
        format!("backend = 'postgres' '{url}'"),
        format!("url = \"{url}\""),
    ] {
        let error = sql.execute(create(&options)).unwrap_err();
        assert!(!format!("{error:?}").contains("s3cret"), "{error}");
    }
    sql.run(&create(&format!("{}, tenant = 'acme'", on_server(&url))));
    sql.run("INSERT INTO m (entity, v) VALUES ('a', 7)");
    reference.run("CREATE ROLE ann SUPERUSER LOGIN").unwrap();
    sql.run(&format!(
        "ALTER ARCHIVE m SET (url = '{}')",
        url.replace("//postgres", "//ann")
    ));
    reference.run("ALTER ROLE postgres NOLOGIN").unwrap();
    drop(sql);

    let mut sql = Database::open(&dir).unwrap().connect();
    assert_eq!(text(&mut sql, "SELECT v FROM m"), "7");
    assert!(!text(&mut sql, "SELECT * FROM system.archives").contains("s3cret"));
    let table = format!(
        "SELECT v FROM sluice_acme.a_{}",
        text(&mut sql, "SELECT stored_as FROM system.archives")
    );
    assert_eq!(reference.run(&table).unwrap().1, 1);
    sql.run("DROP ARCHIVE m");
    wait_until("the table to go", || reference.run(&table).is_err());
}

#[test]
fn the_buffers_follow_the_memory_limit() {
    let dir = tempfile::tempdir().unwrap();
    let builder = Database::builder().data_dir(dir.path());
    let mut sql = builder.memory_limit(16 << 20).open().unwrap().connect();
    sql.run("CREATE ARCHIVE notes (body TEXT)");
    for day in 1..=12 {
        sql.run(&format!(
            "INSERT INTO notes VALUES ('2026-01-{day}', 'a', repeat('x', 600000))"
        ));
        let folders = fs::read_dir(dir.path().join("archives/data/local")).unwrap();
        let files = folders
            .flat_map(|own| fs::read_dir(own.unwrap().path()).unwrap())
            .flatten();
        let buffered = files.filter(|own| own.path().extension().unwrap() == "arrows");
        // Four fill 2 MiB, and a flush may not yet have removed those that it has taken.
        assert!(buffered.count() <= 8, "on day {day}");
    }
    assert_eq!(text(&mut sql, "SELECT count(*) FROM notes"), "12");
}
