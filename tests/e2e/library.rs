//! The Rust API: what `sluicedb` promises beyond the meaning of its SQL.

mod asynchronous;
mod closing;
mod events;
mod guards;
mod statements;
mod subscriptions;
mod system;
mod values;

use std::fmt::Debug;
use std::time::Duration;

use sluicedb::{Connection, Database, ErrorKind, Subscription, Update};

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT DEFAULT 'none')";

/// More rows than a query computes ahead of its reader.
const FILL: &str = "INSERT INTO t (id) SELECT * FROM generate_series(1, 60000)";

fn with_table() -> (Database, Connection) {
    let database = Database::in_memory().unwrap();
    let mut connection = database.connect();
    connection.execute(TABLE).unwrap();
    (database, connection)
}

fn ids(connection: &mut Connection) -> Vec<i32> {
    let query = "SELECT id FROM t ORDER BY id";
    connection.query_as(query, ()).unwrap()
}

#[track_caller]
fn next(subscription: &mut Subscription) -> Update {
    subscription.recv_timeout(PATIENCE).unwrap().unwrap()
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: sluicedb::Result<T>, kind: ErrorKind, part: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(part), "{error}");
}
