//! The CPU time that a database with 100 views takes while nothing happens.

use std::time::Duration;
use std::{fs, thread};

use sluicedb::{Connection, Database};
use tempfile::TempDir;

use crate::measure::Usage;
use crate::{Result, machine};

const VIEWS: usize = 100;
const SETTLING: Duration = Duration::from_secs(3);
const MEASURED: Duration = Duration::from_secs(20);
const MOST_PERCENT: f64 = 1.0;

/// What follows a view's name. Each counts all rows of `orders` or of `visits`.
const KINDS: [&str; 5] = [
    "WITH (mode = 'transactional') AS SELECT count(*) AS n FROM orders",
    "AS SELECT count(DISTINCT id) AS n FROM orders",
    "AS SELECT count(*) AS n FROM orders o JOIN visits v ON v.id = o.id",
    "AS SELECT count(*) AS n FROM visits",
    "AS SELECT count(*) AS n FROM orders WHERE placed > now() - INTERVAL '1' HOUR",
];

pub(crate) fn run() -> Result {
    machine::describe()?;
    let folder = TempDir::new_in(machine::data_dir()?)?;
    let database = Database::open(folder.path().join("data"))?;
    let db = &mut database.connect();
    db.set_base_dir(folder.path());
    fs::create_dir(folder.path().join("visits"))?;
    db.execute_script(
        "CREATE TABLE orders (id BIGINT PRIMARY KEY, placed TIMESTAMPTZ);
         CREATE SOURCE visits (id BIGINT) WITH (connector = 'file', path = 'visits', header = false)",
    )?;
    for (number, kind) in KINDS.iter().cycle().take(VIEWS).enumerate() {
        db.execute_script(&format!("CREATE MATERIALIZED VIEW v{number} {kind}"))?;
    }
    let mut add_row = |row: i64| -> Result {
        fs::write(
            folder.path().join(format!("visits/{row}.csv")),
            format!("{row}\n"),
        )?;
        db.execute_script(&format!("INSERT INTO orders VALUES ({row}, now()); FLUSH"))?;
        check(db, row)
    };
    add_row(1)?;
    thread::sleep(SETTLING);
    let usage = Usage::of_call(|| {
        thread::sleep(MEASURED);
        Ok(())
    })?;
    add_row(2)?;
    let percent = 100.0 * usage.cpu.div_duration_f64(usage.wall);
    let verdict = if percent < MOST_PERCENT {
        "met"
    } else {
        "MISSED"
    };
    println!(
        "\n{VIEWS} views, idle for {MEASURED:?}: {percent:.2}% of a core; under {MOST_PERCENT}% {verdict}; answers checked"
    );
    Ok(database.close()?)
}

fn check(db: &mut Connection, rows: i64) -> Result {
    for number in 0..VIEWS {
        let found: Vec<(i64,)> = db.query_as(format!("SELECT n FROM v{number}").as_str(), ())?;
        if found != [(rows,)] {
            return Err(format!("view v{number} has {found:?}, not {rows}").into());
        }
    }
    Ok(())
}
