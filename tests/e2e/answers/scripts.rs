//! Runs the sqllogictest scripts in `tests/scripts`.
//!
//! Those in `sql` run on PostgreSQL, which checks what they expect, as one-off queries, and with
//! each query as a view. A view is created when its query first comes, so a script that repeats the
//! query after a write reads a view that has followed that write.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fs, io};

use postgres::{Client, NoTls};
use sluicedb::{Connection, Database};
use sluicedb_harness::Postgres;
use sluicedb_tests::{Row, postgres_rows};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

#[test]
fn postgresql_gives_what_the_scripts_expect() {
    let Some(server) = Postgres::available().then(Postgres::start) else {
        return;
    };
    run_all("sql", "postgresql", || {
        let mut client = Client::connect(&server.url(), NoTls).unwrap();
        client
            .batch_execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            .unwrap();
        Subject::Postgres(Box::new(client))
    });
}

#[test]
fn scripts_pass_as_one_off_queries() {
    run_all("sql", "one-off", || Subject::OneOff(connect(2)));
}

#[test]
fn scripts_pass_as_transactional_views() {
    run_all("sql", "transactional", || {
        Subject::Views(connect(1), "transactional", HashMap::new())
    });
}

#[test]
fn scripts_pass_as_deferred_views_on_any_number_of_workers() {
    for workers in [1, 3] {
        run_all("sql", "deferred", || {
            Subject::Views(connect(workers), "deferred", HashMap::new())
        });
    }
}

#[test]
fn scripts_of_rollups_pass() {
    run_all("rollups", "one-off", || Subject::OneOff(connect(1)));
}

fn connect(workers: usize) -> Connection {
    Database::builder()
        .workers(workers)
        .open()
        .unwrap()
        .connect()
}

/// `label` is what `onlyif` and `skipif` name.
fn run_all(folder: &str, label: &str, subject: impl Fn() -> Subject) {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("scripts")
        .join(folder);
    let scripts: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!scripts.is_empty());
    let run = |script| {
        let mut runner = Runner::new(|| std::future::ready(Ok(subject())));
        runner.add_label(label);
        runner
            .run_file(script)
            .err()
            .map(|error| error.display(false).to_string())
    };
    let failures: String = scripts.into_iter().filter_map(run).collect();
    assert!(failures.is_empty(), "{failures}");
}

enum Subject {
    Postgres(Box<Client>),
    OneOff(Connection),
    /// The mode, and the view of each query.
    Views(Connection, &'static str, HashMap<String, String>),
}

impl DB for Subject {
    type Error = io::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> io::Result<DBOutput<DefaultColumnType>> {
        let rows = match self {
            Self::Postgres(client) => postgres_rows(client, sql)
                .map_err(|error| io::Error::other(error.as_db_error().unwrap().message())),
            Self::OneOff(connection) => ours(connection, sql),
            Self::Views(connection, mode, views) if sql.starts_with("SELECT") => {
                if !views.contains_key(sql) {
                    let view = format!("view_{}", views.len());
                    ours(
                        connection,
                        &format!("CREATE MATERIALIZED VIEW {view} WITH (mode = '{mode}') AS {sql}"),
                    )?;
                    views.insert(sql.to_owned(), view);
                }
                ours(connection, &format!("SELECT * FROM {}", views[sql]))
            }
            Self::Views(connection, ..) => ours(connection, sql),
        }?;
        if !sql.starts_with("SELECT") {
            return Ok(DBOutput::StatementComplete(0));
        }
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)],
            rows: (rows.into_iter())
                .map(|row| row.into_iter().map(spell).collect())
                .collect(),
        })
    }
}

fn ours(connection: &mut Connection, sql: &str) -> io::Result<Vec<Row>> {
    let rows = match sql.starts_with("SELECT") {
        true => connection.query(sql).and_then(|rows| rows.into_text()),
        false => connection.execute_script(sql).map(|()| Vec::new()),
    };
    rows.map_err(io::Error::other)
}

/// Hides the two differences of spelling: booleans, and zeros at the end of a decimal.
fn spell(value: Option<String>) -> String {
    let is_decimal =
        |text: &str| text.contains('.') && !text.contains('e') && text.parse::<f64>().is_ok();
    let text = match value.as_deref() {
        None => "NULL",
        Some("t") => "true",
        Some("f") => "false",
        Some(text) if is_decimal(text) => text.trim_end_matches('0').trim_end_matches('.'),
        Some(text) => text,
    };
    text.to_owned()
}
