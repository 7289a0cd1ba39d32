//! The sink, which keeps a table equal to a query. Its position commits in the same transaction.

mod statements;

use arrow_array::{Array, RecordBatch};
use async_trait::async_trait;
use sluicedb_connector::{Error, Result, Setup, Sink};
use sluicedb_expr::TextColumn;

use self::statements::{COUNT_REMOVED, POSITIONS, Target};
use crate::connection::{Connection, LOGIN_OPTIONS, Login, literal};

/// Rows are sent about so many bytes at a time.
const HELD_BYTES: usize = 4 << 20;

pub(crate) struct TableSink {
    login: Login,
    target: Target,
    connection: Option<Connection>,
    /// What the server has committed.
    version: u64,
    is_in_transaction: bool,
    /// Lines for `COPY` that have not been sent.
    added: Vec<u8>,
    removed: Vec<u8>,
    /// The copies that are yet to be deleted, and whether any has a NULL where it is looked up.
    removals: (u64, bool),
}

impl TableSink {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        setup
            .options
            .allow_only(&[&LOGIN_OPTIONS[..], &["table", "key"]].concat())?;
        Ok(Self {
            login: Login::new(setup)?,
            target: Target::new(setup)?,
            connection: None,
            version: 0,
            is_in_transaction: false,
            added: Vec::new(),
            removed: Vec::new(),
            removals: (0, false),
        })
    }

    fn connection(&mut self) -> Result<&mut Connection> {
        self.connection
            .as_mut()
            .ok_or_else(|| Error::Engine("the sink is not open".to_owned()))
    }

    fn run(&mut self, sql: &str) -> Result<u64> {
        Ok(self.connection()?.run(sql)?.count)
    }

    /// Creates what is missing, and reads the position.
    fn prepare(&mut self, connection: &mut Connection) -> Result<u64> {
        let target = &mut self.target;
        let found = format!(
            "BEGIN; SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass({})), current_schema())",
            literal(&target.table())
        );
        target.schema = target
            .schema
            .take()
            .or(connection.row(&found)?.and_then(|own| own.get(0).ok()));
        let (table, positions) = (target.table(), target.beside(POSITIONS));
        let create_positions = format!(
            "CREATE TABLE {positions} (target regclass PRIMARY KEY, sink text NOT NULL, version bigint NOT NULL)"
        );
        for (name, create) in [
            (&positions, create_positions),
            (&table, target.create_table()),
        ] {
            if connection
                .row(&format!(
                    "SELECT WHERE to_regclass({}) IS NULL",
                    literal(name)
                ))?
                .is_some()
            {
                connection.run(&create)?;
            }
        }
        connection.run(&target.create_removed())?;
        // The lock waits for a commit of an earlier connection that may still be under way.
        let position = connection.row(&format!(
            "SELECT sink, version FROM {positions} WHERE target = {} FOR UPDATE",
            target.regclass()
        ))?;
        if position.is_none()
            && connection
                .row(&format!("SELECT FROM {table} LIMIT 1"))?
                .is_some()
        {
            return Err(Error::Stopped(format!(
                "the table {table} has rows that no sink has written; empty it, or name another with the option table"
            )));
        }
        // These fail without the privileges.
        connection.run(&format!("DELETE FROM {table} WHERE false"))?;
        connection.copy_in(&target.copy_added(), &[])?;
        connection.run("COMMIT")?;
        let own = position.filter(|own| own.text(0) == Some(&self.login.setup.identity));
        own.map_or(Ok(0), |own| own.get(1))
    }

    /// The first version takes the table over from any earlier sink.
    fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_in_transaction, true) {
            return Ok(());
        }
        let (positions, regclass) = (self.target.beside(POSITIONS), self.target.regclass());
        let (sink, version) = (literal(&self.login.setup.identity), self.version);
        let claim = match version {
            0 => format!(
                "INSERT INTO {positions} AS own VALUES ({regclass}, {sink}, 0) \
                 ON CONFLICT (target) DO UPDATE SET sink = excluded.sink, version = 0 WHERE own.sink <> excluded.sink"
            ),
            _ => format!(
                "SELECT FROM {positions} WHERE target = {regclass} AND sink = {sink} AND version = {version} FOR UPDATE"
            ),
        };
        // A commit that the server could lose would leave it behind what has been freed here.
        let durable = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";
        if self.run(&format!("BEGIN; {durable}; {claim}"))? != 1 {
            return Err(Error::Interrupted(
                "its position has been changed by something else".to_owned(),
            ));
        } else if version == 0 {
            self.run(&format!("DELETE FROM {}", self.target.table()))?;
        }
        Ok(())
    }

    fn send_removed(&mut self) -> Result<()> {
        let (statement, rows) = (
            self.target.copy_removed(),
            std::mem::take(&mut self.removed),
        );
        self.connection()?.copy_in(&statement, &rows)
    }

    /// Applies all that is held. Removals come first, here as in a version.
    fn send(&mut self) -> Result<()> {
        if let (expected @ 1.., has_nulls) = std::mem::take(&mut self.removals) {
            self.send_removed()?;
            let delete = format!("{COUNT_REMOVED}; {}", self.target.delete(false));
            let mut deleted = self.run(&delete)?;
            if has_nulls {
                deleted += self.run(&self.target.delete(true))?;
            }
            if deleted != expected {
                return Err(Error::Stopped(format!(
                    "{expected} rows were to be removed from {}, and {deleted} were found, so something else has changed it; \
                     drop the sink, and create it again",
                    self.target.table()
                )));
            }
        }
        let (statement, rows) = (self.target.copy_added(), std::mem::take(&mut self.added));
        match rows.is_empty() {
            true => Ok(()),
            false => self.connection()?.copy_in(&statement, &rows),
        }
    }
}

