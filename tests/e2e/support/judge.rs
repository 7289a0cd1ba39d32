//! Holds the product's tables to Tarantool's spaces, and its views to PostgreSQL's.

use std::collections::BTreeMap;
use std::io::Write;

use postgres::types::Type;
use postgres::{Client, Column, NoTls, SimpleQueryMessage};
use sluicedb_harness::Postgres;

use super::compare::{Kind, difference};
use super::shop::Space;
use super::views::View;
use super::{Row, Session, csv};

/// What PostgreSQL says that a view holds.
struct Answer {
    view: &'static View,
    kinds: Vec<Kind>,
    rows: Vec<Row>,
}

pub(crate) struct Judge {
    client: Client,
    _server: Postgres,
    spaces: Vec<Space>,
    answers: Vec<Answer>,
    /// The different results with rows that each view has had.
    history: BTreeMap<&'static str, Vec<Vec<Row>>>,
}

impl Judge {
    pub(crate) fn start() -> Self {
        let server = Postgres::start();
        let client = Client::connect(&server.url(), NoTls).unwrap();
        Self {
            client,
            _server: server,
            spaces: vec![],
            answers: vec![],
            history: BTreeMap::new(),
        }
    }

    /// Works out from scratch what `views` hold over `spaces`.
    pub(crate) fn expect(&mut self, spaces: Vec<Space>, views: &'static [View]) {
        self.client
            .batch_execute("DROP SCHEMA IF EXISTS shop CASCADE; CREATE SCHEMA shop")
            .unwrap();
        for space in &spaces {
            self.load(space);
        }
        self.spaces = spaces;
        self.answers = views.iter().map(|view| self.answer(view)).collect();
    }

    /// Compares every table and every view.
    pub(crate) fn check(&self, session: &mut impl Session, when: &str) {
        for space in &self.spaces {
            let kinds: Vec<_> = space
                .fields
                .iter()
                .map(|(_, kind)| column_of(kind).1)
                .collect();
            let query = format!("SELECT * FROM shop.{}", space.name);
            assert_answer(session, &query, &kinds, &space.rows, when);
        }
        for Answer { view, kinds, rows } in &self.answers {
            assert_answer(
                session,
                &format!("SELECT * FROM {}", view.name),
                kinds,
                rows,
                when,
            );
        }
    }

    /// Compares the query of every view, run as a one-off `SELECT`.
    pub(crate) fn check_one_off_queries(&self, session: &mut impl Session, when: &str) {
        for Answer { view, kinds, rows } in &self.answers {
            assert_answer(session, view.query, kinds, rows, when);
        }
    }

    /// A view that stayed empty, or never changed, would prove little by agreeing.
    pub(crate) fn assert_every_view_changed(&self) {
        for (view, results) in &self.history {
            assert!(
                results.len() > 1,
                "the workload did not exercise the view {view}"
            );
        }
    }

    fn load(&mut self, space: &Space) {
        let columns: Vec<_> = (space.fields.iter())
            .map(|(name, kind)| match name.as_str() {
                // No view reads this one, whose values do not fit a BIGINT.
                "serial" => "serial NUMERIC".to_owned(),
                _ => format!("{name} {}", column_of(kind).0),
            })
            .collect();
        let table = format!("shop.{}", space.name);
        self.client
            .batch_execute(&format!("CREATE TABLE {table} ({})", columns.join(", ")))
            .unwrap();
        let mut copy = self
            .client
            .copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv)"))
            .unwrap();
        copy.write_all(
            space
                .rows
                .iter()
                .map(csv::record)
                .collect::<String>()
                .as_bytes(),
        )
        .unwrap();
        copy.finish().unwrap();
    }

    fn answer(&mut self, view: &'static View) -> Answer {
        let View { name, query } = view;
        self.client
            .batch_execute(&format!("CREATE VIEW {name} AS {query}"))
            .unwrap();
        let kinds = self
            .client
            .prepare(query)
            .unwrap()
            .columns()
            .iter()
            .map(kind_of)
            .collect();
        let mut rows: Vec<Row> = Vec::new();
        for message in self.client.simple_query(query).unwrap() {
            if let SimpleQueryMessage::Row(row) = message {
                rows.push(
                    (0..row.len())
                        .map(|i| row.get(i).map(str::to_owned))
                        .collect(),
                );
            }
        }
        rows.sort();
        let history = self.history.entry(name).or_default();
        if !rows.is_empty() && !history.contains(&rows) {
            history.push(rows.clone());
        }
        Answer { view, kinds, rows }
    }
}

fn assert_answer(
    session: &mut impl Session,
    query: &str,
    kinds: &[Kind],
    rows: &[Row],
    when: &str,
) {
    if let Some(difference) = difference(kinds, rows, &session.select(query)) {
        panic!("wrong answer {when}\n{query}\n{difference}");
    }
}

/// The PostgreSQL type and the comparison for a Tarantool type.
fn column_of(field_type: &str) -> (&'static str, Kind) {
    match field_type {
        "unsigned" | "integer" => ("BIGINT", Kind::Exact),
        "decimal" => ("NUMERIC(38, 10)", Kind::Exact),
        "double" => ("DOUBLE PRECISION", Kind::Float),
        "boolean" => ("BOOLEAN", Kind::Boolean),
        "string" => ("TEXT", Kind::Text),
        "uuid" => ("UUID", Kind::Text),
        "array" | "map" | "any" => ("TEXT", Kind::Json),
        other => panic!("the workload has a field of the unexpected type {other}"),
    }
}

fn kind_of(column: &Column) -> Kind {
    match (column.type_(), column.name().starts_with("approx_")) {
        (&Type::NUMERIC, true) => Kind::Quotient,
        (&Type::FLOAT8, true) => Kind::FloatSum,
        (&Type::NUMERIC | &Type::INT8 | &Type::INT4, _) => Kind::Exact,
        (&Type::FLOAT8, _) => Kind::Float,
        (&Type::BOOL, _) => Kind::Boolean,
        _ => Kind::Text,
    }
}
