//! Replacing a view beside building it anew, and how planning grows with the graph.

mod planning;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use sluicedb::Connection;
use tempfile::TempDir;

use crate::measure::median;
use crate::{Result, machine};

const CUSTOMERS: i64 = 100_000;
const REGIONS: i64 = 1000;
const LOAD_ROWS: i64 = 250_000;
const FROM: &str = "FROM orders o JOIN customers c ON c.id = o.customer GROUP BY c.region";
const TARGET: f64 = 10.0;

/// A region's number of orders, and their sum.
type Totals = BTreeMap<i64, (i64, i64)>;

struct Variant {
    label: &'static str,
    select: &'static str,
    having: &'static str,
    /// The second column, if the region has a row.
    expected: fn(i64, i64) -> Option<i64>,
}

const VARIANTS: [Variant; 2] = [
    Variant {
        label: "another select list",
        select: "count(*) + sum(o.amount)",
        having: "",
        expected: |count, sum| Some(count + sum),
    },
    Variant {
        label: "a new HAVING",
        select: "count(*) + sum(o.amount)",
        having: "HAVING sum(o.amount) % 3 = 0",
        expected: |count, sum| (sum % 3 == 0).then_some(count + sum),
    },
];

#[derive(Args)]
pub(crate) struct Options {
    /// Rows of the join
    #[arg(long, default_value_t = 5_000_000, value_parser = value_parser!(i64).range(1..))]
    rows: i64,
    /// Timed runs of each statement
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    planning::run()?;
    let dir = TempDir::new_in(machine::data_dir()?)?;
    let database = machine::database(dir.path()).open()?;
    let db = &mut database.connect();
    let totals = load(db, options.rows)?;
    let mut times: [[Vec<Duration>; 2]; 2] = Default::default();
    for _ in 0..options.runs {
        define(db, "kept", "count(*) - sum(o.amount)", "")?;
        for (variant, times) in VARIANTS.iter().zip(&mut times) {
            for (view, times) in ["fresh", "kept"].into_iter().zip(times) {
                times.push(define(db, view, variant.select, variant.having)?);
                check(db, view, variant, &totals)?;
            }
            db.execute("DROP MATERIALIZED VIEW fresh")?;
        }
    }
    println!(
        "\nAn aggregate over a join of {} rows; medians of {} runs; answers checked",
        options.rows, options.runs
    );
    println!(
        "{:<22}{:>12}{:>12}{:>8}  target",
        "", "built anew", "replaced", "ratio"
    );
    for (variant, times) in VARIANTS.iter().zip(times) {
        let [fresh, kept] = times.map(|times| median(times).as_secs_f64());
        let verdict = if fresh / kept >= TARGET {
            "met"
        } else {
            "MISSED"
        };
        println!(
            "{:<22}{fresh:>10.3} s{kept:>10.3} s{:>8.1}  {TARGET} {verdict}",
            variant.label,
            fresh / kept
        );
    }
    Ok(database.close()?)
}

fn load(db: &mut Connection, rows: i64) -> Result<Totals> {
    db.execute_script(&format!(
        "CREATE TABLE customers (id BIGINT PRIMARY KEY, region BIGINT);
         CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, amount INTEGER);
         INSERT INTO customers SELECT n, n % {REGIONS} FROM generate_series(0, {CUSTOMERS} - 1) AS g(n)"
    ))?;
    let insert = format!(
        "INSERT INTO orders SELECT n, n * 7919 % {CUSTOMERS}, n % 997 FROM generate_series($1::BIGINT, $2::BIGINT) AS g(n)"
    );
    for first in (0..rows).step_by(LOAD_ROWS as usize) {
        db.execute_with(insert.as_str(), [first, rows.min(first + LOAD_ROWS) - 1])?;
    }
    let mut totals = Totals::new();
    for n in 0..rows {
        let (count, sum) = totals.entry(n * 7919 % CUSTOMERS % REGIONS).or_default();
        (*count, *sum) = (*count + 1, *sum + n % 997);
    }
    Ok(totals)
}

fn define(db: &mut Connection, view: &str, select: &str, having: &str) -> Result<Duration> {
    let statement = format!(
        "CREATE OR REPLACE MATERIALIZED VIEW {view} AS SELECT c.region, {select} AS n {FROM} {having}"
    );
    let started = Instant::now();
    db.execute(statement.as_str())?;
    Ok(started.elapsed())
}

fn check(db: &mut Connection, view: &str, variant: &Variant, totals: &Totals) -> Result {
    let found: Vec<(i64, i64)> =
        db.query_as(format!("SELECT * FROM {view} ORDER BY 1").as_str(), ())?;
    let expected = (totals.iter())
        .filter_map(|(&region, &(count, sum))| Some((region, (variant.expected)(count, sum)?)));
    match found.into_iter().eq(expected) {
        true => Ok(()),
        false => Err(format!("view {view} is wrong after {}", variant.label).into()),
    }
}