/// As `COPY` takes a row, without its line end.
fn write_line(columns: &[TextColumn], row: usize, text: &mut String, line: &mut Vec<u8>) {
    line.clear();
    for (at, column) in columns.iter().enumerate() {
        line.extend((at > 0).then_some(b'\t'));
        text.clear();
        if !column.write(row, text) {
            line.extend(b"\\N");
        }
        for byte in text.bytes() {
            match byte {
                b'\\' => line.extend(b"\\\\"),
                b'\t' => line.extend(b"\\t"),
                b'\n' => line.extend(b"\\n"),
                b'\r' => line.extend(b"\\r"),
                _ => line.push(byte),
            }
        }
    }
}

#[async_trait]
impl Sink for TableSink {
    async fn open(&mut self) -> Result<Option<u64>> {
        let mut connection = self.login.connect()?;
        self.version = self.prepare(&mut connection)?;
        self.connection = Some(connection);
        Ok(Some(self.version))
    }

    async fn write(&mut self, _: u64, rows: &RecordBatch, diffs: &[i64]) -> Result<()> {
        self.begin()?;
        let columns: std::result::Result<Vec<_>, _> =
            rows.columns().iter().map(TextColumn::new).collect();
        let columns = columns.map_err(|cause| Error::Stopped(cause.to_string()))?;
        let (mut text, mut line) = (String::new(), Vec::new());
        for (row, &diff) in diffs.iter().enumerate() {
            write_line(&columns, row, &mut text, &mut line);
            if diff < 0 {
                self.removed
                    .extend([&line[..], format!("\t{}\n", -diff).as_bytes()].concat());
                self.removals.0 += diff.unsigned_abs();
                self.removals.1 |= self
                    .target
                    .lookup
                    .iter()
                    .any(|&at| rows.column(at).is_null(row));
                if self.removed.len() >= HELD_BYTES {
                    self.send_removed()?;
                }
            }
            for _ in 0..diff {
                self.added.extend_from_slice(&line);
                self.added.push(b'\n');
                if self.added.len() >= HELD_BYTES {
                    self.send()?;
                }
            }
        }
        Ok(())
    }

    async fn commit(&mut self, version: u64) -> Result<()> {
        self.begin()?;
        self.send()?;
        let (positions, regclass) = (self.target.beside(POSITIONS), self.target.regclass());
        self.run(&format!(
            "UPDATE {positions} SET version = {version} WHERE target = {regclass}; COMMIT"
        ))?;
        (self.version, self.is_in_transaction) = (version, false);
        Ok(())
    }

    fn merges_versions(&self) -> bool {
        true
    }
}
