//! The README's example with Tarantool.

use std::path::Path;
use std::process::Command;

use bigdecimal::BigDecimal;
use tempfile::TempDir;

use crate::support::shell::binary;
use crate::support::{Row, csv};

/// What PostgreSQL 15 answers to the example's queries, over the rows that Tarantool 2.6 recovers
/// from the example's journal.
const EXPECTED: &str = include_str!("example.csv");

fn run_example(options: &[&str]) -> String {
    let output = Command::new(binary())
        .args(["sql", "-f", "docs/examples/shop.sql"])
        .args(options)
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Headers and rows in their order, with numbers free of trailing zeros.
fn parse(text: &str) -> Vec<Row> {
    let canonical = |text: String| {
        text.parse().map_or(text, |number: BigDecimal| {
            number.normalized().to_plain_string()
        })
    };
    let records = csv::records(text.as_bytes());
    records
        .map(|row| row.into_iter().map(|value| value.map(canonical)).collect())
        .collect()
}

#[test]
fn the_example_prints_its_views_as_tables() {
    let output = run_example(&[]);
    for row in parse(EXPECTED) {
        let shows_row = |line: &str| row.iter().flatten().all(|value| line.contains(value));
        assert!(
            output.lines().any(shows_row),
            "{row:?} is not in:\n{output}"
        );
    }
}

#[test]
fn the_example_gives_the_same_values_when_run_again() {
    let data = TempDir::new().unwrap();
    for _ in 0..2 {
        let output = run_example(&["--format", "csv", "--data", data.path().to_str().unwrap()]);
        assert_eq!(parse(&output), parse(EXPECTED));
    }
}
