//! A connection's time zone, and that of a view.

use sluicedb::ErrorKind::Invalid;
use sluicedb::TextColumn;

use super::{MODES, Reference, assert_refused, database, open, sorted, text};
use crate::support::Session;

#[test]
fn times_are_read_and_printed_as_in_postgresql() {
    let Some(mut reference) = Reference::start() else {
        return;
    };
    let (_database, mut db) = database("");
    let (all, show) = (
        "SELECT *, z::TEXT, z::DATE, date_trunc('day', z) FROM v",
        "SHOW TimeZone",
    );
    for statement in [
        "SET TIME ZONE 'UTC'",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, z TIMESTAMPTZ, p TIMESTAMP)",
        "CREATE VIEW v AS SELECT *, extract(hour FROM z) AS h FROM t",
        "INSERT INTO t VALUES (1, '2024-03-31 00:30', '2024-03-31 00:30')",
        "SET TimeZone = 'europe/vienna'",
        show,
        "INSERT INTO t VALUES (2, '2024-03-31 03:30', TIMESTAMPTZ '2024-07-01 00:00+00'), (3, DATE '2024-07-01', NULL) RETURNING *",
        "UPDATE t SET z = p, p = z WHERE id = 1 RETURNING *",
        all,
        "SELECT z FROM t WHERE id = 2",
        "BEGIN",
        "SET TIME ZONE -7",
        all,
        "SAVEPOINT s",
        "SET timezone TO 'Asia/Kolkata'",
        all,
        "ROLLBACK TO s",
        all,
        "ROLLBACK",
        show,
        "BEGIN",
        "SET SESSION TIME ZONE 'America/New_York'",
        "COMMIT",
        "SHOW TIME ZONE",
        "CREATE TABLE d (z TIMESTAMPTZ DEFAULT '2024-01-01 12:00')",
        "SET TIME ZONE 'Asia/Tokyo'",
        "INSERT INTO d DEFAULT VALUES RETURNING z",
        all,
    ] {
        let ours = match db.execute(statement).unwrap() {
            sluicedb::Outcome::Rows(rows) => sorted(rows.into_text().unwrap()),
            _ => Vec::new(),
        };
        assert_eq!(ours, reference.run(statement).unwrap().0, "{statement}");
    }
    assert_refused(
        &mut db,
        "SET TIME ZONE 'Mars/Olympus'",
        Invalid,
        "Mars/Olympus",
    );
    db.run("RESET TimeZone");
    assert_eq!(text(&mut db, show), "UTC");
}

#[test]
fn a_prepared_statement_takes_the_zone_of_whoever_runs_it() {
    let (database, mut utc) = database("");
    let mut tokyo = database.connect();
    tokyo.run("SET TIME ZONE 'Asia/Tokyo'");
    let statement = utc.prepare("SELECT extract(epoch FROM $1::TIMESTAMPTZ)::BIGINT, extract(hour FROM to_timestamp(0))::BIGINT").unwrap();
    for _ in 0..2 {
        let answers = [&mut utc, &mut tokyo].map(|db| {
            db.query_one::<(i64, i64)>(&statement, ["1970-01-01 09:00"])
                .unwrap()
        });
        assert_eq!(answers, [(32_400, 0), (0, 9)]);
    }
}

#[test]
fn a_materialized_view_keeps_its_zone() {
    let days = "SELECT date_trunc('day', z) AS day, count(*) FROM t GROUP BY 1";
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        open(dir.path()).execute_script(&format!(
            "CREATE TABLE t (z TIMESTAMPTZ); SET TIME ZONE 'Asia/Tokyo'; CREATE MATERIALIZED VIEW v WITH (mode = '{mode}') AS {days}"
        )).unwrap();
        let mut db = open(dir.path());
        db.run("INSERT INTO t VALUES ('2024-01-01 16:00'), ('2024-01-02 14:00')");
        assert_eq!(text(&mut db, "SELECT * FROM v"), "2024-01-01 15:00:00+00,2");
        db.execute_script("VERIFY v; SET TIME ZONE 'Asia/Tokyo'")
            .unwrap();
        let update = db
            .subscribe(format!("SUBSCRIBE {days}"))
            .unwrap()
            .recv()
            .unwrap();
        let mut day = String::new();
        TextColumn::new(update.to_batch().column(2))
            .unwrap()
            .write(0, &mut day);
        assert_eq!(
            (&*day, update.diffs()),
            ("2024-01-02 00:00:00+09", &[1][..])
        );
    }
}
