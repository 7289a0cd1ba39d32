//! Runs the queries of a benchmark as views, beside PostgreSQL.

use std::collections::BTreeSet;

use sluicedb::{Connection, Database};
use sluicedb_tests::compare::{Kind, difference, misplaced};
use sluicedb_tests::postgres_rows;

use crate::support::sql::Reference;
use crate::support::{Row, Session};

pub(super) struct Suite {
    pub(super) ours: Connection,
    pub(super) reference: Reference,
    pub(super) queries: Vec<Query>,
}

pub(super) struct Query {
    name: String,
    text: &'static str,
    pub(super) postgres_text: String,
    /// PostgreSQL's answers so far, the latest last.
    answers: Vec<Vec<Row>>,
}

impl Suite {
    /// In `queries`, each follows a line like `-- q1: title`.
    pub(super) fn start(queries: &'static str) -> Option<Self> {
        let query = |part: &'static str| {
            let (title, text) = part.split_once('\n').unwrap();
            let text = text.trim().trim_end_matches(';');
            Query {
                name: format!("q{}", title.split_once(':').unwrap().0),
                text,
                postgres_text: text.to_owned(),
                answers: Vec::new(),
            }
        };
        Some(Self {
            reference: Reference::start()?,
            ours: Database::builder().workers(2).open().unwrap().connect(),
            queries: queries.split("\n-- q").skip(1).map(query).collect(),
        })
    }

    pub(super) fn run_on_both(&mut self, script: &str) {
        self.reference.client.batch_execute(script).unwrap();
        self.ours.execute_script(script).unwrap();
    }

    pub(super) fn create_views(&mut self, mode: &str) {
        for Query { name, text, .. } in &self.queries {
            let options = format!("WITH (mode = '{mode}')");
            (self.ours).run(&format!(
                "CREATE MATERIALIZED VIEW {mode}_{name} {options} AS {text}"
            ));
        }
    }

    /// Holds the views of these modes to PostgreSQL's present answers.
    pub(super) fn check_views(&mut self, modes: &[&str], when: &str) {
        let client = &mut self.reference.client;
        client.batch_execute("ANALYZE").unwrap();
        for query in &mut self.queries {
            let expected = postgres_rows(client, &query.postgres_text).unwrap();
            let kinds = query.kinds(client);
            for view in modes.iter().map(|mode| format!("{mode}_{}", query.name)) {
                let actual = self.ours.select(&format!("SELECT * FROM {view}"));
                if let Some(difference) = difference(&kinds, &expected, &actual) {
                    panic!("{view} is wrong {when}: {difference}");
                }
            }
            query.answers.push(expected);
        }
    }

    /// Holds the queries themselves to the answers that the views were last held to.
    pub(super) fn check_one_off_queries(&mut self) {
        for query in &self.queries {
            let (expected, actual) = (query.answers.last().unwrap(), self.ours.select(query.text));
            let kinds = query.kinds(&mut self.reference.client);
            let is_sorted = query.text.contains("\nORDER BY");
            let fault = difference(&kinds, expected, &actual)
                .or_else(|| misplaced(&kinds, expected, &actual).filter(|_| is_sorted));
            assert_eq!(fault, None, "{}", query.name);
        }
    }

    pub(super) fn verify_views(&mut self, mode: &str) {
        for query in &self.queries {
            self.ours.run(&format!("VERIFY {mode}_{}", query.name));
        }
    }

    /// A query that finds nothing, or that the last change passes by, would prove little.
    pub(super) fn assert_all_results_changed(&self) {
        let is_idle = |query: &&Query| {
            let [.., before, after] = &query.answers[..] else {
                return true;
            };
            let has_values = |rows: &[Row]| rows.iter().flatten().any(Option::is_some);
            let set = |rows: &[Row]| rows.iter().cloned().collect::<BTreeSet<_>>();
            !(has_values(before) || has_values(after)) || set(before) == set(after)
        };
        let idle: Vec<_> = self
            .queries
            .iter()
            .filter(is_idle)
            .map(|own| &own.name)
            .collect();
        assert!(idle.is_empty(), "the data did not exercise {idle:?}");
    }
}

impl Query {
    fn kinds(&self, client: &mut postgres::Client) -> Vec<Kind> {
        let prepared = client.prepare(&self.postgres_text).unwrap();
        prepared.columns().iter().map(Kind::of).collect()
    }
}

/// Statements that insert rows of values in their text form. `target` may name columns.
pub(super) fn inserts(target: &str, rows: &[Vec<String>]) -> String {
    let tuple = |row: &Vec<String>| {
        let values: Vec<_> = row.iter().map(|value| value.replace('\'', "''")).collect();
        format!("('{}')", values.join("', '"))
    };
    let statement = |rows: &[Vec<String>]| {
        let tuples: Vec<_> = rows.iter().map(tuple).collect();
        format!("INSERT INTO {target} VALUES {};", tuples.join(", "))
    };
    rows.chunks(1000).map(statement).collect()
}
