//! The queries, which are those that the tests hold to PostgreSQL's answers.

use super::tables::{TABLES, Table};

const ALL: &str = include_str!("../../../tests/queries/nexmark/queries.sql");

#[derive(Clone, Copy)]
pub(super) struct Query {
    pub(super) number: usize,
    pub(super) text: &'static str,
}

impl Query {
    /// By their numbers.
    pub(super) fn all() -> Vec<Self> {
        let query = |(number, part): (usize, &'static str)| Self {
            number,
            text: (part.split_once('\n').expect("a title comes first").1.trim())
                .trim_end_matches(';'),
        };
        ALL.split("\n-- q").skip(1).enumerate().map(query).collect()
    }

    /// Those that it reads.
    pub(super) fn tables(self) -> impl Iterator<Item = &'static Table> {
        TABLES.iter().filter(move |table| {
            ["FROM ", "JOIN ", "tumble(", "hop(", "session("]
                .iter()
                .any(|before| self.text.contains(&format!("{before}{}", table.name)))
        })
    }

    /// Whether its answer depends on when the rows were read.
    pub(super) fn uses_ingestion_time(self) -> bool {
        self.text.contains("ingested")
    }
}
