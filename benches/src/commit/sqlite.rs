//! The peer: SQLite with a write-ahead log that is synced at every commit.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use super::Result;
use super::orders::Total;

const SCHEMA: &str = "
    CREATE TABLE orders (id INTEGER PRIMARY KEY, region INTEGER NOT NULL, amount INTEGER NOT NULL);
    CREATE TABLE totals (region INTEGER PRIMARY KEY, orders INTEGER NOT NULL, amount INTEGER NOT NULL);
    CREATE TRIGGER keep_totals AFTER INSERT ON orders BEGIN
        INSERT INTO totals VALUES (new.region, 1, new.amount)
        ON CONFLICT (region) DO UPDATE SET orders = orders + 1, amount = amount + excluded.amount;
    END;";

/// The version, and the system call that it syncs with, which is chosen when it is compiled.
pub(super) fn describe() -> String {
    let flags = option_env!("LIBSQLITE3_FLAGS").unwrap_or_default();
    let call = if flags.contains("HAVE_FDATASYNC") {
        "fdatasync"
    } else {
        "fsync"
    };
    format!("SQLite {}, syncing with {call}", rusqlite::version())
}

/// A new database. Its log keeps its file for as long as a connection is open.
pub(super) fn create(path: &Path) -> Result<Connection> {
    let connection = connect(path)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return Err(format!("SQLite stays in journal mode {mode}").into());
    }
    connection.execute_batch(SCHEMA)?;
    Ok(connection)
}

pub(super) fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(600))?;
    // On macOS only `fullfsync` reaches the disk, as Rust's sync does.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    Ok(connection)
}

pub(super) fn totals(connection: &Connection, query: &str) -> Result<Vec<Total>> {
    let mut query = connection.prepare(query)?;
    let rows = query.query_map([], |row| row.try_into())?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}
