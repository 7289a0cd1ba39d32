//! The rows that both engines get, and the aggregate that they must keep.

use std::collections::BTreeMap;
use std::path::Path;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb::Database;

use super::Result;

pub(super) const INSERT: &str = "INSERT INTO orders (id, region, amount) VALUES ($1, $2, $3)";
pub(super) const AGGREGATE: &str =
    "SELECT region, count(*) AS orders, sum(amount) AS amount FROM orders GROUP BY region";
pub(super) const READ_TOTALS: &str = "SELECT region, orders, amount FROM totals";

const REGIONS: i32 = 100;

/// Id, region and amount.
pub(super) type Order = (i64, i32, i32);

/// A row of the aggregate: region, number of orders and their amount.
pub(super) type Total = (i32, i64, i64);

/// The order with an id, which is the same in every run.
pub(super) fn order(id: i64) -> Order {
    let mut random = StdRng::seed_from_u64(id.cast_unsigned());
    (
        id,
        random.random_range(0..REGIONS),
        random.random_range(1..10_000),
    )
}

/// A new database with the table and, if a mode is given, the view `totals`.
pub(super) fn create(dir: &Path, mode: Option<&str>) -> Result<Database> {
    let database = crate::machine::database(dir).open()?;
    let mut connection = database.connect();
    connection.execute("CREATE TABLE orders (id BIGINT PRIMARY KEY, region INTEGER NOT NULL, amount INTEGER NOT NULL)")?;
    if let Some(mode) = mode {
        connection.execute(format!(
            "CREATE MATERIALIZED VIEW totals WITH (mode = '{mode}') AS {AGGREGATE}"
        ))?;
    }
    Ok(database)
}

/// Fails unless `found` is the aggregate of `written`.
pub(super) fn check(
    what: &str,
    mut found: Vec<Total>,
    written: impl Iterator<Item = Order>,
) -> Result {
    let mut expected = BTreeMap::new();
    for (_, region, amount) in written {
        let (_, orders, sum) = expected.entry(region).or_insert((region, 0, 0));
        *orders += 1;
        *sum += i64::from(amount);
    }
    let expected: Vec<Total> = expected.into_values().collect();
    found.sort_unstable();
    if found != expected {
        return Err(format!(
            "{what} has the totals {found:?}, but the rows written have {expected:?}"
        )
        .into());
    }
    Ok(())
}
