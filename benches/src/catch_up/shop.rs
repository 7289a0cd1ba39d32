//! The workload, the view over it, and the check of that view.

use std::path::Path;

use indicatif::ProgressBar;
use sluicedb_harness::Tarantool;

use crate::Result;

pub(super) const WORKLOAD: &str = include_str!("shop.lua");
pub(super) const MEMTX_MEMORY: u64 = 8 << 30;
pub(super) const READ_VIEW: &str = "SELECT region, status, orders, revenue FROM sales";
const ROWS_PER_CUSTOMER: u32 = 30;
const ROWS_PER_CALL: u32 = 100_000;

/// The rows of the view, as text.
pub(super) type Answer = Vec<Vec<String>>;

/// The script that makes the source and the view.
pub(super) fn pipeline(journal: &Path) -> String {
    let journal = journal.to_string_lossy().replace('\'', "''");
    format!(
        "CREATE SOURCE shop WITH (connector = 'tarantool', dir = '{journal}');
         CREATE MATERIALIZED VIEW sales AS
             SELECT c.region, o.status, count(*) AS orders, sum(o.amount) AS revenue
             FROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id
             GROUP BY c.region, o.status;
         FLUSH"
    )
}

/// Starts a Tarantool in `dir` whose newest snapshot holds the empty spaces and nothing else.
pub(super) fn open(dir: &Path) -> Tarantool {
    let server = Tarantool::builder()
        .dir(dir)
        .cfg("memtx_memory", MEMTX_MEMORY)
        .cfg("checkpoint_count", 1)
        .start();
    server.eval(WORKLOAD);
    server.eval("box.snapshot()");
    server
}

/// Has `server` log `rows` rows.
pub(super) fn write(server: &Tarantool, rows: u32) {
    eprintln!("Tarantool is writing {rows} rows");
    let progress = ProgressBar::new(rows.into());
    for written in (0..rows).step_by(ROWS_PER_CALL as usize) {
        let count = ROWS_PER_CALL.min(rows - written);
        server.eval(&format!(
            "shop.write({count}, {})",
            rows / ROWS_PER_CUSTOMER
        ));
        progress.inc(count.into());
    }
    progress.finish_and_clear();
}

/// What the view must hold, computed by Tarantool from its spaces.
pub(super) fn answer(server: &Tarantool) -> Result<Answer> {
    Ok(serde_json::from_value(server.eval("return shop.answer()"))?)
}

pub(super) fn check(expected: &Answer, actual: &Answer) -> Result {
    let (expected, actual) = (canonical(expected), canonical(actual));
    if expected.is_empty() || expected.len() != actual.len() {
        return Err(format!(
            "wrong answer: {} rows, not {}",
            actual.len(),
            expected.len()
        )
        .into());
    }
    match expected
        .iter()
        .zip(&actual)
        .find(|(expected, actual)| expected != actual)
    {
        Some((expected, actual)) => {
            Err(format!("wrong answer: {actual:?}, not {expected:?}").into())
        }
        None => Ok(()),
    }
}

/// Sorted, and without zeros at the end of fractions.
fn canonical(answer: &Answer) -> Vec<Vec<&str>> {
    fn trim(value: &str) -> &str {
        if value.contains('.') {
            value.trim_end_matches('0').trim_end_matches('.')
        } else {
            value
        }
    }
    let mut rows: Vec<Vec<&str>> = answer
        .iter()
        .map(|row| row.iter().map(|value| trim(value)).collect())
        .collect();
    rows.sort();
    rows
}
