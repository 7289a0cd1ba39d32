//! Short ways to run statements, here and on PostgreSQL.

use postgres::{Client, NoTls, SimpleQueryMessage};
use sluicedb::{Connection, Database, ErrorKind};
use sluicedb_harness::Postgres;

use super::{Row, Session};

pub(crate) struct Reference {
    pub(crate) client: Client,
    pub(crate) server: Postgres,
}

impl Reference {
    pub(crate) fn start() -> Option<Self> {
        let server = Postgres::available().then(Postgres::start)?;
        let client = Client::connect(&server.url(), NoTls).unwrap();
        Some(Self { client, server })
    }

    /// The statement's rows, sorted, and its count.
    pub(crate) fn run(&mut self, statement: &str) -> Result<(Vec<Row>, u64), postgres::Error> {
        let (mut rows, mut count) = (Vec::new(), 0);
        for message in self.client.simple_query(statement)? {
            match message {
                SimpleQueryMessage::Row(row) => {
                    rows.push(
                        (0..row.len())
                            .map(|at| row.get(at).map(str::to_owned))
                            .collect(),
                    );
                }
                SimpleQueryMessage::CommandComplete(rows) => count = rows,
                _ => {}
            }
        }
        Ok((sorted(rows), count))
    }
}

pub(crate) fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows
}

pub(crate) fn database(script: &str) -> (Database, Connection) {
    let database = Database::in_memory().unwrap();
    let mut connection = database.connect();
    connection.execute_script(script).unwrap();
    (database, connection)
}

/// The rows in their order, as in `1,a; 2,-`.
#[track_caller]
pub(crate) fn text(connection: &mut Connection, query: &str) -> String {
    let line = |row: Row| {
        let values: Vec<_> = row
            .iter()
            .map(|value| value.as_deref().unwrap_or("-"))
            .collect();
        values.join(",")
    };
    connection
        .select(query)
        .into_iter()
        .map(line)
        .collect::<Vec<_>>()
        .join("; ")
}

#[track_caller]
pub(crate) fn assert_refused(
    connection: &mut Connection,
    statement: &str,
    kind: ErrorKind,
    part: &str,
) {
    let outcome = connection
        .execute(statement)
        .and_then(|outcome| match outcome {
            sluicedb::Outcome::Rows(rows) => rows.into_text().map(drop),
            _ => Ok(()),
        });
    let error = outcome.expect_err(statement);
    assert!(
        error.kind() == kind && error.to_string().contains(part),
        "{statement}: {error:?}"
    );
}
