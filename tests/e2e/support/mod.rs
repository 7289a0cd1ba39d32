//! The workload, the two ways to reach the product, and the judge of its answers.

pub(crate) mod csv;
pub(crate) mod fixture;
pub(crate) mod judge;
pub(crate) mod shell;
pub(crate) mod shop;
pub(crate) mod sql;
pub(crate) mod views;

use std::path::Path;

use sluicedb::Connection;
pub(crate) use sluicedb_tests::{Row, compare};

/// The product under test. Both methods panic when the statement fails.
pub(crate) trait Session {
    fn run(&mut self, statement: &str);
    fn select(&mut self, query: &str) -> Vec<Row>;
}

impl Session for Connection {
    fn run(&mut self, statement: &str) {
        if let Err(error) = self.execute(statement) {
            panic!("{error}\nin: {statement}");
        }
    }

    fn select(&mut self, query: &str) -> Vec<Row> {
        let rows = self.query(query).and_then(|rows| rows.into_text());
        rows.unwrap_or_else(|error| panic!("{error}\nin: {query}"))
    }
}

/// The statement that makes the journal in `dir` the source `shop`.
pub(crate) fn create_source(dir: &Path) -> String {
    let dir = dir.to_str().unwrap().replace('\'', "''");
    format!("CREATE SOURCE IF NOT EXISTS shop WITH (connector = 'tarantool', dir = '{dir}')")
}

pub(crate) fn row<const N: usize>(values: [&str; N]) -> Row {
    values.map(|value| Some(value.to_owned())).into()
}
